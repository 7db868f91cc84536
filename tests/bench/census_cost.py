"""What the census takes under `oomcast run`, and what it does to the job."""

import json
import subprocess
import time
from pathlib import Path

from own_cost import status_mib

from harness import MIB, OOMCAST, rollup_bytes

JOB = Path(__file__).with_name("heap_job.py")
SECONDS = 120


def shared_mib(pid):
    return rollup_bytes(pid, "Shared_Dirty") / MIB


def other_threads_cpu(pid):
    """Of all threads but the first, ended ones included. A census has a thread of its own."""

    def seconds(task):
        fields = Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:13])) / 100

    return seconds(pid) - seconds(f"{pid}/task/{pid}")


def census(own, folder, _pairs):
    """A leak in native memory is the dearer one, since every way to find its owner is tried."""
    for leak, ballast, holders in (("python", 0, ["kept"]), ("native", 0, []), ("native", 16, [])):
        run = [OOMCAST, "run", "--source=procfs", "--quiet", "--summary", folder / "run.json", "--"]
        with own.child((4 + ballast) * 1024 * MIB) as cgroup:
            began = time.monotonic()
            # The second is not watched, and shows what the job's own writes copy.
            jobs = [
                subprocess.Popen(
                    cgroup.wrap(["env", f"LEAK={leak}", *prefix, "/usr/bin/python3", JOB]),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
                for prefix in ([f"BALLAST_GIB={ballast}", *run], ["BALLAST_GIB=0"])
            ]
            children = [int(job.stdout.readline()) for job in jobs]
            names = {Path(f"/proc/{pid}/comm").read_text(): pid for pid in cgroup.pids()}
            watcher = names["oomcast-watcher\n"]
            time.sleep(1)
            before = [shared_mib(child) for child in children]
            time.sleep(SECONDS)
            cores = other_threads_cpu(watcher) / (time.monotonic() - began)
            peak = status_mib(watcher, "VmHWM")
            watched, alone = (b - shared_mib(c) for b, c in zip(before, children, strict=True))
            for job in jobs:
                job.communicate()
        found = [h["name"] for h in json.loads((folder / "run.json").read_text())["holders"]]
        what = f"Census of 10 million objects and {ballast} GiB more, {leak} leak: "
        named = f"holders: {', '.join(found) or 'none'}"
        yield what + "CPU", "1%", f"{cores:.2%}", named, cores <= 0.01 and found == holders
        yield what + "the whole watcher's peak", "64 MiB", f"{peak:.0f} MiB", "", peak <= 64
        copied, of = watched - alone, f"of {before[0]:.0f} MiB; {alone:.2f} MiB by the job itself"
        yield what + "shared pages copied", "0", f"{copied:.2f} MiB", of, copied < 0.05
