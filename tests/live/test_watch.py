"""`oomcast watch`, from outside the job's cgroup, as root and as a user with the static binary."""

import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from webhook import chat_server

from harness import (
    AS_NOBODY,
    BUILD,
    MIB,
    OOMCAST,
    PUPPET,
    TIMEOUT,
    Puppet,
    eventually,
    first_message,
    free_port,
    oomcast,
    open_folder,
    replay,
    status_field,
    unwrapped,
)

pytestmark = [pytest.mark.host_only, pytest.mark.usefixtures("own_cgroup")]
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
# It prints the PID of a forked child, and leaks 20 MiB a second after a line of input.
LEAKING = """
import os, signal, sys, time
child = os.fork()
if child == 0:
    signal.pause()
signal.signal(signal.SIGUSR2, lambda *_: print("saved", flush=True))
print(child, flush=True)
input()
kept = []
while True:
    kept.append(b"1" * 2**20)
    time.sleep(0.05)
"""
RANK = """
import os, time, torch
if __name__ == "__main__":
    for _ in torch.utils.data.DataLoader(range(9), num_workers=1):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(600)
"""


class User:
    def __init__(self, home, is_root):
        self.home, self.prefix = home, [] if is_root else AS_NOBODY
        self.interval = "100ms"
        self.source = "ebpf" if is_root else "procfs"
        self.program = OOMCAST if is_root else home / "oomcast-static"
        self.reads_heaps = is_root or not YAMA.exists() or YAMA.read_text() == "0\n"

    def start(self, cgroup, *command, **more):
        whole = cgroup.wrap([*self.prefix, *command])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(whole, **pipes, bufsize=0, cwd=self.home, **more)

    def puppet(self, cgroup, script, **more):
        """With the PID of its first process to pause."""
        job = self.start(cgroup, self.home / "puppet", *script.split(), **more)
        return job, int(job.stdout.readline())

    def command(self, *words):
        flags = ["--interval", self.interval, "--summary", self.home / "summary.json"]
        return [*self.prefix, self.program, "watch", *flags, *map(str, words)]

    def watch(self, *words):
        """Returns once it has taken its first sample."""
        watch = subprocess.Popen(self.command(*words), stderr=subprocess.PIPE, text=True)
        watch.introduction = first_message(watch.stderr)
        assert "watching" in watch.introduction
        return watch

    def finish(self, watch, stop=None):
        if stop:
            watch.send_signal(stop)
        timer = threading.Timer(TIMEOUT, watch.kill)
        timer.start()
        text = watch.stderr.read()
        timer.cancel()
        assert watch.wait() == 0, text
        summary = json.loads((self.home / "summary.json").read_text())
        assert summary["source"] == self.source
        return unwrapped(text), summary

    def pids_found_by(self, *words):
        _, summary = self.finish(self.watch(*words), signal.SIGINT)
        return {process["pid"] for process in summary["processes"]}

    def refusal(self, *words):
        done = subprocess.run(self.command(*words), capture_output=True, text=True, timeout=TIMEOUT)
        return done.returncode, done.stderr


@pytest.fixture
def home():
    with open_folder(BUILD / "oomcast-static", PUPPET) as folder:
        yield folder


@pytest.fixture(params=["root", "nobody"])
def user(request, home):
    return User(home, request.param == "root")


@pytest.fixture
def nobody(home):
    return User(home, False)


def test_a_leak_is_warned_of_explained_posted_and_recorded(user, own_cgroup):
    recording = user.home / "job.oomcast"
    with own_cgroup.child(200 * MIB) as cgroup, chat_server() as chat:
        job = user.start(cgroup, "/usr/bin/python3", "-c", LEAKING)
        child = int(job.stdout.readline())
        flags = ["--record", recording, "--notify", chat.url, "--save-signal=USR2"]
        watch = user.watch(*flags, child)
        job.stdin.write(b"\n")
        text, summary = user.finish(watch)
        assert job.wait(TIMEOUT) == -signal.SIGKILL
    assert f"(pid {job.pid}, 2 processes)" in watch.introduction
    assert "the memory limit (200 MiB) runs out in" in text and "killed; the job ended" in text
    assert job.stdout.read() == b"saved\n"
    assert "runs out in" in chat.texts[0] and "OOM kill" in chat.texts[-1]
    run = summary["run"]
    assert (run["verdict"], run["still_running"], run["exit_status"]) == ("killed", False, None)
    assert [process["pid"] for process in run["left_running"]] == [child]
    for kill in (*summary["kills"], *replay(recording, "--kills")):
        assert kill["victim"]["pid"] == job.pid
    assert len(summary["kills"]) == len(replay(recording, "--kills")) == 1
    if user.reads_heaps:
        assert summary["holders"][0]["name"] == "kept" and "Bound kept" in text
    else:
        assert "ptrace_scope" in text


