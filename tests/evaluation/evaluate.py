"""Runs real PyTorch jobs under real limits and scores oomcast beside a linear baseline."""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from advice import check_advice
from cgroups import Cgroup
from harness import BUILD, TORCH_PYTHONS, Agent, oomcast, replay
from runner import run_job
from scenarios import SCENARIOS
from score import score_recording
from summary import print_scores, print_targets

RECORDINGS = {"ebpf": "samples.oomcast", "procfs": "procfs.oomcast"}
STAGGER_SECONDS = 10  # so that the first jobs do not all import torch at once


def python_for(seed):
    """Seeds take turns among the installed torch releases."""
    pythons = [python for python in TORCH_PYTHONS.values() if python.exists()]
    return pythons[(seed + 1) % len(pythons)]


def record(folder, seed, names, jobs):
    folder.mkdir(parents=True)

    def start(source):
        flags = ["--source", source, "--record", folder / RECORDINGS[source]]
        return Agent(folder / source, *flags, interval=None, match=None)

    with (
        start("ebpf") as agent,
        start("procfs") as polling,
        Cgroup.own().child(name=f"oomcast-evaluation-{seed}") as parent,
        ThreadPoolExecutor(jobs) as pool,
    ):

        def run(position, name):
            time.sleep(STAGGER_SECONDS * position if position < jobs else 0)
            facts = run_job(SCENARIOS[name](seed), python_for(seed), parent, folder / f"{name}.log")
            seconds = facts["ended"] - facts["began"]
            print(f"seed {seed}  {name}: {facts['outcome']} after {seconds:.0f} s", file=sys.stderr)
            return {"scenario": name, "seed": seed, **facts}

        runs = list(pool.map(run, range(len(names)), names))
        agent.fresh()
        polling.stop()
        statuses = replay(folder / "samples.oomcast", "--json")

        def rerun(run):
            run["reruns"] = check_advice(run, statuses, python_for(seed), parent, folder)

        agent.stop()
        list(pool.map(rerun, runs))
    (folder / "runs.json").write_text(json.dumps(runs, indent=1) + "\n")


def replay_speed(recording):
    """As a multiple of the time that it took to record."""
    statuses = replay(recording, "--json")
    began = time.monotonic()
    oomcast("replay", recording).check_returncode()
    took = time.monotonic() - began
    return (statuses[-1]["monotonic_seconds"] - statuses[0]["monotonic_seconds"]) / took


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[106, 107, 108])
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of scenario names")
    parser.add_argument("--jobs", type=int, default=2, help="how many run at once")
    parser.add_argument(
        "--out",
        type=Path,
        default=BUILD / "evaluation",
        help="where recordings go; a seed that is already there is scored again, not rerun",
    )
    options = parser.parse_args()
    names = [name for name in SCENARIOS if name.startswith(tuple(options.only))]
    if not names:
        parser.error(f"--only matches none of {', '.join(SCENARIOS)}")

    scores, reruns, speeds = {source: [] for source in RECORDINGS}, [], []
    for seed in options.seeds:
        folder = options.out / f"seed-{seed}"
        if not (folder / "runs.json").exists():
            if folder.exists():
                parser.error(f"{folder} holds a run that did not finish; remove it")
            record(folder, seed, names, options.jobs)
        runs = json.loads((folder / "runs.json").read_text())
        wanted = [run for run in runs if run["scenario"] in names]
        for source, name in RECORDINGS.items():
            scores[source] += score_recording(
                folder / name, wanted, truth=folder / RECORDINGS["ebpf"]
            )
        reruns += [rerun for run in wanted for rerun in run["reruns"]]
        speeds.append(replay_speed(folder / "samples.oomcast"))
    print_scores(scores)
    return 0 if print_targets(scores, reruns, min(speeds)) else 1


if __name__ == "__main__":
    sys.exit(main())
