"""What each job expects of oomcast, and whether a run gave it."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

JOBS = Path(__file__).with_name("jobs")
HOLDERS_FIRST = 0.9
LIBRARIES_FIRST = 0.8
REMEDIES_THAT_WORK = 0.9
WATCHER_CORES = 0.02  # 1% for the census and 1% for reading procfs
WATCHER_BYTES = 64 << 20


@dataclass(frozen=True)
class Job:
    name: str
    script: Path
    limit: int  # MiB
    healthy: bool = False
    cause: str | None = None
    holder: str | None = None  # a pattern for the first holder's name; None if nothing holds
    library: str | None = None  # or a pattern for the first holder's library
    remedy: str | None = None  # the words of the remedy that the job's `fixed` follows
    arguments: tuple[str, ...] = ()


def read_job(script):
    """From the script's EXPECTED, without running it."""
    for node in ast.parse(script.read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "EXPECTED":
            return Job(script.stem, script, **ast.literal_eval(node.value))
    raise ValueError(f"{script} has no EXPECTED")


def all_jobs():
    return [read_job(script) for script in sorted(JOBS.glob("*.py"))]


class Score:
    def __init__(self, job, run):
        self.job, self.run = job, run
        diagnosis = run.summary["run"]["diagnosis"] or {}
        self.cause, self.remedy = diagnosis.get("cause"), diagnosis.get("remedy", "")
        self.holders = run.summary.get("holders", [])
        self.holder = self.holders[0]["name"] if self.holders else None
        self.watcher_cores = run.watcher_cpu_seconds / run.seconds
        self.survived = not run.killed and run.status == 0

    @property
    def ended_as_planned(self):
        return self.survived if self.job.healthy else self.run.killed

    @property
    def cause_is_right(self):
        if self.job.healthy:
            return self.run.summary["run"]["verdict"] == "healthy"
        return self.cause == self.job.cause

    def is_true_library(self, holder):
        """The user's own container of the library's objects counts, but no part of the library."""
        is_own = self.job.holder and re.search(self.job.holder, holder["name"])
        is_shown = is_own or holder["sure"] is not None
        return bool(is_shown and re.search(self.job.library, holder["library"] or ""))

    @property
    def names_no_wrong_library(self):
        named = [holder for holder in self.holders if holder["sure"] is not None]
        return not self.job.library or all(map(self.is_true_library, named))

    @property
    def holder_is_right(self):
        if self.job.library:
            return bool(self.holders) and self.is_true_library(self.holders[0])
        if self.job.holder is None or self.holder is None:
            return self.job.holder == self.holder
        return bool(
            re.search(self.job.holder, f"{self.holders[0]['module'] or ''} {self.holder}".strip())
        )

    @property
    def cost_is_within_bounds(self):
        measured = self.run.watcher_peak_bytes
        return self.watcher_cores <= WATCHER_CORES and 0 < measured <= WATCHER_BYTES


def remedy_failure(diagnosed, run_fixed, run_roomy):
    """Why doing what was printed does not save the job with its results; None if it does.

    `run_fixed` takes the printed settings of the environment, and `run_roomy` runs the job
    unchanged with ample memory. Both return a Score.
    """
    if not (printed := re.search(diagnosed.job.remedy, diagnosed.remedy)):
        return f"the remedy lacks /{diagnosed.job.remedy}/: {diagnosed.remedy}"
    fixed = run_fixed(re.findall(r"(\w+)=(\w+)", printed.groupdict().get("environment", "")))
    if not fixed.survived:
        return "it does not finish with the remedy"
    expected = run_roomy().run.results
    if not expected or fixed.run.results != expected:
        return f"its results are {fixed.run.results} with the remedy, and {expected} without"
    return None


def totals(scores):
    """(what is counted, how many were right, of how many, the share that must be)."""

    def count(what, check, among, share=1.0):
        return what, sum(getattr(score, check) for score in among), len(among), share

    leaking = [score for score in scores if not score.job.healthy]
    healthy = [score for score in scores if score.job.healthy]
    held = [score for score in leaking if score.job.holder and not score.job.library]
    native = [score for score in leaking if score.job.library]
    unheld = [score for score in leaking if not score.job.holder and not score.job.library]
    return [
        count("jobs that ended as planned", "ended_as_planned", scores),
        count("causes right", "cause_is_right", leaking),
        count("true holder first", "holder_is_right", held, HOLDERS_FIRST),
        count("true library or allocator first", "holder_is_right", native, LIBRARIES_FIRST),
        count("no wrong library", "names_no_wrong_library", native),
        count("no holder where nothing shows one", "holder_is_right", unheld),
        count("healthy jobs called healthy", "cause_is_right", healthy),
        count("healthy jobs with no holder", "holder_is_right", healthy),
        count("watchers within 2% of a core and 64 MiB", "cost_is_within_bounds", scores),
    ]


def met(total):
    _, right, of, share = total
    return right >= share * of
