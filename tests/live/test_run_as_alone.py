"""Each program behaves under `oomcast run` as it does alone. Every test runs both ways."""

import os
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from terminal import Terminal

from harness import AS_NOBODY, MIB, OOMCAST, PUPPET, TIMEOUT, eventually

pytestmark = pytest.mark.host_only
PYTHON = sys.executable
ASK = 'import os; print("pid", os.getpid(), "asks"); print("got", input().upper())'
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(params=["alone", "under run"])
def run(request):
    return [] if request.param == "alone" else [str(OOMCAST), "run", "--quiet", "--"]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def await_state(pid, state, timeout=20):
    eventually(lambda: state_of(pid) == state, f"state {state}", timeout)


@pytest.mark.parametrize("number", [3, 200])
def test_a_pipe_that_the_job_closes_gives_eof(run, number):
    ours, theirs = os.pipe()
    script = f'exec "$@" {number}>&{theirs} {theirs}>&-'
    job = [PYTHON, "-c", f"import os; os.write({number}, b'up'); os.close({number}); input()"]
    command = ["bash", "-c", script, "bash", *run, *job]
    with (
        subprocess.Popen(command, pass_fds=[theirs], **PIPES) as process,
        open(ours, "rb", 0) as pipe,
    ):
        os.close(theirs)
        assert pipe.read(2) == b"up"
        assert select.select([pipe], [], [], 20)[0] and pipe.read() == b""
        process.communicate("\n")
    assert process.returncode == 0


@pytest.mark.parametrize("as_user", [[], AS_NOBODY], ids=["same user", "other user"])
def test_sigkill_ends_the_command_and_not_its_child(own_cgroup, run, as_user):
    script = "exec 3<&0; cat <&3 & echo $$ $!; wait"
    with subprocess.Popen(
        [*run, *as_user, "sh", "-c", script], start_new_session=True, **PIPES
    ) as job:
        command, child = map(int, job.stdout.readline().split())
        job.kill()
        await_state(command, "Z")
        print("alive", file=job.stdin, flush=True)
        assert job.stdout.readline() == "alive\n" and state_of(child) != "Z"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP, signal.SIGSTOP])
def test_a_signal_to_the_group_reaches_the_child_of_a_command_that_calls_setpgrp(
    run, number, request
):
    if run and number == signal.SIGSTOP:
        reason = "it stops all of oomcast's processes too, so none is left to pass it on"
        request.applymarker(pytest.mark.xfail(reason=reason))
    script = "import os, subprocess; os.setpgrp(); subprocess.run(['sh', '-c', 'echo $$; read x'])"
    with subprocess.Popen([*run, PYTHON, "-c", script], preexec_fn=os.setpgrp, **PIPES) as job:
        child = int(job.stdout.readline())
        os.killpg(job.pid, number)
        try:
            await_state(child, "T" if number == signal.SIGSTOP else "Z", 5)
        finally:
            if number == signal.SIGSTOP:
                os.killpg(job.pid, signal.SIGCONT)


@pytest.mark.parametrize("stopped", ["what was started", "the command"])
@pytest.mark.parametrize("continued", ["what was started", "the command"])
def test_both_stop_and_go_on_together(run, stopped, continued):
    with subprocess.Popen([*run, "sh", "-c", "echo $$; read x"], **PIPES) as job:
        pids = {"what was started": job.pid, "the command": int(job.stdout.readline())}
        try:
            os.kill(pids[stopped], signal.SIGSTOP)
            for pid in pids.values():
                await_state(pid, "T")
            os.kill(pids[continued], signal.SIGCONT)
            job.communicate("\n", timeout=20)
        finally:
            job.kill()
    assert job.returncode == 0


class Shell(Terminal):
    """An interactive bash, with job control."""

    def __init__(self, run):
        super().__init__(["bash", "--norc", "--noediting", "-i"], 400, 50, PS1="<$?> ")
        self._run = run
        self.at_prompt(0)

    def start(self, *command, then=""):
        self.type(f"{shlex.join([*self._run, *command])} {then}\n")

    def at_prompt(self, status):
        self.until(lambda screen: screen.rstrip().endswith(f"<{status}>"), f"the prompt {status}")

    def asking_pid(self):
        return int(self.shows(" asks\n").partition(" asks\n")[0].split()[-1])


LEADERS = {
    "plain": [PYTHON, "-c", ASK],
    "timeout": ["timeout", "200", PYTHON, "-c", ASK],
    "setpgrp": [PYTHON, "-c", "import os; os.setpgrp(); " + ASK],
}


@pytest.mark.parametrize("job", LEADERS)
@pytest.mark.parametrize("then", ["", "| cat"])
def test_it_reads_the_terminal_and_is_suspended_and_resumed(run, job, then):
    with Shell(run) as shell:
        shell.start("env", "PYTHONUNBUFFERED=1", *LEADERS[job], then=then)
        pid = shell.asking_pid()
        eventually(lambda: os.tcgetpgrp(shell.master) == os.getpgid(pid), "the terminal", 20)
        await_state(pid, "S")
        shell.type("\x1a")
        shell.at_prompt(128 + signal.SIGTSTP)
        await_state(pid, "T")
        shell.type("fg\n")
        await_state(pid, "S")
        shell.type("hello\n")
        shell.shows("got HELLO")
        shell.at_prompt(0)


@pytest.mark.parametrize("job", ["plain", "setpgrp"])
def test_in_the_background_it_waits_for_the_terminal(run, job):
    with Shell(run) as shell:
        shell.start(*LEADERS[job], then="&")
        pid = shell.asking_pid()
        await_state(pid, "T")
        assert os.tcgetpgrp(shell.master) == shell.process.pid
        shell.type("until jobs -s | grep -q .; do sleep 0.05; done; fg\nhello\n")
        shell.shows("got HELLO")


@pytest.mark.parametrize("job", LEADERS)
def test_ctrl_c_interrupts_it(run, job):
    with Shell(run) as shell:
        shell.start(*LEADERS[job])
        await_state(shell.asking_pid(), "S")
        shell.type("\x03")
        shell.shows("KeyboardInterrupt")
        shell.at_prompt(128 + signal.SIGINT)


@pytest.mark.parametrize("name", ["STOP", "TSTP"])
def test_a_job_that_stops_itself_gives_a_prompt(run, name):
    with Shell(run) as shell:
        shell.start("sh", "-c", f"kill -{name} $$; exit 7")
        shell.at_prompt(128 + signal.Signals["SIG" + name])
        shell.type("fg\n")
        shell.at_prompt(7)


def test_a_pager_after_it_gets_the_terminal(run):
    pager = "read x; sleep 0.5; read key </dev/tty; echo paged $key$key"
    with Shell(run) as shell:
        shell.start("timeout", "200", "yes", then=f"| sh -c '{pager}'")
        shell.type("q\n")
        shell.shows("paged qq")
        shell.at_prompt(0)


def test_as_root_a_job_with_10_mib_to_spare_lives(own_cgroup, run):
    with own_cgroup.child(24 * MIB) as cgroup:
        status = subprocess.run(
            cgroup.wrap([*run, PUPPET, "alloc", "14", "sleep", "1500"]), timeout=TIMEOUT
        )
        assert (status.returncode, cgroup.oom_kills()) == (0, 0)
