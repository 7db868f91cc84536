"""`oomcast report`, on recordings of real jobs and on simulated ones, seen in Chromium."""

import json
import re
import shutil
import subprocess

import pytest
from browser import Browser

from harness import BUILD, MIB, OOMCAST, PUPPET, ROOT, oomcast, replay

RECORDINGS = ROOT / "tests" / "data" / "recordings"
COW = RECORDINGS / "01-cow-seed-101.oomcast"
THRASHED = RECORDINGS / "08-kept-losses-seed-2.oomcast"
HOSTILE = "</script><img src=x onerror=document.title=1><!--{{oomcast.data}}&amp;\"'"


@pytest.fixture(scope="module")
def browser():
    with Browser() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report on a file. The page must stay silent and whole to the end of the test."""

    def open_report(file, width=1200, status=0, flags=()):
        page = tmp_path / "page.html"
        result = oomcast("report", file, *flags, "--output", page)
        assert result.returncode == status, result.stderr
        browser.open(page, width)
        assert_sound(browser)
        return result

    yield open_report
    assert_sound(browser)


@pytest.fixture
def simulate(tmp_path):
    def make(**settings):
        words = [f"{name}={value}" for name, value in settings.items()]
        file = tmp_path / f"simulated-{len(list(tmp_path.iterdir()))}.oomcast"
        subprocess.run([BUILD / "tests" / "simulate_run", file, *words], check=True)
        return file

    return make


@pytest.fixture
def saved(tmp_path):
    def save(content):
        file = tmp_path / "input"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return file

    return save


def assert_sound(browser):
    assert browser.complaints() == []
    text = browser.run("return document.body.innerText")
    assert not re.search(r"\b(NaN|undefined|null|false|Infinity)\b|\[object", text)
    assert browser.run("return document.documentElement.scrollWidth <= innerWidth")


def tiles(browser):
    return dict(zip(browser.texts(".verdict dt"), browser.texts(".verdict dd b"), strict=True))


def median_error(browser):
    return float(re.search(r"Median error ([\d.]+)%", browser.text("main"))[1])


def painted(browser, title, tone):
    """The left and right edge of what a chart has in one colour, in the chart's seconds."""
    script = """
        const [title, tone] = arguments;
        const figure = [...document.querySelectorAll("figure")]
            .find((one) => one.querySelector("h3").textContent === title);
        const want = color(tone).match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
        const canvas = figure.querySelector("canvas");
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
        let [left, right] = [Infinity, -1];
        for (let i = 0; i < data.length; i += 4) {
            const differs = want.some((part, j) => Math.abs(data[i + j] - part) > 12);
            if (data[i + 3] < 20 || differs) continue;
            const x = (i / 4) % canvas.width;
            [left, right] = [Math.min(left, x), Math.max(right, x)];
        }
        return right < 0 ? null : [left, right].map((x) => figure.graph.toDataXCoord(x));"""
    return browser.run(script, title, tone)


def test_a_kill_is_told_verdict_first_with_the_analysis_own_figures(browser, show):
    show(COW)
    (kill,) = replay(COW, "--kills")
    diagnosis, warning = kill["domain"]["diagnosis"], kill["warning_seconds"]
    assert browser.text("h1") == "job.py was OOM-killed: copy-on-write in forked workers"
    assert f"killed rank 0 trainer (pid {kill['victim']['pid']})" in browser.text(".summary")
    assert browser.text(".remedy p") == diagnosis["remedy"]
    assert browser.texts("h2, h3") == [
        "What to do",
        "Evidence",
        "Memory against the limit",
        "Time left: forecast and fact",
        "Summed RSS beside real use",
        "Processes",
        "MaxRSS",
        "Copied on write",
        "The kill",
        "Who held the memory",
        "Other limits",
    ]
    statuses = replay(COW, "--json")
    used = [d["unreclaimable_bytes"] for s in statuses for d in s["domains"] if d["cgroup"]]
    summed = max(sum(p["rss_bytes"] for p in s["processes"]) for s in statuses)
    assert tiles(browser) == {
        "Peak use": f"{max(used) / MIB:.0f} MiB",
        "Limit": f"{kill['limit_bytes'] / MIB:.0f} MiB",
        "Summed RSS": f"{summed / MIB / 1024:.1f} GiB",
        "Warning": f"{warning:.{1 if warning < 9.95 else 0}f} s",
        "Ask for": f"{diagnosis['limit_needed_bytes'] / MIB:.0f} MiB",
        "Workers that fit": str(diagnosis["workers_that_fit"]),
    }
    everyone = [p for s in statuses for p in s["processes"] + s["ended_processes"]]
    worker = [p for p in everyone if p["worker"] == 1]
    most, copied = (
        max(p[key] for p in worker) / MIB for key in ("max_rss_bytes", "cow_copied_bytes")
    )
    row = f"rank 0 worker 1 pid {worker[0]['pid']} {most:.0f} MiB {copied:.0f} MiB"
    assert row in browser.texts("tbody tr")


