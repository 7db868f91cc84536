"""How much the agent slows a job: spells with it and without it, in turn, on one running job."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness import BUILD, EXACT_COW, OOMCAST, TORCH_PYTHONS, Agent

LOOPS = BUILD / "tests" / "loops"


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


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


def percent(figure, error, digits=1):
    return f"{100 * figure:.{digits}f} ± {100 * error:.{digits}f}%"


def row(what, target, result):
    (loss, error), control, rate = result
    beside = f"no agent: {percent(*control)}; {rate:,.0f} a second"
    goal = f"{target:.0%}" if target else ""
    return what, goal, percent(loss, error), beside, not target or loss <= target


def hook_seconds(agent):
    """The agent's estimate, which is the count of its hooks' runs times a constant."""
    return agent.metric("probe_cpu_seconds_total"), time.monotonic()


def with_all_hooks(load, pairs, seconds):
    """As compare, in many short spells. The control compares the spells without."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([BUILD / "tests" / "toggle_hooks"], **pipes) as hooks:

        def rate(state):
            hooks.stdin.write(state + "\n")
            assert hooks.stdout.readline() == state + "\n"
            return load.rate(seconds)

        rates = [rate("on" if spell % 2 else "off") for spell in range(2 * pairs + 1)]
    without = rates[::2]
    losses = [1 - 2 * on / sum(without[i : i + 2]) for i, on in enumerate(rates[1::2])]
    controls = [1 - 2 * without[i] / (without[i - 1] + without[i + 1]) for i in range(1, pairs)]
    return spread(losses), spread(controls), statistics.median(without)


def exact_cost(load, folder, pairs, seconds, match):
    """The slowdown with the hooks always attached, and their estimated cost in each second."""
    with Agent(folder, EXACT_COW, interval="100ms", match=match) as agent:
        before, began = hook_seconds(agent)
        time.sleep(3)
        after, ended = hook_seconds(agent)
        assert not agent.metric("cow_sampled")
    return with_all_hooks(load, pairs, seconds), (after - before) / (ended - began)


def default_cost(folder, match, seconds):
    """The same estimate at the defaults: in the worst 10 s, and after them. Then the agent's CPU.

    The first 10 s are the worst, since the agent starts with all the credit that it can have."""
    with Agent(folder, interval=None, match=match) as agent:
        time.sleep(10)
        assert agent.metric("watched_processes") > 0
        first, began = hook_seconds(agent)
        cpu = cpu_seconds(agent.process.pid)
        time.sleep(seconds)
        cpu = cpu_seconds(agent.process.pid) - cpu
        later, ended = hook_seconds(agent)
    return first / 10, (later - first) / (ended - began), cpu / (ended - began)


def scaled_row(what, target, exact, share, agent_cpu):
    """A direct comparison is too noisy for a loss under 1%. So the loss with the hooks always
    attached is scaled by how much less they run, and the agent's share of the CPUs is added."""
    (loss, error), _, _ = exact
    own = agent_cpu / os.cpu_count()
    figure = loss * share + own
    beside = f"{share:.1%} as many runs of the hooks; the agent itself {own:.2%}"
    met = figure + error * share <= target
    return what, f"{target:.1%}", percent(figure, error * share, 2), beside, met


def first_seconds(own, folder, pairs):
    """A direct comparison. Each spell begins with the start of a new agent."""
    with own.child() as cgroup:
        load = Load(cgroup, LOOPS, "watched", "fault")
        before, ratios = load.rate(3), []
        for _ in range(max(pairs // 2, 2)):
            events, began = load.count()
            with Agent(folder, interval=None, match="^watched") as agent:
                time.sleep(began + 10 - time.monotonic())
                more, ended = load.count()
                assert agent.metric("watched_processes") > 0
            time.sleep(0.2)  # the kernel frees the probes
            after = load.rate(3)
            ratios.append((before + after) / 2 / ((more - events) / (ended - began)))
            before = after
    ratio, error = spread(ratios)
    what = "fault loop: time in the agent's first 10 s, against none"
    beside = f"{len(ratios)} starts, from {min(ratios):.3f} to {max(ratios):.3f}"
    yield what, "1.01", f"{ratio:.3f} ± {error:.3f}", beside, ratio <= 1.01


def loops(own, folder, pairs):
    for kind in ("fault", "cow", "mmap"):
        with own.child() as cgroup:
            load = Load(cgroup, LOOPS, "watched", kind)
            exact, always = exact_cost(load, folder, 7 * pairs, 0.06, "^watched")
            worst, _, cpu = default_cost(folder, "^watched", 3)
        yield row(f"{kind} loop, hooks always attached", None, exact)
        yield scaled_row(f"{kind} loop, worst 10 s", 0.01, exact, worst / always, cpu)
    with own.child() as cgroup:
        load = Load(cgroup, LOOPS, "other", "syscall")
        yield row("syscall loop", 0.01, with_all_hooks(load, 5 * pairs, 0.04))


def start_loader(cgroup, kind="images"):
    return Load(cgroup, TORCH_PYTHONS["debian"], Path(__file__).with_name("loader_job.py"), kind)


def loader(own, folder, pairs):
    with own.child() as cgroup:
        load = start_loader(cgroup)
        exact, always = exact_cost(load, folder, 12 * pairs, 0.15, None)
        yield row("Image DataLoader, hooks always attached", None, exact)
        worst, usual, cpu = default_cost(folder, None, 20)
        yield scaled_row("Image DataLoader", 0.005, exact, usual / always, cpu)
        yield scaled_row("Image DataLoader, worst 10 s", 0.01, exact, worst / always, cpu)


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
