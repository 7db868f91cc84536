"""Time to save: a signal or a command ahead of the kill."""

import re
import subprocess

import pytest

from demo import torch_facts
from harness import MIB, OOMCAST, PUPPET, ROOT, TIMEOUT, TORCH_PYTHONS, replay

pytestmark = pytest.mark.host_only


def run(cgroup, flags, *command):
    whole = cgroup.wrap([OOMCAST, "run", "--interval", "100ms", *flags, "--", *command])
    return subprocess.run(whole, capture_output=True, text=True, timeout=TIMEOUT)


def test_a_real_job_saves_and_resumes_with_no_step_lost(own_cgroup, tmp_path):
    python = TORCH_PYTHONS["debian"]
    job = [python, ROOT / "examples" / "saving_job.py", tmp_path / "checkpoint.pt"]
    steps, statuses = [], []
    _, import_mib = torch_facts(str(python))
    with own_cgroup.child((import_mib + 350) * MIB) as cgroup:
        while statuses[-1:] in ([], [75]) and len(statuses) < 10:
            result = run(cgroup, ["--save-signal", "USR1", "--save-before", "4s"], *job)
            steps += result.stdout.splitlines()
            statuses.append(result.returncode)
        assert cgroup.oom_kills() == 0
    assert statuses[0] == 75 and statuses[-1] == 0
    assert steps == [f"step {step}" for step in range(400)]


def test_it_fires_once_and_never_at_a_process_with_no_handler(own_cgroup):
    flags = ["--save-signal", "sigusr2", "--save-command", "echo saved $OOMCAST_CAUSE"]
    with own_cgroup.child(128 * MIB) as cgroup:
        result = run(cgroup, flags, PUPPET, "leak", "24")
        assert cgroup.oom_kills() == 1  # so it did not die of the signal
    assert result.stdout == ""
    assert result.stderr.count("saved main_growth\n") == 1
    assert result.stderr.count("no handler for SIGUSR2") == 1
    assert re.search(r"Saved +not known: --save-command was run after", result.stderr)


def test_a_start_up_that_looks_like_a_leak_is_no_time_to_save(own_cgroup, tmp_path):
    script = "alloc 4 sleep 100 " * 30 + "sleep 1000"
    flags = [
        "--save-command",
        "echo saved",
        "--save-before",
        "5m",
        "--record",
        tmp_path / "samples",
    ]
    with own_cgroup.child(1000 * MIB) as cgroup:
        result = run(cgroup, flags, PUPPET, *script.split())
    domains = [d for status in replay(tmp_path / "samples", "--json") for d in status["domains"]]
    estimates = [d["forecast"]["seconds_to_kill"] for d in domains if d["cgroup"] == cgroup.path]
    assert min(filter(None, estimates)) < 5 * 60
    assert "runs out in" not in result.stderr and "time to save" not in result.stderr


def test_a_handler_gets_one_signal_and_only_when_the_kill_is_near(own_cgroup):
    """The alarm comes well before the time to save. Nearness is counted in the job's steps."""
    lead_seconds, steps_a_second = 2, 25
    script = f"""
import os, signal, time
held, began = [], time.monotonic()
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"!"))
while True:
    held.append(b"1" * 2**20)
    os.write(1, b".")
    time.sleep(max(began + len(held) / {steps_a_second} - time.monotonic(), 0))
"""
    lead_steps = lead_seconds * steps_a_second
    flags = ["--save-signal", "USR1", "--save-before", f"{lead_seconds}s"]
    with own_cgroup.child(9 * lead_steps * MIB) as cgroup:
        result = run(cgroup, flags, TORCH_PYTHONS["debian"], "-c", script)
        assert cgroup.oom_kills() == 1
    steps, log = result.stdout, result.stderr
    assert float(re.search(r"runs out in (\S+) s", log)[1]) > 2 * lead_seconds, log
    assert steps.count("!") == 1, log
    assert 0 < len(steps.partition("!")[2]) < 2 * lead_steps, log


LOOP = """
import os, sys, time
sys.path.insert(0, sys.argv[1])
import oomcast
held, mode = [], sys.argv[2]
while True:
    held.append(b"1" * 2**20)
    time.sleep(0.02)
    if mode != "deaf" and oomcast.should_save(int(mode) << 20):
        print(oomcast.status().room_bytes >> 20, flush=True)
        oomcast.saved("rescue\\x1b.pt", len(held))
"""


@pytest.mark.parametrize(
    ("mode", "line"),
    [
        ("deaf", r"nothing: a save was asked for after .*, and nothing in the job answered"),
        ("0", r"rescue\\x1b\.pt, at step \d+, after"),
        ("150", r"rescue\\x1b\.pt, at step \d+, .*\n +later, no save was made .* about 150 MiB"),
        ("400", r"nothing: no save was made after .*, because it needed about 400 MiB"),
    ],
)
def test_the_summary_says_what_a_plain_loop_saved(own_cgroup, mode, line):
    with own_cgroup.child(280 * MIB) as cgroup:
        result = run(cgroup, [], "/usr/bin/python3", "-Bc", LOOP, ROOT / "python", mode)
    assert re.search(r"\n  Saved +" + line, result.stderr), result.stderr
    assert all(int(room) >= int(mode) - 10 for room in result.stdout.split())