def test_the_forecast_band_and_the_kill_are_drawn_where_they_belong(browser, show):
    show(COW)
    history = replay(COW, "--kills")[0]["history"]
    length = history[0]["seconds_before_kill"]
    warned = [moment for moment in history if moment["seconds_to_kill"] is not None]
    title = "Memory against the limit"
    assert painted(browser, title, "bad") == pytest.approx([length] * 2, abs=0.2)
    for steps_back in (3, 8):
        browser.find(".as-of input").send_keys("\ue010" + "\ue012" * steps_back)  # End, Left
        moment = warned[-1 - steps_back]
        made_at = length - moment["seconds_before_kill"]
        band = [made_at, made_at + moment["latest_seconds"]]
        assert painted(browser, title, "forecast") == pytest.approx(band, abs=0.4)
        assert f"The kill came {moment['seconds_before_kill']:.1f} s later" in browser.text(
            "output"
        )
    for chart, tone in [
        (title, "used"),
        ("Summed RSS beside real use", "rss"),
        ("MaxRSS", "workers"),
        ("Copied on write", "cow"),
    ]:
        left, right = painted(browser, chart, tone)
        assert right - left > 0.85 * length, chart

    errors = sorted(abs(m["seconds_to_kill"] / m["seconds_before_kill"] - 1) for m in warned)
    assert median_error(browser) == pytest.approx(100 * errors[len(errors) // 2], abs=0.5)


def test_pointing_names_a_line_and_a_zoom_can_be_undone(browser, show):
    show(COW)
    browser.pointer().move_to_element(browser.find(".processes .plot")).perform()
    assert re.search(r"rank 0 worker \d \d+ MiB", browser.text(".processes .pointed"))
    window = "return document.querySelector('.memory').graph.xAxisRange()"
    whole, plot = browser.run(window), browser.find(".memory .plot")
    browser.pointer().click_and_hold(plot).move_by_offset(150, 0).release().perform()
    assert browser.run(window)[0] > 0.3 * whole[1]
    browser.pointer().double_click(plot).perform()
    assert browser.run(window) == whole


@pytest.mark.parametrize(
    ("name", "headline", "detail"),
    [
        ("18-healthy-seed-103", "job.py stayed within its memory", "No alarm was raised"),
        ("15-mapped-dataset-seed-101", "job.py stayed within its memory", "With page cache"),
        ("03-cow-epochs-seed-101", "job.py stayed within its memory", "No alarm was raised"),
        ("12-shm-full-seed-101", "/dev/shm was about to fill", "--shm-size"),
        ("17-neighbour-seed-101", "python3 was OOM-killed: growth outside", "Other processes"),
        ("08-kept-losses-seed-2", "job.py was OOM-killed", "Stuck for 69 s"),
        ("04-torchrun-seed-101", "job.py was OOM-killed: growth in the workers", "rank 2 worker 3"),
    ],
)
def test_each_kind_of_run_on_a_phone(browser, show, name, headline, detail):
    show(RECORDINGS / f"{name}.oomcast", width=360)
    assert browser.text("h1").startswith(headline)
    assert detail in browser.text("main")
    browser.unfold()
    assert len(browser.texts("details .memory")) == len(browser.texts("details")) > 0


def test_an_alarm_that_ended_without_a_kill_is_told_as_withdrawn(browser, show, simulate):
    # It stops at nine tenths of its limit, where an alarm outlasts a pause of nearly four minutes.
    show(simulate(level=300), width=360)
    assert browser.text("h1").startswith("train.py did not run out")
    assert "Warning withdrawn" in browser.texts(".badges span")
    assert re.search(r"An alarm stood for .* in all, and ended", browser.text(".summary"))


def test_cut_off_recordings_tell_how_things_stood(browser, show, saved):
    assert "cut off" in show(saved(COW.read_bytes()[:-1501])).stderr
    assert browser.text("h1").startswith("job.py was heading for an OOM kill")
    assert "cut off" in browser.text(".note") and "Time left" in tiles(browser)
    show(saved(THRASHED.read_bytes()[:-1001]))
    assert browser.text("h1").startswith("job.py was stuck at its memory limit")


def test_a_damaged_recording_gives_a_page_and_fails(browser, show, saved, tmp_path):
    damaged = bytearray(COW.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    assert "damaged" in show(saved(bytes(damaged)), status=1).stderr
    assert re.search(r"only in part \(frame \d+ at byte \d+: damaged", browser.text(".note"))
    assert "Memory against the limit" in browser.texts("h3")
    assert str(tmp_path) not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("content", "headline"),
    [
        (b"", "Nothing was recorded"),
        (COW.read_bytes()[:12], "Nothing was recorded"),
        ([], "No OOM kills"),
    ],
    ids=["no bytes", "a header", "no kills"],
)
def test_empty_input_says_so(browser, show, saved, content, headline):
    show(saved(content))
    assert browser.text("h1") == headline


def test_a_kill_report_gives_the_verdict_of_its_recording(browser, show, saved):
    show(COW)
    told, error = browser.texts("h1, .summary, .advice, .kill"), median_error(browser)
    (kill,) = replay(COW, "--kills")
    show(saved(b"\xef\xbb\xbf" + json.dumps(kill, indent=1).replace("\n", "\r\n").encode()))
    assert browser.texts("h1, .summary, .advice, .kill") == told
    assert median_error(browser) == pytest.approx(error, abs=0.2)  # a report's times are rounded
    assert painted(browser, "Memory against the limit", "forecast")
    assert len(browser.texts("tbody tr")) == len(kill["processes"])

    score = browser.text(".pair .hint")
    kill["history"][1].update(seconds_to_kill=1, earliest_seconds=1, latest_seconds=1)
    show(saved(kill))  # that warning was of another kill
    assert browser.text(".pair .hint") == score and "Median error" in score


@pytest.mark.parametrize("form", ["list", "lines", "summary"])
def test_several_kill_reports_come_newest_first(browser, show, saved, form):
    kills = replay(THRASHED, "--kills") + replay(COW, "--kills")
    lines = "\n".join(map(json.dumps, kills)).encode()
    show(saved({"list": kills, "lines": lines, "summary": {"schema": 1, "kills": kills}}[form]))
    assert "copy-on-write" in browser.text("h1")
    assert browser.texts("summary b") == ["job.py was OOM-killed: growth in the main process"]
    browser.unfold()


def test_old_and_bare_kill_reports_show_unknowns_as_unknown(browser, show, saved):
    (old,) = (ROOT / "tests/data/formats/v1/kills").iterdir()
    show(old)
    assert "OOM-killed" in browser.text("h1")
    show(saved({"schema": 1, "time": "2025-01-31T12:00:00Z", "victim": {"pid": 4, "comm": "x"}}))
    assert tiles(browser) == {"Peak use": "unknown", "Summed RSS": "unknown"}
    assert browser.texts("tbody tr") == ["x pid 4 killed unknown unknown"]


@pytest.mark.parametrize(
    ("witness", "headline", "summary"),
    [
        ("counter", "train.py was OOM-killed", "The victim is inferred"),
        ("silence", "train.py was probably OOM-killed", "presumed, not seen"),
        ("advisory", "train.py went over its stated limit", "Nothing enforced this limit"),
    ],
)
def test_what_is_not_a_fact_is_marked(browser, show, simulate, witness, headline, summary):
    show(simulate(witness=witness))
    assert browser.text("h1").startswith(headline)
    assert summary in browser.text(".summary")
    assert "without probes" in browser.text("header")
    assert "Copied on write, estimated" in browser.texts("h3")
    _, trainer, *workers = browser.texts("tbody tr")
    assert trainer.endswith("unknown") and all("≈" in row for row in workers)
    assert ("likely victim" in trainer) == (witness != "advisory")
    assert ("Median error" in browser.text("main")) == (witness == "counter")


def test_the_troubled_job_comes_before_fuller_and_earlier_healthy_ones(browser, show, simulate):
    show(simulate(idle=30))
    assert browser.text("h1").startswith("train.py was OOM-killed")
    assert browser.texts("summary .badge") == ["Healthy"] * 23
    assert browser.text(".note") == "These are the 24 most troubled of 31 limits."


def test_hostile_names_stay_text(browser, show, simulate, saved, tmp_path):
    recording = simulate(text=HOSTILE + "\x1b[31m", idle=1)
    named = recording.rename(tmp_path / "<img src=x>.oomcast")
    for file in (named, saved(replay(named, "--kills"))):
        assert "\x1b" not in show(file, width=360).stderr
        browser.unfold()
        assert browser.text("h1").startswith(HOSTILE + "\\x1b[31m was")
        assert browser.driver.title.startswith(HOSTILE)
        assert f"cgroup /{HOSTILE}" in browser.text(".kill")
        assert browser.run("return [document.images.length, document.scripts.length]") == [0, 3]

    browser.command("Emulation.setScriptExecutionDisabled", value=True)
    try:
        browser.open(tmp_path / "page.html")
    finally:
        browser.command("Emulation.setScriptExecutionDisabled", value=False)
    assert browser.text("noscript h1").startswith(HOSTILE)
    assert browser.run("return document.images.length") == 0


def test_the_page_stays_small_however_long_the_run(browser, show, simulate, tmp_path):
    show(simulate(seconds=259200, interval=240, epoch=3600, ranks=8, workers=16))
    assert (tmp_path / "page.html").stat().st_size < 0.6 * MIB
    assert "Each point is the highest of 2 samples" in browser.text(".memory")
    browser.find(".processes button").click()
    assert sum("73 processes" in row for row in browser.texts("tbody tr")) == 128


def test_the_page_carries_the_licence_of_its_library():
    page = oomcast("report", COW, "--output", "-").stdout
    assert "Dan Vanderkam" in page and "Permission is hereby granted" in page
    assert "sourceMappingURL" not in page


@pytest.mark.parametrize(
    ("rows", "unit", "limit", "badge", "peak"),
    [
        (200, "gib", "64G", "Running out", "60 GiB"),
        (200, "percent", "64%", "Running out", "59.8%"),
        (240, "gib", "64G", "Reached the limit", "70 GiB"),
        (1, "gib", "64G", "Outlook unknown", "10 GiB"),
    ],
)
def test_a_logged_curve_is_drawn_with_the_words_of_forecast_and_no_cause(
    browser, show, saved, rows, unit, limit, badge, peak
):
    column = f"<img src=x> ram {unit}"
    lines = "".join(f"{30 * i},{10 + i / 4}\n" for i in range(rows))
    file = saved(f"seconds,{column}\n{lines}".encode())
    show(file, flags=["--limit", limit])
    headline, summary, source = oomcast("forecast", file, "--limit", limit).stdout.splitlines()
    assert browser.texts("h1, .summary, .evidence p") == [headline[:-1], summary, source]
    assert browser.texts(".badges span") == [badge, column]
    assert tiles(browser)["Peak use"] == peak
    assert "Memory against the limit" in browser.texts("h3")
    text = browser.run("return document.body.innerText")
    assert not re.search(r"--match|What to do|RSS|[Pp]rocess|cgroup|1970", text)
    assert ("iB" in text) == (unit == "gib")


def test_output_goes_to_the_current_folder_or_through_a_pipe(tmp_path):
    subprocess.run([OOMCAST, "report", COW], cwd=tmp_path, check=True)
    assert [file.name for file in tmp_path.iterdir()] == [COW.with_suffix(".html").name]
    command = [OOMCAST, "report", "/dev/stdin", "--output", "-"]
    kills = oomcast("replay", "--kills", COW).stdout.encode()
    assert b"<title>job.py was OOM-killed" in subprocess.check_output(command, input=kills)
    piped = subprocess.run(command, input=COW.read_bytes(), capture_output=True)
    assert piped.returncode == 1 and b"cannot be read from a pipe" in piped.stderr


def test_neither_the_input_nor_a_recording_is_overwritten(tmp_path):
    kills, recording = tmp_path / "kills.html", tmp_path / "other"
    kills.write_text("[]")
    recording.write_bytes(COW.read_bytes())
    (tmp_path / "link").symlink_to(kills)
    (tmp_path / "x").hardlink_to(kills)
    for output in (None, "./kills.html", "link", "x", "other"):
        command = [OOMCAST, "report", kills, *(["--output", output] if output else [])]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 1 and "give --output another name" in result.stderr
    assert kills.read_text() == "[]" and recording.read_bytes() == COW.read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"epoch 1 loss 0.3\n", "neither a recording nor a kill report"),
        (b'[{"schema": 1, "vic', "breaks off at byte 20"),
        (b"[" * 100_000 + b"]" * 100_000, "[0] should be an object"),
        ({"schema": 1, "processes": []}, "not a kill report"),
        ({"schema": 2, "victim": {}}, "newer oomcast"),
        ({"schema": 1, "time": "noon", "victim": {}}, ".time should be a time"),
        ([{"schema": 1, "time": "2025-01-31T12:00:00Z", "victim": {"pid": "4"}}], "[0].victim.pid"),
    ],
    ids=range(7),
)
def test_bad_input_is_named_and_leaves_no_page(saved, tmp_path, content, cause):
    result = oomcast("report", saved(content), "--output", tmp_path / "page.html")
    assert result.returncode == 1 and cause in result.stderr
    assert not (tmp_path / "page.html").exists()


