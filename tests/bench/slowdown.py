"""How much the agent slows a job: spells with it and without it, in turn, on one running job."""

import contextlib
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD, OOMCAST, TORCH_PYTHONS, Agent, eventually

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


def until_sampled(agent):
    """Gives the fault budget the time to run out. It may not, and that is measured too."""
    enough = time.monotonic() + 6
    eventually(lambda: agent.metric("cow_sampled") or time.monotonic() > enough, "the budget")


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
        floods = target and kind != "syscall"

        @contextlib.contextmanager
        def with_agent(target=target, floods=floods):
            flags = [] if target else ["--fault-budget", "4000000"]
            with Agent(folder, *flags, match="^watched") as agent:
                if floods:
                    until_sampled(agent)
                assert agent.metric("watched_processes") > 0
                yield

        with own.child() as cgroup:
            bystander = cgroup.wrap([LOOPS, "watched", "crowd", 1, 1])
            with subprocess.Popen(bystander, stdout=subprocess.DEVNULL) as idle:
                load = Load(cgroup, LOOPS, name, kind)
                result = compare(load, pairs, 1 if floods else 0.3, with_agent)
                idle.kill()
        who = "watched" if name == "watched" else "unwatched"
        yield row(f"{kind} loop, {who}" + ("" if target else ", counted exactly"), target, result)


def start_loader(cgroup, kind="images"):
    return Load(cgroup, TORCH_PYTHONS["debian"], Path(__file__).with_name("loader_job.py"), kind)


@contextlib.contextmanager
def counting(folder):
    """The agent at its defaults."""
    with Agent(folder, interval=None, match=None) as agent:
        assert agent.metric("watched_processes") >= 3
        yield
        assert not agent.metric("cow_sampled")


def loader(own, folder, pairs):
    @contextlib.contextmanager
    def sampling():
        with Agent(folder, "--fault-budget", "10000", match=None) as agent:
            until_sampled(agent)
            yield

    with own.child() as cgroup:
        load = start_loader(cgroup)
        yield row("DataLoader, images", 0.01, compare(load, 3 * pairs, 1, lambda: counting(folder)))
        yield row(
            "DataLoader, images, `--fault-budget 10000`",
            None,
            compare(load, 2 * pairs, 1, sampling),
        )


def text_loader(own, folder, pairs):
    with own.child() as cgroup:
        result = compare(start_loader(cgroup, "text"), 3 * pairs, 1, lambda: counting(folder))
    yield row("DataLoader, text", 0.01, result)


def stacks(own, _folder, pairs):
    with own.child() as cgroup:
        load = start_loader(cgroup)

        @contextlib.contextmanager
        def capturing():
            command = [OOMCAST, "blame", str(load.process.pid), "--duration=1h"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(command, **pipes) as blame:
                assert "Sampling 3 processes" in blame.stderr.readline()
                yield
                blame.send_signal(signal.SIGINT)
                assert blame.wait() == 0

        yield row(
            "DataLoader, images, while `blame` captures",
            0.03,
            compare(load, 3 * pairs, 1, capturing),
        )
