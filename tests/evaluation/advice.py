"""Follows the advice: reruns a killed job with the workers, or the limit, that it names."""

from runner import run_job
from scenarios import SCENARIOS
from score import samples_of

HURRY = 4  # the rerun reads this many times faster, so that its copies really do level off


def check_advice(run, statuses, python, parent, folder):
    """Takes the advice that stood at two thirds of the run, while there was time to act on it."""
    plan = SCENARIOS[run["scenario"]](run["seed"])
    samples = [domain for _, domain in samples_of(statuses, run, plan)]
    domain = samples[len(samples) * 2 // 3]
    if run["outcome"] != "killed" or not domain:
        return []
    diagnosis = domain["diagnosis"]
    reruns = []
    for advice in ("workers_that_fit", "limit_needed_bytes"):
        if diagnosis[advice] is None:
            continue
        plan = SCENARIOS[run["scenario"]](run["seed"])
        plan.parameters["batch"] *= HURRY
        plan.parameters["seconds"] = run["ended"] - run["began"]
        limit = run["limit_bytes"]
        if advice == "workers_that_fit":
            plan.parameters["workers"] = diagnosis[advice]
        else:
            limit = diagnosis[advice]
        log = folder / f"{run['scenario']}-{advice}.log"
        outcome = run_job(plan, python, parent, log, limit)["outcome"]
        reruns.append({"advice": advice, "value": diagnosis[advice], "outcome": outcome})
    return reruns