def test_growth_is_told_before_the_alarm_and_ctrl_c_leaves_the_job_alone(own_cgroup, home):
    root = User(home, True)
    with own_cgroup.child(2000 * MIB) as cgroup:
        job = root.start(cgroup, "/usr/bin/python3", "-c", LEAKING)
        job.stdout.readline()
        job.stdin.write(b"\n")
        eventually(lambda: cgroup.usage() > 180 * MIB, "the job to be some seconds old")
        watch = root.watch(job.pid)
        told = next(line for line in watch.stderr if line.startswith("oomcast"))
        text, summary = root.finish(watch, signal.SIGINT)
        before = cgroup.usage()
        eventually(lambda: cgroup.usage() > before + 4 * MIB, "the job to go on")
        assert job.poll() is None and status_field(job.pid, "TracerPid") == "0"
    assert "no alarm" in told and "kept (list)" in text.split("oomcast summary")[0]
    assert "growing; the job still runs" in text and "Left running" not in text
    run = summary["run"]
    assert run["still_running"] and run["seconds_before_watch"] > 5
    assert run["ask_for_bytes"] is None, "the peak so far would be too little"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_short_look_gives_no_verdict(nobody, cgroup, stop):
    job, pid = nobody.puppet(cgroup, "alloc 30 pause")
    nobody.interval = "1h"
    recording = nobody.home / f"{stop}.oomcast"
    text, summary = nobody.finish(nobody.watch("--record", recording, pid), stop)
    assert "ended is unknown · oomcast</title>" in oomcast("report", recording, "--output=-").stdout
    assert "no verdict yet; the job still runs" in text and "ask for" not in text
    assert summary["run"]["verdict"] is None and job.poll() is None


def test_a_peak_from_before_counts_towards_what_to_ask_for(user, own_cgroup):
    script = "alloc 20 alloc 150 free pause"
    with own_cgroup.child(400 * MIB) as cgroup:
        _, pid = user.puppet(cgroup, script)
        watch = user.watch(pid)
        os.kill(pid, signal.SIGUSR1)
        run = user.finish(watch)[1]["run"]
    assert run["peak_bytes"] == pytest.approx(170 * MIB, rel=0.05) and run["peak_estimated"]
    with own_cgroup.child(run["ask_for_bytes"]) as cgroup:
        assert subprocess.run(cgroup.wrap([PUPPET, *script.split()[:-1]])).returncode == 0


def test_what_older_forks_share_counts_once(user, own_cgroup):
    with own_cgroup.child(1000 * MIB) as cgroup:
        Puppet(cgroup, "alloc 100 pause").paused()  # so the limit is no measure of the job
        job, _ = user.puppet(
            cgroup, "alloc 100 " + "fork pause end " * 3 + "fork write pause end pause"
        )
        for _ in range(4):
            job.stdout.readline()
        _, summary = user.finish(user.watch(job.pid), signal.SIGINT)
    assert summary["run"]["peak_bytes"] == pytest.approx(200 * MIB, rel=0.05)


def test_any_process_of_torchrun_finds_the_whole_job_and_no_other(torch_python, own_cgroup, home):
    root = User(home, True)
    (home / "train.py").write_text(RANK)
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={free_port()}"]
    torchrun += ["--redirects=2", "--tee=2", "train.py"]  # torch 1.13 crashes on the defaults
    with own_cgroup.child(3000 * MIB) as cgroup, own_cgroup.child(1000 * MIB) as aside:
        job = root.start(cgroup, torch_python, *torchrun)
        other = root.start(aside, torch_python, "train.py")
        rank, _, _ = (int(one.stdout.readline()) for one in (job, job, other))
        everyone = set(cgroup.pids())
        assert len(everyone) >= 5
        for words in ([max(everyone)], [rank], sorted(everyone, reverse=True)):
            assert root.pids_found_by(*words) == everyone
        status, text = root.refusal(rank, other.pid)
        assert status == 1 and "are of different jobs" in text


