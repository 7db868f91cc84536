"""Each kind of remedy: a job is killed, what oomcast printed is applied, and the job survives.

The jobs are in remedy_jobs.py, and run side by side as an unprivileged user. The named groups of a
remedy's pattern are passed to the job, so that it changes the variable that oomcast named, or runs
the code that oomcast gave. The remedies for pyplot and for fragmentation are applied by
scripts/evaluate-leaks.sh --remedies.
"""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import AS_NOBODY, MIB, OOMCAST, TIMEOUT, open_folder, unwrapped

pytestmark = pytest.mark.host_only

JOBS = Path(__file__).with_name("remedy_jobs.py")
NAME = r"(?P<name>[\w.]+)"
ASK_FOR = r"ask for (?P<limit>[\d.]+) (?P<unit>MiB|GiB)"
BOUND = rf"Bound {NAME}: clear it, or remove old entries, once they have been used"
PLAIN, TORCH = 220 * MIB, 480 * MIB


@dataclass
class Remedy:
    job: str
    pattern: str
    change: dict = field(default_factory=dict)  # what the words ask for, beside the named groups
    limit: int = PLAIN


REMEDIES = {
    "bound_a_list": Remedy("growing_list", BOUND),
    "bound_a_dict": Remedy("growing_dict", BOUND),
    "close_held_files": Remedy("open_files", rf"Close each file in {NAME} once"),
    "clear_a_library": Remedy("library_buffer", rf"A library keeps these objects in {NAME}\. If"),
    "bound_a_queue": Remedy("slow_consumer", rf"{NAME} is filled faster .* Queue\(maxsize=N\)"),
    "hold_back_a_pool": Remedy(
        "pool_results",
        r"pool_results\.<IMapIterator> .* one slice of the input at a time",
        {"slice": 8},
    ),
    "hold_back_a_producer": Remedy("backlog", rf"Bound {NAME}: .* make what adds them wait"),
    "write_results_out": Remedy("results", rf"Bound {NAME}: .* write them to a file as they come"),
    "wait_for_futures": Remedy("executor", "wait for earlier futures", {"wait": True}),
    "bound_lru_cache": Remedy("cached_function", rf"The cache of {NAME} keeps .* a small maxsize"),
    "replace_cycle": Remedy("cycled", r"replace it with `(?P<code>[^`]+)`"),
    "trim_an_array": Remedy(
        "concatenated", rf"{NAME} gets ever larger: write it to a file in pieces"
    ),
    "collect": Remedy("rare_collections", r"call (?P<code>gc\.collect\(\)) every few steps"),
    "enable_gc": Remedy("disabled_collector", r"(?P<code>gc\.enable\(\))"),
    "shrink_a_deque": Remedy("bounded_deque", rf"{NAME} has a fixed size and is filling"),
    "shrink_a_buffer": Remedy("ring_buffer", "[Mm]ake (the buffer|it) smaller", {"smaller": True}),
    "ask_for_a_buffer": Remedy("ring_buffer", ASK_FOR),
    "split_an_allocation": Remedy("one_allocation", "one large allocation", {"pieces": 16}),
    "pread": Remedy("sparse_mapping", "read with pread", {"pread": True}),
    "join_threads": Remedy("threads", "join", {"join": True}),
    "delete_files": Remedy("tmpfs_files", "[Dd]elete", {"delete": True}),
    "store_numbers": Remedy(
        "tensors_with_graphs", rf"tensors in {NAME} keep .* store (?P<code>\S+)", limit=TORCH
    ),
    "add_numbers": Remedy(
        "running_total", rf"{NAME} keeps the graph .* add (?P<code>\S+) to", limit=TORCH
    ),
    "remove_hooks": Remedy("hooks", r"call (?P<method>\w+)\(\) on the handle", limit=TORCH),
    "pack_the_dataset": Remedy("copied_dataset", "one serialized buffer", {"buffer": True}, TORCH),
    "fewer_workers": Remedy("copied_dataset", r"(?P<workers>\d+) workers? fits?", limit=TORCH),
    "ask_for_the_copies": Remedy("copied_dataset", ASK_FOR, limit=TORCH),
    "reuse_the_loader": Remedy("new_loaders", "once and reuse it", {"reuse": True}, TORCH),
    "bound_batches": Remedy("kept_batches", BOUND, limit=TORCH),
    "bound_in_a_helper": Remedy("helper", BOUND, limit=TORCH),
}


