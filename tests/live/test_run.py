"""`oomcast run` stands between a command and its caller, and neither can tell."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import OOMCAST, TIMEOUT, eventually, oomcast, replay

pytestmark = pytest.mark.host_only

RUN = [OOMCAST, "run", "--source", "procfs"]
# Prints each signal that reaches it. Real-time signals queue, so one that came twice shows twice.
LISTENER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, timeout=TIMEOUT, **options)


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    return subprocess.Popen([*RUN, *arguments], text=True, **(pipes | options))


def child_named(parent, name):
    pids = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    (found,) = [int(pid) for pid in pids if Path(f"/proc/{pid}/comm").read_text() == name + "\n"]
    return found


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_streams_and_arguments_pass_through():
    data = bytes(range(256)) * 1000
    words = ["--help", "", "[a,b]", "--", "x y"]
    script = 'cat; printf "<%s>" "$@" >&2'
    result = run("--quiet", "--", "sh", "-c", script, "sh", *words, input=data)
    assert result.stdout == data
    assert result.stderr.decode() == "".join(f"<{word}>" for word in words)


def test_the_command_inherits_what_it_would_have_without_oomcast():
    look = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; env | grep -v ^_="
    setup = ["bash", "-c", 'trap "" HUP; exec "$@" 7</dev/null <&-', "bash"]
    command = ["sh", "-c", look]
    wrapped = subprocess.check_output([*setup, *RUN, "--quiet", "--", *command])
    assert wrapped == subprocess.check_output([*setup, *command])


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("exit 0", 0, "exited with status 0"),
        ("exit 42", 42, "exited with status 42"),
        ("kill -TERM $$", -signal.SIGTERM, "died of signal 15"),
        ("kill -KILL $$", -signal.SIGKILL, "no OOM kill was seen"),
    ],
)
def test_the_exit_status_passes_through(script, status, words):
    result = run("--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (status, b"")
    assert words in result.stderr.decode()


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run(command, status):
    result = run("--", command)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == status and command in line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no command"),
        (["python", "train.py"], "put -- before"),
        (["--memory-limit", "4000", "--", "true"], "512M"),
        (["--memory-limit", "1K", "--", "true"], "too small"),
        (["--save-signal", "KILL", "--", "true"], "USR1"),
        (["--save-signal", "USR3", "--", "true"], "USR3"),
    ],
)
def test_bad_usage(arguments, words):
    result = oomcast("run", *arguments)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(send):
    job = start("--", sys.executable, "-c", LISTENER, start_new_session=True)
    job.stdout.readline()
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGRTMIN):
        send(job.pid, number)
        assert int(job.stdout.readline()) == number
    job.send_signal(signal.SIGRTMAX)
    output, errors = job.communicate(timeout=TIMEOUT)
    assert (job.returncode, output) == (0, "") and "oomcast summary" in errors


def test_ctrl_c_on_a_terminal_arrives_once():
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *RUN, "--", sys.executable, "-c", LISTENER]
    job = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, text=True)
    job.stdout.readline()
    os.write(ours, b"\x03")
    assert int(job.stdout.readline()) == signal.SIGINT
    job.send_signal(signal.SIGRTMAX)
    assert job.communicate(timeout=TIMEOUT)[0] == "" and job.returncode == 0


def test_it_stops_and_goes_on_with_the_command():
    job = start("--", "sh", "-c", "echo $$; read x", preexec_fn=os.setpgrp)
    pid = int(job.stdout.readline())
    os.killpg(job.pid, signal.SIGTSTP)
    eventually(lambda: state_of(job.pid) == state_of(pid) == "T", "both to stop")
    os.killpg(job.pid, signal.SIGCONT)
    job.communicate("\n", timeout=TIMEOUT)
    assert job.returncode == 0


@pytest.mark.parametrize("helper", ["oomcast-watcher", "signal-witness"])
def test_the_job_outlives_a_fault_in_oomcast(helper):
    job = start("--", sys.executable, "-c", LISTENER)
    job.stdout.readline()
    os.kill(child_named(job.pid, helper), signal.SIGKILL)
    job.terminate()
    assert int(job.stdout.readline()) == signal.SIGTERM
    job.send_signal(signal.SIGRTMAX)
    errors = job.communicate(timeout=TIMEOUT)[1]
    assert job.returncode == 0
    assert ("goes on unwatched" in errors) == (helper == "oomcast-watcher")


def test_the_summary_outlives_the_supervisor():
    job = start("--interval", "100ms", "--", "sh", "-c", "echo up; read x; echo done")
    job.stdout.readline()
    job.kill()
    assert "died of signal 9" in job.stderr.read()
    assert job.communicate(timeout=TIMEOUT)[0] == ""


def test_files_that_cannot_be_written_cost_only_themselves(tmp_path):
    precious = tmp_path / "train.py"
    precious.write_text("print('precious')\n")
    result = run("--record", precious, "--summary", "/dev/full", "--", "sh", "-c", "exit 3")
    assert result.returncode == 3 and precious.read_text() == "print('precious')\n"
    assert all(x in result.stderr.decode() for x in ("train.py", "No space", "Peak memory"))


@pytest.mark.parametrize("how", ["same name", "folder", "slurm"])
def test_writers_to_one_folder_do_not_collide(tmp_path, how):
    names = ["logs/", "logs/"] if how == "folder" else ["job.oomcast", "job.json"]
    flags = ["--record", names[0], "--summary", names[1]]
    jobs = []
    for task in range(3):
        slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": str(task)}
        environment = os.environ | (slurm if how == "slurm" else {})
        script = f"echo; read x; exit {task}"
        jobs.append(start(*flags, "--", "sh", "-c", script, cwd=tmp_path, env=environment))
        jobs[-1].stdout.readline()
        if how == "slurm":  # one after another, so that no lock helps
            jobs.pop().communicate("\n", timeout=TIMEOUT)
    for job in jobs:
        job.communicate("\n", timeout=TIMEOUT)
    summaries = [json.loads(path.read_text()) for path in tmp_path.rglob("*.json")]
    assert sorted(summary["run"]["exit_status"] for summary in summaries) == [0, 1, 2]
    assert [bool(replay(path, "--json")) for path in tmp_path.rglob("*.oomcast")] == [True] * 3


def test_a_process_name_stays_text():
    script = r"open('/proc/self/comm', 'w').write('\033[2J\nx'); import time; time.sleep(0.5)"
    errors = run("--interval", "50ms", "--", sys.executable, "-c", script).stderr
    assert b"\x1b" not in errors and rb"\x1b[2J\x0ax" in errors


def test_under_another_namespaces_proc_the_command_runs_unwatched(own_cgroup, tmp_path):
    summary = tmp_path / "summary.json"
    command = [*RUN, "--summary", summary, "--", "sh", "-c", "echo ran; exit 3"]
    inner = ["unshare", "--pid", "--fork"]
    result = subprocess.run([*inner, *command], capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stdout) == (3, "ran\n") and not summary.exists()
    (line,) = result.stderr.splitlines()
    assert "outer PID namespace" in line and "unwatched" in line
    assert "outer PID namespace" in oomcast("blame", "1", prefix=inner).stderr
    subprocess.run([*inner, "--mount-proc", *command], timeout=TIMEOUT)
    assert json.loads(summary.read_text())["run"]["exit_status"] == 3


@pytest.mark.parametrize("joined", [False, True])
def test_a_webhooks_url_is_not_left_in_the_command_line(joined):
    url = "http://127.0.0.1:9/hooks/s3cr3t"
    flags = [f"--notify={url}"] if joined else ["--notify", url]
    shown = run(*flags, "--", "sh", "-c", "cat /proc/$PPID/cmdline").stdout
    assert b"--notify" in shown and b"s3cr3t" not in shown