@pytest.mark.usefixtures("own_cgroup")
def test_the_line_of_python_shows_from_a_recording_and_from_a_kill_report(show, browser, tmp_path):
    script = tmp_path / "<img src=x>.py"
    script.write_text(
        "import time\nkept = []\nwhile not time.sleep(0.01): kept.append(b'1' * 2**20)\n"
    )
    recording, summary = tmp_path / "job.oomcast", tmp_path / "summary.json"
    flags = ["--memory-limit=96M", "--interval=100ms", "--record", recording, "--summary", summary]
    oomcast("run", "--stacks", *flags, "--", "/usr/bin/python3", script)
    for file in (recording, summary):
        show(file)
        assert browser.text(".lines summary") == "<img src=x>.py:3 in <module>"
        browser.find(".lines summary").click()
        assert browser.text(".lines pre") == f"{script}:3 in <module>"


def test_a_folder_shows_each_node_of_its_latest_job_once(show, browser, own_cgroup, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    for job, rank, script in ((8, 0, "sleep 500"), (9, 0, "sleep 2000"), (9, 1, "leak 25")):
        run = ["run", "--interval=100ms", "--memory-limit=80M"]
        run += ["--record", logs / f"oomcast-{job}-gpu-{rank}-1.oomcast"]
        oomcast(*run, "--", PUPPET, *script.split(), prefix=["env", f"SLURM_JOB_ID={job}"])
    shutil.copy(logs / "oomcast-9-gpu-1-1.oomcast", logs / "oomcast-9-gpu-1-2.oomcast")
    (logs / "slurm-9.out").write_text("not a recording")
    assert "the latest of 2 jobs" in show(logs).stderr
    assert browser.text("h1").endswith("(on 1 of 2 nodes)")
    assert browser.texts(".nodes td:first-child") == ["gpu-1", "gpu-0"]
    assert browser.texts(".nodes .badge")[0].lower() == "oom kill"
    assert "stayed within" in oomcast("report", logs, "--job=8", "-o", tmp_path / "8.html").stderr