def test_a_thread_finds_its_process_and_a_shells_job_leaves_out_the_shell(nobody, cgroup):
    threaded = "import threading, time\n"
    threaded += "def wait(): print(threading.get_native_id(), flush=True); time.sleep(600)\n"
    job = nobody.start(
        cgroup, "/usr/bin/python3", "-c", threaded + "threading.Timer(0, wait).start()"
    )
    assert nobody.pids_found_by(int(job.stdout.readline())) == {job.pid}
    shell = nobody.start(cgroup, "bash", "-c", "set -m; (echo $BASHPID; read -r) <&0 & wait")
    subshell = int(shell.stdout.readline())
    assert nobody.pids_found_by(subshell) == {subshell}


def test_a_slurm_jobs_id_finds_every_step_and_later_ones(nobody, own_cgroup):
    number = 5_000_000 + os.getpid()  # above any PID
    array = {"SLURM_ARRAY_JOB_ID": "77", "SLURM_ARRAY_TASK_ID": "3", "SLURM_JOB_ID": str(number)}
    with (
        own_cgroup.child(name=f"{os.getpid()}_slurmstepd.scope") as scope,
        scope.child(300 * MIB, name=f"job_{number}") as job,
        job.child(name="step_batch") as batch,
        job.child(name="step_0") as first,
        job.child(name="step_1") as second,
        scope.child(name=f"job_{number + 1}") as neighbour,
    ):
        nobody.puppet(neighbour, "alloc 20 pause")
        _, script = nobody.puppet(batch, "pause")
        _, task = nobody.puppet(first, "alloc 20 pause", env=os.environ | array)
        assert nobody.pids_found_by("77_3") == {script, task}
        watch = nobody.watch(number)
        os.kill(task, signal.SIGUSR1)
        later, _ = nobody.puppet(second, "pause leak 100")
        later.send_signal(signal.SIGUSR1)
        assert later.wait(TIMEOUT) == -signal.SIGKILL
        os.kill(script, signal.SIGUSR1)
        _, summary = nobody.finish(watch)
    assert {process["pid"] for process in summary["processes"]} == {script, task, later.pid}
    assert summary["kills"][0]["victim"]["pid"] == later.pid


def test_a_number_that_is_both_a_pid_and_a_slurm_job_is_asked_about(nobody, own_cgroup, cgroup):
    _, pid = nobody.puppet(cgroup, "pause")
    with (
        own_cgroup.child(name=f"{os.getpid()}_slurmstepd.scope") as scope,
        scope.child(name=f"job_{pid}") as job,
        job.child(name="step_0") as step,
    ):
        _, task = nobody.puppet(step, "alloc 20 pause")
        status, text = nobody.refusal(pid)
        assert status == 1 and "add --pid or --job" in text
        assert nobody.pids_found_by("--pid", pid) == {pid}
        assert nobody.pids_found_by("--job", pid) == {task}


def test_a_process_that_takes_over_the_pid_is_not_watched(tmp_path):
    """In a PID namespace of its own, where the next PID can be chosen."""
    script = f"""
        sleep 600 & job=$!
        {OOMCAST} watch --source=procfs --interval=100ms --summary s.json $job & watch=$!
        until [ -s s.json ]; do sleep 0.05; done
        kill -STOP $watch; kill $job; wait $job
        echo $((job - 1)) > /proc/sys/kernel/ns_last_pid
        {PUPPET} alloc 50 pause & [ $! = $job ] || exit 9
        kill -CONT $watch; wait $watch
    """
    command = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0 and "the job ended" in done.stderr
    processes = json.loads((tmp_path / "s.json").read_text())["processes"]
    assert [process["comm"] for process in processes] == ["sleep"]


def test_what_cannot_be_watched_is_refused_with_the_reason(nobody, cgroup):
    roots = Puppet(cgroup, "pause").paused()
    zombie, pid = nobody.puppet(cgroup, "pause")
    zombie.send_signal(signal.SIGUSR1)
    eventually(lambda: status_field(pid, "State") == "Z", "the process to end")
    for words, status, reason in [
        ([roots], 1, f"pid {roots} belongs to another user; run oomcast as that user"),
        (["--pid", pid], 1, f"pid {pid} has ended"),
        ([2_000_000_000], 1, "no running process and no Slurm job .* `oomcast forecast`"),
        (["--job", 2_000_000_000], 1, "runs no program on this node.*srun --overlap"),
        (["train.py"], 2, "not the id of a process"),
        ([""], 2, "not the id of a process"),
        (["0"], 2, "not the id of a process"),
    ]:
        code, text = nobody.refusal(*words)
        assert code == status and re.search(reason, text), text
    assert not (nobody.home / "summary.json").exists()
