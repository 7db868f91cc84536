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


def figures(by_source, attribute, average):
    groups = [by_scenario(scores, attribute) for scores in by_source.values()]
    for name, first in groups[0].items():
        row = [name]
        for runs in (group[name] for group in groups):
            ours = [getattr(run, attribute) for run in runs]
            each = ", ".join(f"{100 * value:.0f}" for value in ours)
            row.append(f"{percent(average(ours))} ({each})" if ours else "not scored")
        yield [*row, percent(average(getattr(run, f"baseline_{attribute}") for run in first))]


def print_scores(by_source):
    rest = [*by_source, "line"]
    print_table(["killed job: error (each run)", *rest], figures(by_source, "error", median))
    alarms = figures(by_source, "false_alarms", mean)
    print_table(["surviving job: false alarms (each run)", *rest], alarms)
    for source, scores in by_source.items():
        for score in scores:
            run = f"{score.scenario}, seed {score.seed}, {source}"
            if not score.cause:
                print(f"Not scored: {run}: {score.outcome}.\n")
            elif not score.cause_right:
                print(f"Wrong cause: {run}: {score.cause}.\n")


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
    named = [score.kill_named for score in scores if score.kill_named is not None]
    shares = {"cause right": causes, "victim right": victims, "kill report names the victim": named}
    for what, right in shares.items():
        if right:
            yield what, "90%", f"{sum(right)} of {len(right)}", mean(right) >= 0.9
    failed = sum(score.outcome in ("failed", "hung") for score in scores)
    yield "jobs that broke, or hung unreported", "0", str(failed), failed == 0


def print_targets(by_source, reruns, replay_speed):
    """Returns whether all were met."""
    rows = defaultdict(list)
    for scores in by_source.values():
        for what, target, measured, met in targets(scores):
            rows[what, target].append((measured, met))
    if reruns:
        lived = sum(rerun["outcome"] == "survived" for rerun in reruns)
        measured = f"{lived} of {len(reruns)}"
        rows["reruns on its advice that survive", "all"].append((measured, lived == len(reruns)))
    rows["replay speed", "1000x"].append((f"{replay_speed:.0f}x", replay_speed >= 1000))

    def cells(results):
        texts = [text if met else f"**missed**: {text}" for text, met in results]
        return texts + [""] * (len(by_source) - len(texts))

    print_table(["", "target", *by_source], [[*row, *cells(found)] for row, found in rows.items()])
    return all(met for results in rows.values() for _, met in results)
