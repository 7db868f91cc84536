"""Starts the agent, runs a leaking PyTorch job under a real limit, and shows the kill coming.

Usage, as root: demo.py OOMCAST PYTHON_WITH_TORCH. scripts/demo.sh sets everything up first.
"""

from __future__ import annotations

import contextlib
import json
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cgroups import Cgroup

MIB = 1 << 20
JOB = Path(__file__).parents[1] / "examples" / "leaky_job.py"
ROOM_MIB = 880  # the dataset, and about four fifths of the copies that its workers can make
LONGEST_SECONDS = 300
Json = dict[str, Any]


def mib(size: float | None) -> str:
    return "?" if size is None else f"{size / MIB:.0f} MiB"


def who(process: Json | None) -> str:
    if process is None:
        return "unknown"
    slot = "" if process["worker"] is None else f" {process['worker']}"
    return f"{process['role']}{slot} (pid {process['pid']})"


def field(name: str, text: str) -> str:
    return textwrap.fill(text, 80, initial_indent=f"  {name:<9}", subsequent_indent=" " * 11)


def get(url: str) -> Any:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return json.load(response)


@contextlib.contextmanager
def running_agent(oomcast: str, folder: Path) -> Iterator[str]:
    """Yields the agent's address."""
    log = folder / "agent.log"
    flags = ["--listen", "127.0.0.1:0", "--state-dir", str(folder)]
    flags += ["--record", str(folder / "samples.oomcast")]
    with (
        log.open("w") as output,
        subprocess.Popen([oomcast, "agent", *flags], stderr=output) as agent,
    ):
        try:
            while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                if agent.poll() is not None:
                    sys.exit(log.read_text().strip())
                time.sleep(0.1)
            yield found[1]
        finally:
            agent.terminate()


def outlook(domain: Json) -> str:
    forecast = domain["forecast"]
    if domain["thrashing"]:
        return "thrashing at the limit; the kernel has not killed yet"
    if forecast["seconds_to_kill"] is None:
        if forecast["outlook"] == "fits":
            return "fits"
        return "starting up" if forecast["shape"] == "startup" else "no forecast yet"
    estimate = (
        f"OOM kill in {forecast['seconds_to_kill']:.0f} s ({forecast['earliest_seconds']:.0f} to "
        f"{forecast['latest_seconds']:.0f} s)"
    )
    if not forecast["alarm"]:
        return f"{estimate} if this goes on; no alarm yet"
    return f"ALARM: {estimate}; victim {who(forecast['victim'])}"


def frame(elapsed: float, domain: Json, processes: list[Json]) -> list[str]:
    summed = sum(p["rss_bytes"] for p in processes)
    lines = [
        f"{elapsed:3.0f} s  {mib(domain['unreclaimable_bytes'])} of {mib(domain['limit_bytes'])} "
        f"in use (summed RSS says {mib(summed)}), cause: {domain['diagnosis']['cause']}",
        f"       {outlook(domain)}",
        f"       {'':<26}{'RSS':>10}{'MaxRSS':>10}{'COW copied':>12}",
    ]
    for p in processes:
        figures = f"{mib(p['rss_bytes']):>10}{mib(p['max_rss_bytes']):>10}"
        lines.append(f"       {who(p):<26}{figures}{mib(p['cow_copied_bytes']):>12}")
    return [*lines, ""]


def watch(url: str, cgroup: Cgroup, job: subprocess.Popen[bytes]) -> Json | None:
    """Redraws a terminal each second, and prints to a file every five. Returns the kill report."""
    began, drawn = time.monotonic(), 0
    for second in range(LONGEST_SECONDS):
        ended = job.poll() is not None
        time.sleep(1)
        reports: list[Json] = [r for r in get(url + "/api/v1/kills") if r["cgroup"] == cgroup.path]
        if reports or ended:
            return reports[0] if reports else None
        status = get(url + "/api/v1/status")
        domain = next((d for d in status["domains"] if d["cgroup"] == cgroup.path), None)
        if domain and (sys.stdout.isatty() or second % 5 == 4):
            processes = [p for p in status["processes"] if p["cgroup"] == cgroup.path]
            lines = frame(time.monotonic() - began, domain, processes)
            print((f"\x1b[{drawn}F\x1b[J" if drawn else "") + "\n".join(lines), flush=True)
            drawn = len(lines) if sys.stdout.isatty() else 0
    return None


def show(report: Json) -> None:
    domain = report["domain"]
    print(f"Kill report, {report['time']}")
    print(field("killed", f"{who(report['victim'])}, RSS {mib(report['victim']['rss_bytes'])}"))
    print(field("foreseen", who(domain["forecast"]["victim"])))
    lead = report["warning_seconds"]
    print(field("alarm", "none" if lead is None else f"{lead:.0f} s before the kill"))
    print(field("culprit", who(report["culprit"])))
    for name in ("cause", "evidence", "remedy"):
        print(field(name, domain["diagnosis"][name]))
    print(f"\n  {'time really left':>16}{'forecast then':>16}{'its range':>18}")
    foreseen = [moment for moment in report["history"] if moment["seconds_to_kill"] is not None]
    for m in foreseen[:: max(len(foreseen) // 6, 1)]:
        span = f"{m['earliest_seconds']:.1f} to {m['latest_seconds']:.1f} s"
        print(f"  {m['seconds_before_kill']:>14.1f} s{m['seconds_to_kill']:>14.1f} s{span:>18}")


def torch_facts(python: str) -> tuple[str, int]:
    """The version, and the MiB that importing it takes.

    This also caches torch's libraries, outside the job's cgroup. A job that must hold its own code
    under its limit can thrash there for minutes before it is killed, which makes a dull demo.
    """
    code = (
        "import torch; print(torch.__version__, open('/proc/self/status').read())\n"
        "torch.nn.Linear(16, 1)(torch.rand(512, 16)).sum().backward()\n"
        "print(open('/proc/self/maps').read())"
    )
    words = subprocess.check_output([python, "-c", code], text=True).split()
    for path in {Path(word) for word in words if word.startswith("/")}:
        if path.is_file():
            with path.open("rb") as library:
                while library.read(MIB):
                    pass
    return words[0], int(words[words.index("RssAnon:") + 1]) // 1024


def main(oomcast: str, python: str) -> int:
    version, import_mib = torch_facts(python)
    limit = (import_mib + ROOM_MIB) * MIB
    folder = Path(tempfile.mkdtemp(prefix="oomcast-demo-"))
    with running_agent(oomcast, folder) as url, Cgroup.own().child(limit) as cgroup:
        print(f"Agent: {url}/metrics\nJob:   {JOB.name}, torch {version}, limit {mib(limit)}\n")
        with (folder / "job.log").open("w") as log:
            job = subprocess.Popen(cgroup.wrap([python, JOB]), stdout=log, stderr=log)
        report = watch(url, cgroup, job)
    job.wait()
    if report is None:
        print(f"The job was not OOM-killed. Its output is in {folder}/job.log.", file=sys.stderr)
        return 1
    show(report)
    print(f"\nThe report is {folder}/kills/{report['id']}.json")
    print(f"See it all again: sudo {oomcast} replay {folder}/samples.oomcast")
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    try:
        sys.exit(main(sys.argv[1], sys.argv[2]))
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"demo: {error}; it needs root and a writable memory cgroup")
