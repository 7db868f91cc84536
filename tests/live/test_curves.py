"""`oomcast forecast` on logged curves. tests/unit/curve*_test.cpp cover each format."""

import json
import random
import shutil
import subprocess

import pytest

from harness import MIB, OOMCAST, ROOT, oomcast

FIELDS = ["seconds", "outlook", "alarm", "seconds_to_kill", "earliest_seconds", "latest_seconds"]
SAMPLES = ROOT / "tests" / "data" / "curves"
KILL_AT = 7200  # when `leak` reaches 8 GiB


def leak(until):
    noise = random.Random(1)
    return [(t, (992 + t + noise.randint(-5, 5)) * MIB) for t in range(0, until + 1, 30)]


@pytest.fixture
def logged(tmp_path):
    def write(rows, header="seconds,bytes"):
        file = tmp_path / f"log-{len(list(tmp_path.iterdir()))}.csv"
        file.write_text(header + "\n" + "".join(f"{t},{value}\n" for t, value in rows))
        return file

    return write


def forecast(file, *flags, limit="8G"):
    result = oomcast("forecast", file, "--limit", limit, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def each(file):
    return [json.loads(line) for line in forecast(file, "--each").splitlines()]


def test_each_row_is_answered_from_earlier_rows_alone(logged):
    rows = leak(6600)
    rows.insert(100, (rows[99][0], 7000 * MIB))
    said = each(logged(rows))
    assert [line["seconds"] for line in said] == [t for t, _ in rows]
    assert all(list(line) == FIELDS for line in said)
    assert (said[0]["outlook"], said[0]["seconds_to_kill"]) == ("unknown", None)
    for length in (1, 100, 101, 180):
        assert each(logged(rows[:length])) == said[:length]


def test_a_leak_is_told_with_its_time_left_and_its_alarm(logged):
    file = logged(leak(6600))
    said, answer = each(file), json.loads(forecast(file, "--json"))
    assert {name: answer[name] for name in FIELDS} == said[-1]
    assert (answer["outlook"], answer["alarm"]) == ("kill", True)
    assert answer["seconds_to_kill"] == pytest.approx(KILL_AT - 6600, rel=0.1)
    assert answer["growth_bytes_per_second"] == pytest.approx(MIB, rel=0.1)
    raised = max(line["seconds"] for line in said if not line["alarm"]) + 30
    assert answer["alarm_raised_at_seconds"] == raised
    assert answer["alarm_lead_seconds"] == 6600 - raised
    assert answer["peak_bytes"] == leak(6600)[-1][1]
    assert answer["limit_reached_at_seconds"] is None
    text = forecast(file)
    assert text.startswith(
        "Memory was heading for the limit of 8.0 GiB, about 10 min away after a run of 110 min.\n"
    )
    for part in (" min left (", "before the end of the log", "The peak was 7.4 GiB", "'bytes' in"):
        assert part in text


def test_a_limit_that_is_further_off_than_the_run_was_long_is_told_as_such(logged):
    answer = json.loads(forecast(logged(leak(3600)), "--json", limit="15392M"))
    assert (answer["outlook"], answer["run_seconds"], answer["finished"]) == ("kill", 3600, None)
    assert answer["text"].startswith(
        "Memory was growing, but the limit of 15 GiB was about 3.0 h away after a run of 60 min."
    )


def test_a_curve_that_reached_the_limit_gets_no_all_clear_from_its_last_rows(logged):
    rows = leak(7260) + [(t, 500 * MIB) for t in range(7290, 30000, 30)]
    answer = json.loads(forecast(logged(rows), "--json"))
    assert answer["limit_reached_at_seconds"] == next(t for t, b in rows if b >= 8192 * MIB)
    assert answer["text"].startswith("Memory reached the limit of 8.0 GiB after 2.0 h.")
    assert "before the limit was reached" in answer["text"]


def test_only_evidence_gives_an_all_clear(logged):
    level = [(t, 2000 * MIB) for t in range(0, 7200, 30)]
    assert forecast(logged(level)).startswith("Memory was set to stay under the limit")
    assert forecast(logged(level[:2])).startswith("The log does not show whether")


def test_growth_that_is_far_from_the_limit_is_told_with_a_safe_time(logged):
    file = logged(leak(3000))
    answer = json.loads(forecast(file, "--json", limit="800G"))
    assert (answer["outlook"], answer["seconds_to_kill"]) == ("unknown", None)
    assert 10 * 3000 < answer["safe_seconds"] < 800 * 1024
    text = forecast(file, limit="800G")
    assert text.startswith("Memory was still growing, below the limit of 800 GiB.\n")
    assert ", and safe for at least " in text
    assert json.loads(forecast(file, "--json"))["safe_seconds"] is None


def test_a_curve_in_percent_is_told_in_percent_unless_the_total_is_given(logged):
    file = logged([(t, used / MIB / 100) for t, used in leak(6600)], "time,ram_percent")
    share = json.loads(forecast(file, "--json", limit="81.92%"))
    assert (share["limit_percent"], share["peak_bytes"]) == (81.92, None)
    assert "limit of 81.9%" in share["text"] and "iB" not in share["text"]
    sized = json.loads(forecast(file, "--json", "--total", "10000M"))
    assert sized["peak_bytes"] == leak(6600)[-1][1]
    assert share["seconds_to_kill"] == pytest.approx(sized["seconds_to_kill"], rel=0.02)


def test_a_pipe_gives_the_same_answer_and_names_stay_text(logged):
    file = logged(leak(3000), "seconds,\x1b[2Jrss_bytes")
    text = forecast(file)
    assert "'\\x1b[2Jrss_bytes'" in text
    for name in ("-", "/dev/stdin"):
        command = [OOMCAST, "forecast", name, "--limit", "8G"]
        assert subprocess.check_output(command, input=file.read_text(), text=True) == text


def test_a_folder_gives_its_latest_run_that_has_a_curve_and_names_the_others(tmp_path):
    def add_run(name, content):
        folder = tmp_path / "wandb" / name
        (folder / "files").mkdir(parents=True)
        (folder / "run-x.wandb").write_bytes(content)
        shutil.copy(SAMPLES / "train.log", folder / "files" / "output.log")
        return folder

    new, old = SAMPLES / "wandb-0.25.1.wandb", SAMPLES / "wandb-0.16.6.wandb"
    latest = add_run("offline-run-20260302_100000-b", new.read_bytes())
    earlier = add_run("run-20260301_100000-a", old.read_bytes())
    add_run("run-20260303_100000-\x1b[2J", new.read_bytes()[:7])
    (tmp_path / "wandb" / "latest-run").symlink_to(latest)
    for folder, file in ((tmp_path, new), (tmp_path / "wandb", new), (latest, new), (earlier, old)):
        assert each(folder) == each(file)
    text = forecast(tmp_path / "wandb")
    assert "The file is 'offline-run-20260302_100000-b/run-x.wandb'." in text
    assert "No curve is in the later 'run-20260303_100000-\\x1b[2J/run-x.wandb'." in text
    assert "name its file: 'run-20260301_100000-a/run-x.wandb'." in text
    assert json.loads(forecast(latest, "--json"))["finished"] is True
    assert "The file is 'output.log'." in forecast(latest / "files")
    page = oomcast("report", tmp_path / "wandb", "--limit", "8G", "--output", "-").stdout
    assert "system.proc.memory.rssMB" in page and "offline-run-20260302_100000-b" in page


def test_a_folder_whose_log_leaves_a_choice_asks_for_it(tmp_path):
    (tmp_path / "version_0").mkdir()
    result = oomcast("forecast", tmp_path, "--limit", "8G")
    assert result.returncode == 1 and "holds no .wandb file" in result.stderr
    events = shutil.copy(next(SAMPLES.glob("events.*")), tmp_path / "version_0")
    result = oomcast("forecast", tmp_path, "--limit", "8G")
    assert result.returncode == 1 and f"{events}: 3 columns may hold" in result.stderr
    assert "Read 3 rows (TensorBoard)" in forecast(tmp_path, "--column", "simple")


def test_a_binary_log_can_come_through_a_pipe():
    file = SAMPLES / "wandb-0.25.1.wandb"
    command = [OOMCAST, "forecast", "-", "--limit", "8G"]
    assert subprocess.check_output(command, input=file.read_bytes()).decode() == forecast(file)


def test_steps_are_read_with_their_length_and_ranks_with_a_choice(logged):
    file = logged([(t // 30, used) for t, used in leak(6600)], "step,bytes")
    flags = ("--time-column", "step", "--time-unit", "30s", "--each")
    assert forecast(file, *flags) == forecast(logged(leak(6600)), "--each")
    halves = [(t, f"{rank},{used // 2}") for t, used in leak(6600) for rank in (0, 1)]
    file = logged(halves, "seconds,rank,bytes")
    assert forecast(file, "--series", "sum", "--each") == forecast(logged(leak(6600)), "--each")


def test_a_file_that_is_no_curve_is_refused_with_what_to_do(logged, tmp_path):
    binary, huge, long = (tmp_path / name for name in ("run.wandb", "huge.csv", "long.dat"))
    binary.write_bytes(b":W&B\xe1\xbe\x00")
    with open(huge, "w") as sparse:
        sparse.truncate(2**30 + 1)
    long.write_text("{}\n" * 5_000_002)
    recording = ROOT / "tests" / "data" / "recordings" / "01-cow-seed-101.oomcast"
    for file, cause in [
        (binary, "logged no figure"),
        (huge, "larger than 1.0 GiB"),
        (long, "more than 5 million rows"),
        (recording, "oomcast replay"),
        (tmp_path / "absent", "No such file"),
    ]:
        result = oomcast("forecast", file, "--limit", "8G")
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
    for command, status in (("forecast", 2), ("report", 1)):
        result = oomcast(command, logged(leak(60)))
        assert result.returncode == status and "--limit" in result.stderr
    result = oomcast("report", recording, "--limit", "8G", "--output", "-")
    assert result.returncode == 1 and "leave out --limit" in result.stderr


def test_a_full_disk_is_named(logged):
    with open("/dev/full", "w") as full:
        command = [OOMCAST, "forecast", logged(leak(6600)), "--limit", "8G", "--each"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "No space left" in result.stderr
