"""Prints scores as Markdown tables, and holds them against the targets."""

from collections import defaultdict
from statistics import mean, median

from scenarios import SCENARIOS


def percent(value):
    return f"{100 * value:.1f}%"


def by_scenario(scores, attribute):
    """Scenario -> the runs that have this figure."""
    groups = defaultdict(list)
    for score in scores:
        if getattr(score, attribute) is not None:
            groups[score.scenario].append(score)
    return groups


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def figures(scores, attribute, average):
    for name, runs in by_scenario(scores, attribute).items():
        ours = [getattr(run, attribute) for run in runs]
        yield [
            name,
            percent(average(ours)),
            ", ".join(f"{100 * value:.0f}" for value in ours),
            percent(average(getattr(run, f"baseline_{attribute}") for run in runs)),
            f"{sum(run.cause_right for run in runs)}/{len(runs)}",
        ]


def print_scores(scores):
    rest = ["each run", "line", "cause right"]
    print_table(["killed job", "error", *rest], figures(scores, "error", median))
    print_table(["surviving job", "false alarms", *rest], figures(scores, "false_alarms", mean))
    for score in scores:
        if not score.cause:
            print(f"Not scored: {score.scenario}, seed {score.seed}: {score.outcome}.\n")


def targets(scores):
    """(what, target, measured, met) for each target that these runs bear on."""
    killed = by_scenario(scores, "error")
    errors = {name: median(run.error for run in runs) for name, runs in killed.items()}
    if errors:
        worst = max(errors, key=errors.get)
        yield (
            "error, worst scenario",
            "10%",
            f"{percent(errors[worst])} ({worst})",
            errors[worst] <= 0.1,
        )
        overall = median(run.error for runs in killed.values() for run in runs)
        yield "error, median of all runs", "5%", percent(overall), overall <= 0.05
    behind = {
        name: errors[name] - median(run.baseline_error for run in runs)
        for name, runs in killed.items()
        if SCENARIOS[name](runs[0].seed).straight
    }
    if behind:
        worst = max(behind, key=behind.get)
        measured = f"{100 * behind[worst]:.1f} ({worst})"
        yield "points behind the line, worst straight leak", "2", measured, behind[worst] <= 0.02
    if covered := [inside for score in scores for inside in score.covered]:
        share = mean(covered)
        yield "kill between earliest and latest", "80 to 95%", percent(share), 0.8 <= share <= 0.95

    alarms = defaultdict(dict)
    for name, runs in by_scenario(scores, "false_alarms").items():
        allowed = SCENARIOS[name](runs[0].seed).false_alarm_target
        alarms[allowed][name] = mean(run.false_alarms for run in runs)
    for allowed, shares in sorted(alarms.items()):
        worst = max(shares, key=shares.get)
        measured = f"{percent(shares[worst])} ({worst})"
        yield "false alarms, worst scenario", f"{allowed:.0%}", measured, shares[worst] <= allowed

    causes = [score.cause_right for score in scores if score.cause]
    victims = [score.victim_right for score in scores if score.victim_right is not None]
    for what, right in (("cause right", causes), ("victim right", victims)):
        if right:
            yield what, "90%", f"{sum(right)} of {len(right)}", mean(right) >= 0.9
    failed = sum(score.outcome in ("failed", "hung") for score in scores)
    yield "jobs that broke, or hung unreported", "0", str(failed), failed == 0


def print_targets(scores, reruns, replay_speed):
    """Returns whether all were met."""
    rows = list(targets(scores))
    if reruns:
        lived = sum(rerun["outcome"] == "survived" for rerun in reruns)
        measured = f"{lived} of {len(reruns)}"
        rows.append(("reruns on its advice that survive", "all", measured, lived == len(reruns)))
    rows.append(("replay speed", "1000x", f"{replay_speed:.0f}x", replay_speed >= 1000))
    header = ["", "target", "measured", "met"]
    print_table(header, [[*row[:3], "yes" if row[3] else "**no**"] for row in rows])
    return all(row[3] for row in rows)
