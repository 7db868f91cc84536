"""`oomcast blame`, `run --stacks` and `agent --stacks`, on jobs with known leaks."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from blaming import DEBIAN, LEAKS, blame_all_steps, place, run_stacks, running, tagged, undisturbed

from harness import (
    AS_NOBODY,
    MIB,
    OOMCAST,
    PAGE,
    TIMEOUT,
    Agent,
    eventually,
    oomcast,
    open_folder,
    replay,
)

pytestmark = pytest.mark.usefixtures("own_cgroup")
host_only = pytest.mark.host_only
POWERLESS = ["setpriv", "--bounding-set=-all"]
AS_DEPLOYED = ["setpriv", "--bounding-set=-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search"]
STEADY = f"leaks.py:{tagged('steady')[1]} in steady"


def wait_for_growth(job, size):
    def resident_pages():
        return int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])

    before = resident_pages()
    eventually(lambda: resident_pages() > before + size // PAGE, "some growth")


def test_blame_names_the_line_of_a_running_job(cgroup, tmp_path):
    folded = tmp_path / "folded"
    with running(cgroup, DEBIAN, LEAKS, "steady", 0) as job:
        result = oomcast("blame", str(job.pid), "--duration=2s", "--folded", folded)
        assert job.poll() is None
    assert result.returncode == 0, result.stderr
    assert re.search(rf"^  {STEADY}: [\d.]+ MiB new, (9\d|100)% of growth$", result.stdout, re.M)
    rows = [row.rsplit(" ", 1) for row in folded.read_text().splitlines()]
    kind, outer, inner = max(rows, key=lambda row: int(row[1]))[0].split(";")
    assert (kind, inner) == ("new", f"{LEAKS.parent}/{STEADY}") and outer.endswith("<module>")


@host_only
def test_an_interrupt_ends_it_with_a_result(cgroup):
    cgroup.set_limit(1000 * MIB)
    with running(cgroup, DEBIAN, LEAKS, "steady", 0) as job:
        command = [OOMCAST, "blame", str(job.pid), "--duration=1h"]
        blame = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "Sampling 1 process" in blame.stderr.readline()
        wait_for_growth(job, 16 * MIB)
        blame.send_signal(signal.SIGINT)
        assert STEADY in blame.communicate(timeout=TIMEOUT)[0] and blame.returncode == 0


@host_only
@pytest.mark.parametrize("kind", ["churn", "heap_churn", "churn_then_leak", "huge", "reads_files"])
def test_churn_and_page_cache_do_not_outrank_a_leak(kind, cgroup):
    # As docs/holders.md says, a leak that reuses what malloc has just got back needs this setting.
    tuning = ["env", "MALLOC_MMAP_THRESHOLD_=65536"] if kind == "churn_then_leak" else []
    cgroup.set_limit(1000 * MIB)
    found = blame_all_steps(cgroup, *tuning, DEBIAN, LEAKS, kind, 80)
    assert place(found["blame"][0]) == tagged(kind)
    assert found["blame"][0]["bytes"] == pytest.approx(80 * MIB, rel=0.35), found["stacks"]
    assert found["stacks"]["bytes"] < 120 * MIB


@host_only
def test_a_thread_with_no_python_frame_is_native(tmp_path):
    summary, text = run_stacks(tmp_path, DEBIAN, LEAKS, "native", 8)
    top = summary["stacks"]["elsewhere"][0]
    assert top["origin"] == "native" and top["bytes"] == pytest.approx(64 * MIB, rel=0.3)
    assert all(entry["bytes"] < 16 * MIB for entry in summary["blame"])
    assert re.search(r"Lines +native code: ", text)


@host_only
def test_a_file_name_stays_text(tmp_path):
    script, recording = tmp_path / "größe 数据;\x1b[31m<b>.py", tmp_path / "job.oomcast"
    script.write_text(
        "import select, sys\n"
        "kept = []\n"
        "while not select.select([sys.stdin], [], [], 0.1)[0]:\n"
        "    kept.append(b'1' * (1 << 20))\n"
    )

    def has_a_line():
        statuses = oomcast("replay", "--json", recording).stdout.splitlines()
        return any(d["diagnosis"].get("blame") for s in statuses for d in json.loads(s)["domains"])

    flags = ["--memory-limit=1000M", "--record", recording, "--folded", tmp_path / "folded"]
    summary, text = run_stacks(tmp_path, DEBIAN, script, flags=flags, until=has_a_line)
    assert place(summary["blame"][0]) == ("größe 数据;\\x1b[31m<b>.py", 4)
    assert "\x1b" not in text
    assert "数据,\\x1b[31m<b>.py:4 in <module> " in (tmp_path / "folded").read_text()


@host_only
def test_a_kill_has_the_line_in_its_report_and_its_replay(tmp_path):
    recording = tmp_path / "job.oomcast"
    flags = ["--memory-limit=128M", "--interval=100ms", "--record", recording]

    def capture():
        recording.unlink(missing_ok=True)
        return run_stacks(tmp_path, DEBIAN, LEAKS, "steady", 0, flags=flags)

    summary, text = undisturbed(capture)
    (kill,) = summary["kills"]
    assert place(summary["blame"][0]) == place(kill["blame"][0]) == tagged("steady")
    assert kill["blame"][0]["bytes"] == pytest.approx(115 * MIB, rel=0.3)
    assert re.search(rf"Lines +{STEADY}: ", text)
    assert replay(recording, "--kills")[0]["blame"] == kill["blame"]


def stack_programs(pid):
    """How many programs that walk stacks a process holds: no other one uses vm_unmapped_area."""
    count = 0
    for entry in os.scandir(f"/proc/{pid}/fdinfo"):
        try:
            count += "tp_name:\tvm_unmapped_area" in Path(entry).read_text()
        except FileNotFoundError:
            continue
    return count


@host_only
def test_the_agent_captures_when_it_forecasts_a_kill(cgroup, tmp_path):
    python = tmp_path / "blamed-python"
    python.symlink_to(DEBIAN)
    cgroup.set_limit(2500 * MIB)
    cgroup.set_swap(0)
    # Its /proc holds the whole machine, so another test's job may take a turn first.
    with Agent(tmp_path, "--stacks", match="^blamed-python", prefix=AS_DEPLOYED) as agent:
        with running(cgroup, python, LEAKS, "steady", 0) as job:
            eventually(lambda: agent.domain_of(cgroup), "the domain")
            # The census has a budget of CPU time, so a slow agent takes longer to name a holder.
            eventually(lambda: agent.domain_of(cgroup)["diagnosis"]["holders"], "a holder")
            cgroup.set_limit(cgroup.usage() + 400 * MIB)
            eventually(lambda: stack_programs(agent.process.pid), "a capture")
            eventually(lambda: STEADY in agent.domain_of(cgroup)["diagnosis"]["evidence"], "a line")
            assert "leaks.py:" not in agent.get("/metrics")
            assert job.wait(TIMEOUT) == -signal.SIGKILL
        (kill,) = eventually(lambda: agent.kills(cgroup), "the report")
        assert place(kill["blame"][0]) == tagged("steady")
        assert kill["holders"][0]["name"] == "kept" and kill["blame"][0]["uses_holder"]
        eventually(lambda: not stack_programs(agent.process.pid), "the probes to go")


@host_only
def test_without_root_it_names_the_holder_in_ones_own_process_only(cgroup):
    cgroup.set_limit(1000 * MIB)
    with open_folder(OOMCAST, LEAKS) as home:

        def blame(user, *flags):
            with running(cgroup, *user, DEBIAN, home / LEAKS.name, "steady", 0) as job:
                command = [*AS_NOBODY, home / "oomcast", "blame", str(job.pid), "--duration=3s"]
                return subprocess.run([*command, *flags], capture_output=True, text=True)

        own, foreign = blame(AS_NOBODY), blame([], "--json")
    assert foreign.returncode == 1 and "cannot read the Python heap" in foreign.stderr
    if Path("/proc/sys/kernel/yama/ptrace_scope").exists() and own.returncode == 1:
        assert "ptrace_scope" in own.stderr
        return
    assert own.returncode == 0 and re.search("no lines are named.*CAP_BPF", own.stderr)
    assert re.search(r"kept \(list\) has \d+ bytes objects .*\nRemedy: Bound kept", own.stdout)


@host_only
def test_it_looks_until_it_knows_the_holder_of_a_growth_that_comes_late(cgroup):
    job = "import time; print('ready', flush=True); input(); late = []\n"
    job += "while True: late.append(b'1' * 2**20); time.sleep(0.1)"
    cgroup.set_limit(1000 * MIB)
    with running(cgroup, DEBIAN, "-c", job) as process:
        command = [OOMCAST, "blame", str(process.pid)]
        blame = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "until the holder is known" in blame.stderr.readline()
        assert blame.stderr.readline() == "  10 s: memory has not grown yet\n"
        process.stdin.write(b"\n")
        text = blame.communicate(timeout=TIMEOUT)[0]
        assert process.poll() is None
    assert blame.returncode == 0 and re.search(r"late \(list\) has \d+ bytes objects", text)


@host_only
def test_the_holder_corrects_a_line_that_only_takes_new_pages(cgroup):
    cgroup.set_limit(1000 * MIB)
    with running(cgroup, DEBIAN, LEAKS, "reuse", 0) as job:
        text = oomcast("blame", str(job.pid), "--duration=4s").stdout
    first, second = re.findall(r"^  leaks.py:(\d+) in .*, (\d+)% of growth", text, re.M)[:2]
    assert (int(first[0]), int(second[0])) == (tagged("keeps")[1], tagged("takes pages")[1])
    assert int(first[1]) < int(second[1]) and "is not the largest, but its code uses kept" in text
    assert re.search(r"lines cover about (7\d|8\d|9\d|100)% of the job's growth", text)


@host_only
def test_without_privileges_it_says_so(tmp_path):
    folded = ["--folded", tmp_path / "folded"]
    result = oomcast("blame", str(os.getpid()), *folded, prefix=POWERLESS)
    assert result.returncode == 1 and "CAP_BPF" in result.stderr and not result.stdout
    summary, text = run_stacks(tmp_path, "sh", "-c", "exit 7", prefix=POWERLESS)
    assert re.search("--stacks is off.*CAP_BPF", text)
    assert summary["run"]["exit_status"] == 7 and "blame" not in summary


@host_only
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["train.py"], 2, "not a process id"),
        (["2000000000"], 1, "there is no process 2000000000"),
        (["SELF", "--folded=/no/such/folder"], 1, "cannot write /no/such/folder"),
        (["SELF", "--workload"], 1, "no part of a PyTorch job"),
    ],
)
def test_bad_input(words, status, message):
    result = oomcast("blame", *(word.replace("SELF", str(os.getpid())) for word in words))
    assert result.returncode == status and message in result.stderr


@host_only
def test_it_ends_with_the_process_and_reports_what_that_held(cgroup):
    cgroup.set_limit(1000 * MIB)
    with running(cgroup, DEBIAN, LEAKS, "steady", 0) as job:
        began = time.monotonic()
        command = [OOMCAST, "blame", str(job.pid), "--duration=1h", "--json"]
        blame = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert b"Sampling 1 process" in blame.stderr.readline()
        wait_for_growth(job, 100 * MIB)  # two seconds' worth; a capture is read every second
    result = json.loads(blame.communicate(timeout=TIMEOUT)[0])
    assert blame.returncode == 0
    assert place(result["blame"][0]) == tagged("steady")
    assert 0 < result["stacks"]["seconds"] < time.monotonic() - began
