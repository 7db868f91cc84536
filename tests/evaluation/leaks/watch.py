"""Runs one job under `oomcast run` as an unprivileged user, in a limited cgroup. Needs root."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness import AS_NOBODY, MIB, open_folder

TIMEOUT = 600
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "JAX_PLATFORMS": "cpu",
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


@dataclass
class Run:
    status: int
    killed: bool  # by the kernel's own count
    seconds: float
    summary: dict
    watcher_cpu_seconds: float
    watcher_peak_bytes: int
    results: tuple[str, ...] = ()  # the job's lines that start with "result:"


def watcher_cost(cgroup):
    """The CPU seconds and the peak RSS of the process that samples, or zeros if it has ended."""
    for pid in cgroup.pids():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
            process = Path(f"/proc/{pid}")
            if (process / "comm").read_text() == "oomcast-watcher\n":
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                peak = (process / "status").read_text().split("VmHWM:")[1].split()[0]
                return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK"), int(peak) << 10
    return 0.0, 0


def watch(parent, oomcast, python, script, arguments, limit_mib, environment=(), keep=None):
    """`keep` is a path without a suffix, which gets the output, the summary and the recording."""
    with open_folder(script) as home, parent.child(limit_mib * MIB) as cgroup:
        shutil.copy(oomcast, home / "oomcast")
        command = [*AS_NOBODY, home / "oomcast", "run", "--summary", "run.json"]
        command += ["--record", "run.oomcast", "--", python, script.name, *arguments]
        env = ENVIRONMENT | {"HOME": str(home), "USER": "nobody"} | dict(environment)
        began, cost = time.monotonic(), (0.0, 0)
        with open(home / "run.log", "w") as log:
            job = subprocess.Popen(cgroup.wrap(command), cwd=home, env=env, stdout=log, stderr=log)
        while job.poll() is None:
            if time.monotonic() - began > TIMEOUT:
                raise TimeoutError(f"{script.name} still runs after {TIMEOUT} s")
            cost = tuple(map(max, cost, watcher_cost(cgroup)))
            time.sleep(0.25)
        seconds, output = time.monotonic() - began, (home / "run.log").read_text()
        if not (home / "run.json").exists():
            raise RuntimeError(f"{script.name} left no summary:\n{output}")
        if keep:
            for file in home.glob("run.*"):
                shutil.copy(file, f"{keep}{file.suffix}")
        summary = json.loads((home / "run.json").read_text())
        results = tuple(re.findall(r"result: (.*)", output))
        return Run(job.returncode, cgroup.oom_kills() > 0, seconds, summary, *cost, results)
