"""How much the agent slows a job: spells with it and without it, in turn, on one running job."""

import contextlib
import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD, TORCH_PYTHONS, Agent, eventually

LOOPS = BUILD / "tests" / "loops"


class Load:
    def __init__(self, cgroup, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(cgroup.wrap(command), text=True, bufsize=1, **pipes)
        self.count()

    def count(self):
        self.process.stdin.write("\n")
        return [float(word) for word in self.process.stdout.readline().split()]

    def rate(self, seconds):
        events, began = self.count()
        time.sleep(seconds)
        more, ended = self.count()
        return (more - events) / (ended - began)


def spread(losses):
    """The median, and its 90% confidence interval from the spread of the middle half."""
    low, middle, high = statistics.quantiles(losses, n=4)
    return middle, 1.645 * 1.253 * (high - low) / 1.349 / len(losses) ** 0.5


def compare(load, pairs, seconds, with_agent):
    """Each spell with the agent is held against the two around it. So is, as the control, a spell
    without: that one is the middle of three in a row."""
    losses, controls, rates = [], [], []
    before = load.rate(seconds)
    for _ in range(pairs):
        with with_agent():
            watched = load.rate(seconds)
        time.sleep(0.2)  # the kernel frees the probes
        after, middle, last = (load.rate(seconds / 2) for _ in range(3))
        losses.append(1 - 2 * watched / (before + after))
        controls.append(1 - 2 * middle / (after + last))
        rates.append(middle)
        before = last
    return spread(losses), spread(controls), statistics.median(rates)


def row(what, target, result):
    (loss, error), (control, control_error), rate = result
    measured = f"{100 * loss:.1f} ± {100 * error:.1f}%"
    beside = f"no agent: {100 * control:.1f} ± {100 * control_error:.1f}%; {rate:,.0f} a second"
    return what, f"{target:.0%}" if target else "", measured, beside, not target or loss <= target


def loops(own, folder, pairs):
    """At an interval of 100 ms, so that a spell of one second holds a whole round of sampling."""
    cases = [
        ("watched", "fault", 0.05),
        ("watched", "cow", 0.05),
        ("other", "fault", 0.02),
        ("other", "syscall", 0.02),
        ("watched", "fault", None),
        ("watched", "cow", None),
    ]
    for name, kind, target in cases:

        @contextlib.contextmanager
        def with_agent(target=target, kind=kind):
            flags = [] if target else ["--fault-budget", "4000000"]
            with Agent(folder, *flags, match="^watched") as agent:
                settled = time.monotonic() + (2 if target and kind != "syscall" else 0)
                eventually(lambda: agent.metric("cow_sampled") or time.monotonic() > settled, "2 s")
                assert agent.metric("watched_processes") > 0
                yield

        with own.child() as cgroup:
            bystander = cgroup.wrap([LOOPS, "watched", "crowd", 1, 1])
            with subprocess.Popen(bystander, stdout=subprocess.DEVNULL) as idle:
                result = compare(Load(cgroup, LOOPS, name, kind), pairs, 1, with_agent)
                idle.kill()
        who = "watched" if name == "watched" else "unwatched"
        yield row(f"{kind} loop, {who}" + ("" if target else ", counted exactly"), target, result)


def loader(own, folder, pairs):
    @contextlib.contextmanager
    def with_agent():
        with Agent(folder, interval=None, match=None) as agent:
            assert agent.metric("watched_processes") >= 3
            yield
            assert not agent.metric("cow_sampled")

    with own.child() as cgroup:
        load = Load(cgroup, TORCH_PYTHONS["debian"], Path(__file__).with_name("loader_job.py"))
        yield row("DataLoader throughput", 0.01, compare(load, 2 * pairs, 1, with_agent))
