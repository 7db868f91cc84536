"""Starts and questions the real agent, and the processes that it watches."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("OOMCAST_BUILD", ROOT / "build"))
TOOLS = ROOT / ".tools"
OOMCAST = BUILD / "oomcast"
PUPPET = BUILD / "tests" / "puppet"
DERIVE = BUILD / "tests" / "derive"
MIB = 1 << 20
PAGE = os.sysconf("SC_PAGESIZE")
TIMEOUT = 120
SKIP_STATUS = int(os.environ.get("OOMCAST_SKIP_STATUS", "0"))
EXACT_COW = "--fault-budget=4000000"  # no process is that fast, so the COW hooks stay attached
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
PYTHON_VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
TORCH_PYTHONS = {"debian": Path("/usr/bin/python3"), "conda": TOOLS / "torch" / "bin" / "python"}

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_ports = iter(range(12000 + os.getpid() % 16000, 29000))  # two test runs start apart


def fetch(url):
    with _direct.open(url, timeout=TIMEOUT) as response:
        return response.read().decode()


def status_field(task, name):
    return Path(f"/proc/{task}/status").read_text().split(name + ":")[1].split()[0]


def rollup_bytes(pid, name):
    """A figure of smaps_rollup, which the kernel takes from the page tables."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(rollup.split(f"\n{name}:")[1].split()[0]) * 1024


@contextlib.contextmanager
def open_folder(*copies, parent=None):
    """A folder that the user nobody can use, with copies of these files."""
    with tempfile.TemporaryDirectory(dir=parent) as name:
        Path(name).chmod(0o777)
        for file in copies:
            shutil.copy(file, name)
        yield Path(name)


def unwrapped(text):
    """What `run` printed, with each message and each row on one line."""
    return re.sub(r"\n {17}|\n {9}(?=\S)|\n  (?![A-Z][a-zA-Z ]{2,12}(:| ) *\S| )", " ", text)


def first_message(stream):
    """The first line that `run` writes, which follows an empty one."""
    assert stream.readline() == "\n"
    return stream.readline()


def free_port():
    """A port for a server that starts later. One that the kernel picks could be picked again
    meanwhile, so this is below the kernel's range, and is given out once."""
    for port in _ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def eventually(probe, what, timeout=TIMEOUT):
    """The first true value of `probe`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def oomcast(*arguments, prefix=()):
    command = [*prefix, OOMCAST, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def replay(recording, flag):
    output = subprocess.check_output([OOMCAST, "replay", flag, recording])
    return [json.loads(line) for line in output.splitlines()]


def forecast_error(kill, until_full=False):
    """Of the time left, as the median from 40% to 85% of the time since the first estimate.

    A moment with no estimate counts as 100%. `until_full` counts to when the limit is reached,
    for a job that then thrashes for a while before it is killed.
    """
    history = kill["history"]
    full = (m for m in history if until_full and m["used_bytes"] > 0.99 * m["capacity_bytes"])
    stuck = next(full, {"seconds_before_kill": 0})["seconds_before_kill"]
    moments = [(m["seconds_before_kill"] - stuck, m["seconds_to_kill"]) for m in history]
    span = next(left for left, forecast in moments if forecast)
    error = statistics.median(
        min(abs((forecast or 0) / left - 1), 1)
        for left, forecast in moments
        if 0.15 * span <= left <= 0.6 * span
    )
    print(f"{kill['killer']}: error {error:.1%} over {span:.0f} s, then stuck for {stuck:.0f} s")
    return error


class Agent:
    def __init__(
        self, folder, *arguments, interval="100ms", match="^puppet", prefix=(), listen="127.0.0.1:0"
    ):
        folder.mkdir(exist_ok=True)
        self.state = folder / "state"
        self.log_path = folder / f"agent-{time.monotonic_ns()}.log"
        command = [*prefix, OOMCAST, "agent", "--listen", listen, "--state-dir", self.state]
        command += ["--interval", interval] if interval else []
        command += ["--match", match] if match else []
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen([*command, *arguments], stderr=log)
        self.url = eventually(self._address, "the agent to listen")

    def _address(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r'listening on (\S+?)("})?\n', self.log())
        return found and found[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.stop()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0, self.log()

    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        return fetch(self.url + path)

    def status(self):
        return json.loads(self.get("/api/v1/status"))

    def kills(self, cgroup=None):
        reports = json.loads(self.get("/api/v1/kills"))
        return [r for r in reports if cgroup is None or r["cgroup"] == cgroup.path]

    def fresh(self):
        """A status whose sample began after this call, and was not its processes' first."""
        seen = {self.status()["monotonic_seconds"]}

        def third_new_sample():
            status = self.status()
            seen.add(status["monotonic_seconds"])
            return len(seen) > 3 and status

        return eventually(third_new_sample, "new samples")

    def process_of(self, pid):
        (found,) = [p for p in self.fresh()["processes"] if p["pid"] == pid]
        return found

    def pids_in(self, cgroup):
        return {p["pid"] for p in self.fresh()["processes"] if p["cgroup"] == cgroup.path}

    def domain_of(self, cgroup):
        return next((d for d in self.status()["domains"] if d["cgroup"] == cgroup.path), None)

    def metrics(self, name, **labels):
        """(labels, value) for each series of oomcast_NAME that has these labels."""
        found = []
        pattern = rf"^oomcast_{name}(?:\{{(.*)\}})? (\S+)$"
        for text, value in re.findall(pattern, self.get("/metrics"), re.MULTILINE):
            have = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', text))
            if labels.items() <= have.items():
                found.append((have, float(value)))
        return found

    def metric(self, name, **labels):
        ((_, value),) = self.metrics(name, **labels)
        return value


class Puppet:
    """See tests/live/puppet.cpp. It dies with its cgroup."""

    def __init__(self, cgroup, script, *more, env=None):
        command = cgroup.wrap([PUPPET, *script.split(), *more])
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, env=env)
        self.pid = self.process.pid

    def paused(self):
        """The PID of the next process to pause."""
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "no process paused"
        return int(self.process.stdout.readline())

    def resume(self, pid=None):
        os.kill(pid or self.pid, signal.SIGUSR1)

    def advance(self, pid=None):
        self.resume(pid)
        return self.paused()
