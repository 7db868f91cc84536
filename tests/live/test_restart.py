"""`run --restart`, on commands that exit with 75."""

import json
import os
import signal
import subprocess

import pytest
from webhook import chat_server

from harness import OOMCAST, ROOT, TIMEOUT, oomcast, unwrapped

pytestmark = pytest.mark.host_only
RUN = [OOMCAST, "run", "--source=procfs", "--summary=summary.json"]
COUNT = "echo >>starts; n=$(wc -l <starts); "
PYTHON = ["env", f"PYTHONPATH={ROOT / 'python'}", "/usr/bin/python3", "-Bc"]


@pytest.fixture
def run(tmp_path):
    """Returns the result, how often the command has counted a start, and the rescues."""

    def run_command(flags, *command, **options):
        result = subprocess.run(
            [*RUN, *flags, "--", *command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            **options,
        )
        result.stderr = " ".join(unwrapped(result.stderr).split())
        summary = json.loads((tmp_path / "summary.json").read_text())["run"]
        assert summary["exit_status"] == result.returncode and summary["verdict"] == "healthy"
        return result, len((tmp_path / "starts").read_text()), summary["rescues"]

    return run_command


def test_each_start_has_the_streams_and_the_last_gives_the_status(run):
    script = COUNT + 'read -r word; echo "$word"; [ "$n" = 3 ] && exit 4; exit 75'
    with chat_server() as chat:
        flags = ["--restart=5", "--notify", chat.url]
        result, starts, rescues = run(flags, "sh", "-c", script, input="a\nb\nc\nd\n")
    assert (result.returncode, result.stdout, starts) == (4, "a\nb\nc\n", 3)
    assert [(one["kind"], one["done"]) for one in rescues] == [("restart", True)] * 2
    assert "(restart 1)" in chat.texts[0] and "started again twice" in chat.texts[-1]


@pytest.mark.parametrize(
    ("flags", "status", "starts", "words"),
    [
        (["--restart=2"], 75, 3, "not started again, because --restart 2 is used up"),
        (["--restart=2"], 1, 1, "exited with status 1"),
        (["--restart=0"], 75, 1, "stopped so that it can be started again"),
        ([], 75, 1, "exited with status 75"),
    ],
)
def test_only_75_restarts_and_only_so_often(run, flags, status, starts, words):
    result, counted, _ = run(flags, "sh", "-c", f"{COUNT}exit {status}")
    assert (result.returncode, counted) == (status, starts) and words in result.stderr


@pytest.mark.parametrize(
    ("saves", "starts", "words"),
    [
        ("oomcast.saved('c', min(n, 3))", 4, "it saved step 3, and the run before it step 3"),
        ("n > 1 or oomcast.saved('c')", 2, "it saved nothing new"),
        ("oomcast.saved('c')", 6, "--restart 5 is used up"),
    ],
)
def test_a_run_without_progress_is_the_last(run, saves, starts, words):
    script = f"""import oomcast, os
print(file=open('starts', 'a'), flush=True)
n = os.path.getsize('starts')
{saves}
exit(75)"""
    result, counted, rescues = run(["--restart=5"], *PYTHON, script)
    assert (result.returncode, counted, rescues[-1]["done"]) == (75, starts, False)
    assert words in result.stderr and "memory is running out" not in result.stderr


@pytest.mark.parametrize(
    ("seconds", "log"),
    [(1, "start\ngone\nstart\n"), pytest.param(99, "start\nstart\n", marks=pytest.mark.slow)],
)
def test_the_next_start_waits_for_what_the_last_has_left(run, tmp_path, seconds, log):
    orphan = f"(sleep {seconds}; echo gone >>log) >/dev/null 2>&1 &"
    script = f'{COUNT}echo start >>log; [ "$n" = 2 ] && exit; {orphan} exit 75'
    result, _, _ = run(["--restart=1"], "sh", "-c", script)
    assert result.returncode == 0 and (tmp_path / "log").read_text() == log
    assert "Left running" not in result.stderr


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("trap 'exit 75' TERM; echo ready; while :; do sleep 0.1; done", 75),
        ("(sleep 0.3; echo ready; exec sleep 2 >&- 2>&-) & exit 75", -signal.SIGTERM),
    ],
    ids=["while it runs", "between two starts"],
)
def test_a_job_that_is_told_to_end_is_not_started_again(tmp_path, script, status):
    command = [*RUN, "--restart=5", "--", "sh", "-c", COUNT + script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as job:
        assert job.stdout.readline() == "ready\n"
        job.terminate()
        assert "told to end" in " ".join(job.communicate(timeout=TIMEOUT)[1].split())
    assert job.returncode == status and (tmp_path / "starts").read_text() == "\n"


def test_it_restarts_without_its_watcher(tmp_path):
    script = COUNT + '[ "$n" = 3 ] && exit; pkill -KILL -x -P $PPID oomcast-watcher; exit 75'
    command = [*RUN, "--restart=5", "--", "sh", "-c", script]
    assert subprocess.run(command, cwd=tmp_path, timeout=TIMEOUT).returncode == 0
    assert (tmp_path / "starts").read_text() == "\n" * 3


AFTER_A_SAVE = """
import oomcast
oomcast.status = lambda: oomcast.Status("kill", True, 9, 9, 9, 99, 0, 99, "cow", 1)
assert oomcast.should_save()
"""


@pytest.mark.parametrize(
    ("rest", "restarts"),
    [("exit(75)", True), ("1 / 0", False), ("oomcast.should_save(); exit(3)", False)],
)
def test_a_rank_that_exits_after_its_save_has_stopped_whatever_its_launcher_says(
    run, rest, restarts
):
    launcher = ["sh", "-c", COUNT + '[ "$n" = 2 ] && exit; LOCAL_RANK=0 "$@"; exit 1', "sh"]
    result, starts, _ = run(
        ["--restart=1", "--interval=1h"], *launcher, *PYTHON, AFTER_A_SAVE + rest
    )
    assert (result.returncode, starts) == ((0, 2) if restarts else (1, 1))


def test_the_kernel_tells_the_status_of_a_rank_that_does_not_use_the_module(run):
    if [int(part) for part in os.uname().release.split(".")[:2]] < [6, 15]:
        pytest.skip("the kernel tells a rank's exit status from Linux 6.15 on")
    launcher = ["sh", "-c", COUNT + '[ "$n" = 2 ] && exit; RANK=0 "$@"; exit 1', "sh"]
    rank = [*PYTHON, "import time, torch; time.sleep(2); exit(75)"]
    result, starts, _ = run(["--restart=1", "--interval=100ms"], *launcher, *rank)
    assert (result.returncode, starts) == (0, 2)


@pytest.mark.parametrize("value", ["-1", "1.5", "many", "", "99999999999"])
def test_a_bad_count_is_refused_before_the_command_starts(value):
    result = oomcast("run", "--restart", value, "--", "echo", "started")
    assert (result.returncode, result.stdout) == (2, "") and "--restart" in result.stderr
