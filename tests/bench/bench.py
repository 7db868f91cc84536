"""Measures what the agent costs, and holds it against the targets. Run nothing else meanwhile."""

import argparse
import sys
import tempfile
from pathlib import Path

from census_cost import census
from cow_accuracy import large_process, sampled_cow
from own_cost import calm_crowd, scale, soak, workers
from recording_cost import recording
from rescues import idle_loader, new_workers, restarts
from slowdown import first_seconds, loader, loops, stacks

from cgroups import Cgroup

PARTS = {
    part.__name__: part
    for part in (
        loader,
        stacks,
        loops,
        first_seconds,
        sampled_cow,
        large_process,
        workers,
        calm_crowd,
        scale,
        recording,
        census,
        idle_loader,
        soak,
        new_workers,
        restarts,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-3])
    parser.add_argument(
        "--pairs", type=int, default=20, help="spells with the agent, for each loop"
    )
    options = parser.parse_args()
    print("| measure | target | measured | beside it |\n| --- | --- | --- | --- |", flush=True)
    all_met = True
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            rows = PARTS[name](Cgroup.own(), Path(folder), options.pairs)
            for what, target, measured, beside, met in rows:
                shown = measured if met else f"**missed**: {measured}"
                print(f"| {what} | {target} | {shown} | {beside} |", flush=True)
                all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