@dataclass
class Outcome:
    killed: bool
    status: int
    output: str

    @property
    def remedy(self):
        """The line of the summary at the end."""
        found = re.search(r"^  Remedy +(.*)", self.output, re.MULTILINE)
        return found[1] if found else ""


def unreclaimable(cgroup):
    words = cgroup.read("memory.stat").split()
    stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    return cgroup.usage() - stat["file" if cgroup.v2 else "cache"] + stat["shmem"]


def run(parent, command, limit, awaited=()):
    """Near its limit, the job is slowed until the output has all `awaited` patterns."""
    with (
        open_folder() as folder,
        open_folder(parent="/dev/shm") as shm,
        parent.child(limit) as cgroup,
    ):
        env = {"PATH": "/usr/bin:/bin", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        env |= {"SHM_FOLDER": str(shm)}
        log, slow = folder / "log", folder / "slow"
        with open(log, "w") as output:
            job = subprocess.Popen(
                cgroup.wrap([*AS_NOBODY, *command]), cwd=folder, env=env, stderr=output
            )
        deadline = time.monotonic() + 2 * TIMEOUT
        while job.poll() is None:
            assert time.monotonic() < deadline, log.read_text()
            told = all(re.search(pattern, unwrapped(log.read_text())) for pattern in awaited)
            if told or unreclaimable(cgroup) < 0.9 * limit:
                slow.unlink(missing_ok=True)
            else:
                slow.touch()
            time.sleep(0.2)
        return Outcome(cgroup.oom_kills() > 0, job.returncode, unwrapped(log.read_text()))


def apply(parent, command, remedy, printed):
    groups = printed.groupdict()
    limit = remedy.limit
    if "limit" in groups:
        limit = round(float(groups["limit"]) * (MIB if groups["unit"] == "MiB" else 1024 * MIB))
    return run(parent, [*command, json.dumps(remedy.change | groups)], limit)


@pytest.fixture(scope="module")
def outcomes(own_cgroup, request):
    """For each selected remedy: the outcome before it, and after it if it was printed."""
    tests = [item for item in request.session.items if item.module is request.module]
    selected = {test.callspec.params["name"] for test in tests}

    def kill_and_repair(job):
        remedies = {name: REMEDIES[name] for name in selected if REMEDIES[name].job == job}
        (limit,) = {remedy.limit for remedy in remedies.values()}
        command = ["/usr/bin/python3", home / JOBS.name, job]
        watched = [home / "oomcast", "run", "--interval", "200ms", "--", *command]
        before = run(own_cgroup, watched, limit, awaited=[r.pattern for r in remedies.values()])
        for name, remedy in remedies.items():
            printed = re.search(remedy.pattern, before.remedy)
            results[name] = before, printed and apply(own_cgroup, command, remedy, printed)

    results, jobs = {}, {REMEDIES[name].job for name in selected}
    # On cgroup v2 the first child turns on the memory controller, which must outlast all jobs.
    with (
        open_folder(OOMCAST, JOBS) as home,
        own_cgroup.child(),
        ThreadPoolExecutor(len(jobs)) as pool,
    ):
        list(pool.map(kill_and_repair, jobs))
    return results


def is_slow(remedy):
    return remedy.limit == TORCH or remedy.job in (
        "library_buffer",
        "one_allocation",
        "sparse_mapping",
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] if is_slow(r) else []) for n, r in REMEDIES.items()],
)
def test_the_printed_remedy_saves_the_job(outcomes, name):
    before, after = outcomes[name]
    assert before.killed, before.output
    assert re.search(REMEDIES[name].pattern, before.remedy), before.output
    assert not re.search("maxlen|only (the|its) latest", before.remedy)
    assert not after.killed and after.status == 0, before.remedy + "\n" + after.output
