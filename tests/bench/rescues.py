"""What the rescues cost: jobs of ten minutes that need one, and the loader in a healthy job."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from slowdown import percent, spread

from harness import MIB, OOMCAST, ROOT

sys.path.append(str(ROOT / "tests" / "live" / "frameworks"))
from trainers import ENVIRONMENT, ON_LOOPBACK, PYTHON, TWO_RANKS

JOBS = ROOT / "tests" / "live" / "frameworks" / "leaking_jobs.py"
STEPS = 6000
# The command and the limit in MiB. A step takes 0.1 s.
WORKER_JOBS = {
    "Two ranks whose workers copy a list of dicts": (TWO_RANKS, "copied_rows", 128, 1000),
    "Persistent workers with a cache": ([PYTHON], "cached_samples", 400, 700),
    "Workers that inherit `gc.disable()`": ([PYTHON], "uncollected_cycles", 400, 700),
}
RESTART_JOBS = {
    "A Lightning module on two ranks": (TWO_RANKS, "lightning_module", 300, 1300),
    "A callback of the Trainer": ([PYTHON], "trainer_callback", 300, 1000),
}


class Started:
    def __init__(self, cleanup, own, folder, limit_mib, command, **variables):
        folder.mkdir()
        self.folder = folder
        cgroup = cleanup.enter_context(own.child(limit_mib * MIB))
        run = [OOMCAST, "run", "--restart=20", "--summary=summary.json", "--"]
        self.process = subprocess.Popen(
            cgroup.wrap([*ON_LOOPBACK, *run, *command]),
            cwd=folder,
            env=ENVIRONMENT | variables,
            stdout=cleanup.enter_context((folder / "output").open("w")),
            stderr=subprocess.STDOUT,
        )

    def wait(self):
        self.process.wait()
        self.run = json.loads((self.folder / "summary.json").read_text())["run"]
        self.output = (self.folder / "output").read_text()
        self.seen = [file.read_text() for file in sorted(self.folder.glob("seen-*"))]
        self.seen += re.findall(r"^(?:step|weights) .*", self.output, re.M)
        timed = re.search(r"trained for (\S+) s", self.output)
        self.seconds = float(timed[1]) if timed else self.run["seconds"]


def compare_three_ways(own, folder, commands, kind):
    """Each job runs rescued and with ample memory, side by side, and before that with no rescue."""
    with contextlib.ExitStack() as cleanup:

        def start(way, limit=None, **variables):
            return [
                Started(cleanup, own, folder / f"{way}-{i}", limit or mib, command, **variables)
                for i, (command, mib) in enumerate(commands.values())
            ]

        alone = start("alone", PLAIN="1")
        for job in alone:
            job.wait()
        pairs = zip(start("rescued"), start("ample", 4000, PLAIN="1"), strict=True)
        for what, killed, (rescued, ample) in zip(commands, alone, pairs, strict=True):
            rescued.wait()
            ample.wait()
            slower = rescued.seconds / ample.seconds - 1
            same = rescued.seen == ample.seen and rescued.run["exit_status"] == 0
            total = rescued.run["rescue_totals"][kind]
            yield (
                what,
                "the same batches, 2% slower" if kind == "workers" else "the same weights",
                f"{'the same' if same else 'different'}, {slower:.1%} slower",
                f"{total['count']} times in {rescued.seconds:.0f} s, for "
                f"{total['cost_seconds']:.1f} s; {killed.run['verdict']} after "
                f"{killed.run['seconds']:.0f} s without",
                same and killed.run["verdict"] == "killed" and (kind != "workers" or slower < 0.02),
            )


def commands_of(jobs):
    return {
        what: ([*launcher, JOBS, job, str(STEPS), "0.1", str(kib)], mib)
        for what, (launcher, job, kib, mib) in jobs.items()
    }


def new_workers(own, folder, _pairs):
    return compare_three_ways(own, folder, commands_of(WORKER_JOBS), "workers")


def restarts(own, folder, _pairs):
    """With PLAIN set, the loop imports an `oomcast` that never asks for a save."""
    (folder / "oomcast.py").write_text("def should_save():\n    return False\n")
    loop = [
        ROOT / "examples" / "restarting_job.py",
        "c.pt",
        f"--steps={2 * STEPS}",
        "--leak-kib=64",
    ]
    shell = ["sh", "-c", f'[ -z "$PLAIN" ] || PYTHONPATH={folder}; exec "$@"', "sh"]
    commands = commands_of(RESTART_JOBS)
    commands["A plain loop on two ranks"] = ([*shell, *TWO_RANKS, *loop], 1000)
    return compare_three_ways(own, folder, commands, "restart")


def idle_loader(own, _folder, pairs):
    with own.child(2000 * MIB) as cgroup:
        job = [PYTHON, Path(__file__).with_name("two_loaders.py"), str(30 * pairs)]
        command = cgroup.wrap([OOMCAST, "run", "--quiet", "--", *job])
        lines = subprocess.check_output(command, env=ENVIRONMENT, text=True).splitlines()
    ours, theirs, others = zip(*(map(float, line.split()) for line in lines), strict=True)
    loss, error = spread([a / b - 1 for a, b in zip(ours, theirs, strict=True)])
    control = spread([a / b - 1 for a, b in zip(others, theirs, strict=True)])
    beside = (
        f"PyTorch's twice: {percent(*control)}; {50 * len(lines) / sum(ours):,.0f} batches a second"
    )
    yield (
        "`oomcast.data.DataLoader`, healthy job",
        "0.5%",
        percent(loss, error),
        beside,
        loss < 0.005,
    )
