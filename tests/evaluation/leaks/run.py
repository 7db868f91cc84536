"""Score oomcast's causes and holders on leaking and healthy jobs. Needs root.

Each job runs under `oomcast run` as an unprivileged user. The exit status is 1 if a target of
docs/evaluation.md is missed.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cgroups import Cgroup
from harness import AS_NOBODY, MIB, OOMCAST, TOOLS
from leaks.score import REMEDIES_THAT_WORK, Score, all_jobs, met, remedy_failure, totals
from leaks.watch import watch

ROOMY_MIB = 4000


def python_for(job):
    """TensorFlow holds back the versions of the libraries that are installed beside it."""
    is_native = job.library or re.search("import (tensorflow|datasets)", job.script.read_text())
    return TOOLS / ("natives" if is_native else "leaks") / "bin" / "python"


def parse_arguments(names):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(names)}")
    parser.add_argument("--oomcast", type=Path, default=OOMCAST)
    parser.add_argument("--python", type=Path, help="one that has the libraries of all the jobs")
    parser.add_argument("--parallel", type=int, default=4, help="jobs at once (default: 4)")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="for each job's output, summary and recording"
    )
    parser.add_argument(
        "--remedies", action="store_true", help="also apply each printed remedy, and run again"
    )
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if args.parallel < 1:
        parser.error("--parallel must be 1 or more")
    args.python = args.python and args.python.absolute()
    if args.python and subprocess.run([*AS_NOBODY, args.python, "-c", ""]).returncode:
        parser.error(f"the user nobody cannot run {args.python}; choose another with --python")
    return args


def row(score):
    def marked(value, right):
        return f"{value or '-'}{'' if right else ' (WRONG)'}"

    ending = "killed" if score.run.killed else "ended" if score.survived else "failed"
    cells = [
        score.job.name,
        marked(f"{ending} after {score.run.seconds:.0f} s", score.ended_as_planned),
        marked(score.cause, score.cause_is_right),
        marked(score.holder, score.holder_is_right),
        marked(
            f"{score.watcher_cores:.1%}, {score.run.watcher_peak_bytes / MIB:.0f} MiB",
            score.cost_is_within_bounds,
        ),
    ]
    return f"| {' | '.join(cells)} |"


def main(jobs):
    args = parse_arguments([job.name for job in jobs])
    jobs = [job for job in jobs if job.name in args.names or not args.names]
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)

    def run(job, variant="", environment=()):
        keep = args.keep and args.keep / f"{job.name}-{variant}".rstrip("-")
        python = args.python or python_for(job)
        command = args.oomcast, python, job.script, [*job.arguments, variant]
        limit = ROOMY_MIB if variant == "roomy" else job.limit
        return Score(job, watch(parent, *command, limit, environment, keep))

    def diagnose(job):
        score = run(job)
        print(row(score), flush=True)
        return score

    def remedy_works(score):
        job = score.job
        failure = remedy_failure(
            score, lambda settings: run(job, "fixed", settings), lambda: run(job, "roomy")
        )
        print(f"{job.name}: {f'FAILS: {failure}' if failure else 'its remedy works'}", flush=True)
        return not failure

    print("| job | ending | cause | first holder | watcher's CPU and peak |\n|---|---|---|---|---|")
    # On cgroup v2 the first child turns on the memory controller, which must outlast all jobs.
    parent = Cgroup.own()
    with parent.child(), ThreadPoolExecutor(args.parallel) as pool:
        scores = list(pool.map(diagnose, jobs))
        print()
        results = totals(scores)
        if args.remedies:
            worked = list(pool.map(remedy_works, [score for score in scores if score.job.remedy]))
            results.append(("remedies that work", sum(worked), len(worked), REMEDIES_THAT_WORK))
    for total in results:
        print("{}: {} of {}".format(*total) + ("" if met(total) else " (MISSED)"))
    return int(not all(map(met, results)))


if __name__ == "__main__":
    sys.exit(main(all_jobs()))
