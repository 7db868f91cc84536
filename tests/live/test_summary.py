"""The summary and the report of `oomcast run` are about the job, on a real kernel."""

import json
import os
import re
import shlex
import signal
import subprocess

import pytest

from harness import MIB, OOMCAST, PUPPET, TIMEOUT, Puppet, eventually, oomcast, replay, unwrapped


def start(cgroup, folder, *command):
    files = ["--summary", folder / "summary.json", "--record", folder / "job.oomcast"]
    whole = cgroup.wrap([OOMCAST, "run", "--interval", "100ms", *files, "--", *command])
    return subprocess.Popen(whole, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(job, folder):
    """All that `run` printed, and the summary's `run` object."""
    text = unwrapped(job.communicate(timeout=TIMEOUT)[1])
    summary = json.loads((folder / "summary.json").read_text())
    return text.strip(), summary["run"]


def has_alarm(recording):
    return any(domain["forecast"]["alarm"] for domain in replay(recording, "--json")[-1]["domains"])


def title_of(recording):
    return re.search("<title>(.*) · oomcast", oomcast("report", recording, "--output", "-").stdout)[
        1
    ]


def test_a_neighbour_fills_the_limit_above_a_job_that_has_none(own_cgroup, tmp_path):
    with (
        own_cgroup.child(320 * MIB) as node,
        node.child() as ours,
        node.child() as theirs,
    ):
        job = start(ours, tmp_path, "sh", "-c", f"{PUPPET} alloc 20 pause; true")
        pid = int(job.stdout.readline())
        neighbour = Puppet(theirs, "name puppet-next-door leak 40")
        eventually(lambda: has_alarm(tmp_path / "job.oomcast"), "the alarm")
        neighbour.process.send_signal(signal.SIGSTOP)
        neighbour.resume(pid)
        text, run = finish(job, tmp_path)
    # The neighbour is the likely victim too, so the job got no warning.
    assert re.match(r"oomcast summary on \S+: healthy; the command exited with status 0", text)
    assert (run["verdict"], run["diagnosis"]["cause"]) == ("healthy", "none")
    assert run["peak_bytes"] == pytest.approx(20 * MIB, rel=0.2)
    assert run["filled_by_others"]["cgroup"] == node.path
    assert re.search(r"Node +The shared limit of 320 MiB was filling .* puppet-next-doo", text)

    recording = tmp_path / "job.oomcast"
    assert title_of(recording) == "sh stayed within its memory"
    recording.write_bytes(recording.read_bytes()[:-5])
    assert title_of(recording) == "The recording is incomplete: how sh ended is unknown"


def test_a_sweep_gets_a_line_for_each_run(own_cgroup, tmp_path):
    scripts = ["alloc 24 pause", "alloc 24 pause leak 40", "alloc 60 pause"]
    sweep = "; ".join(f"{shlex.quote(str(PUPPET))} {script}" for script in scripts)
    recording = tmp_path / "job.oomcast"
    with own_cgroup.child(160 * MIB) as cgroup:
        job = start(cgroup, tmp_path, "sh", "-c", sweep)
        pids = []
        for _ in scripts:
            pids.append(int(job.stdout.readline()))
            for _ in range(3):
                size = recording.stat().st_size
                eventually(lambda size=size: recording.stat().st_size > size, "a sample")
            os.kill(pids[-1], signal.SIGUSR1)
        text, run = finish(job, tmp_path)
    assert (run["exit_status"], run["verdict"]) == (0, "killed")
    assert [one["pid"] for one in run["runs"]] == pids
    assert [one["verdict"] for one in run["runs"]] == ["healthy", "killed", "healthy"]
    first, second, third = (one["peak_bytes"] / MIB for one in run["runs"])
    assert 24 <= first < 60 <= third < 120 < second
    assert re.search(rf"\n +2\. puppet \(pid {pids[1]}\): killed, .* peak 160 MiB", text)


def test_a_warning_is_wrapped_and_clear_of_a_progress_bar(own_cgroup, tmp_path):
    script = f"printf '\\r 42%%|####' >&2; exec {PUPPET} leak 25"
    with own_cgroup.child(128 * MIB) as cgroup:
        lines = (
            start(cgroup, tmp_path, "sh", "-c", script).communicate(timeout=TIMEOUT)[1].split("\n")
        )
    headlines = [line for line in lines if "runs out in" in line or "is stuck" in line]
    assert 1 <= len(headlines) <= 5 and all(line.startswith("oomcast ") for line in headlines)
    labels = [line.split()[0] for line in lines if re.match(r"  \w+: ", line)]
    assert labels[:3] == ["Cause:", "Fix:", "Seen:"]
    assert max(map(len, lines)) <= 100


PEAKS = {
    "huge pages": "m = mmap.mmap(-1, 150 << 20, flags=mmap.MAP_PRIVATE);"
    "m.madvise(mmap.MADV_HUGEPAGE); m[::4096] = bytes(150 << 8); m.close()",
    "a ramp": "k = [(b'x' * (10 << 20), time.sleep(0.04)) for _ in range(15)]; del k",
    "a child": "subprocess.run([sys.executable, '-c', 'b\"x\" * (150 << 20)'])",
}


@pytest.mark.host_only
@pytest.mark.parametrize("kind", PEAKS)
def test_run_and_report_give_the_kernels_peak_and_a_size_that_holds(own_cgroup, tmp_path, kind):
    code = f"import mmap, subprocess, sys, time; time.sleep(1.2); {PEAKS[kind]}; time.sleep(1.2)"
    job = ["/usr/bin/python3", "-c", code]
    files = ["--summary", tmp_path / "summary.json", "--record", tmp_path / "job.oomcast"]
    watched = [OOMCAST, "run", "--source=procfs", "--interval=400ms", *files, "--", *job]
    with own_cgroup.child(400 * MIB) as cgroup:
        subprocess.run(cgroup.wrap(watched), check=True, timeout=TIMEOUT)
        mark = int(cgroup.read("memory.peak" if cgroup.v2 else "memory.max_usage_in_bytes"))
    run = json.loads((tmp_path / "summary.json").read_text())["run"]
    assert run["peak_bytes"] == pytest.approx(mark, rel=0.05)
    page = oomcast("report", tmp_path / "job.oomcast", "--output", "-").stdout
    assert float(re.search(r'"limitNeeded":([\d.]+)', page)[1]) == run["ask_for_bytes"]
    with own_cgroup.child(run["ask_for_bytes"]) as cgroup:
        subprocess.run(cgroup.wrap(job), check=True, timeout=TIMEOUT)
