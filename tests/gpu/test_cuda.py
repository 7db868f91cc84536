"""Real jobs on an NVIDIA GPU, each under a limit of its own. CI has no GPU, so it leaves these out.

Run them as root, with a Python that has pytest, PyTorch for CUDA, Lightning and Transformers. They
run side by side, and need 16 cores, 64 GiB of memory and one GPU with 40 GiB.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import MIB, OOMCAST, ROOT, free_port

JOBS = Path(__file__).with_name("cuda_jobs.py")
STEPS = 1500
LIMIT_OF_RANK = 3000 * MIB
LEAKS = {
    "pinned_batches": ("pinned_memory", "batches"),
    "pinned_outputs": ("pinned_memory", "outputs"),
    "host_outputs": ("main_growth", "on_host"),
    "running_total": ("main_growth", "total"),
    "open_profiler": ("main_growth", "profiler"),
}
ON_TWO_RANKS = {
    "lightning_ddp": "Model.kept",
    "lightning_fsdp": "Model.kept",
    "huggingface_ddp": "Plots.kept",
}
WITH_LARGE_WEIGHTS = ["lightning_large", "huggingface_large"]


@dataclass
class Run:
    summary: dict
    seen: list  # what each rank has trained on
    kills: int


def run_job(own_cgroup, folder, job, variant):
    ranks = 2 if job in ON_TWO_RANKS else 1
    command = [sys.executable, JOBS, job, str(STEPS)]
    if ranks > 1:
        command[1:1] = ["-m", "torch.distributed.run", "--nproc_per_node=2"]
        command.insert(4, f"--master_port={free_port()}")
    if variant != "alone":
        watch = [OOMCAST, "run", "--summary=summary.json", "--record=samples"]
        command = [
            *watch,
            *(["--restart=5"] if job in [*ON_TWO_RANKS, *WITH_LARGE_WEIGHTS] else []),
            "--",
            *command,
        ]
    variables = {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    variables |= {"NCCL_SOCKET_IFNAME": "lo"} | ({"FIXED": "1"} if variant == "fixed" else {})
    limit = ranks * LIMIT_OF_RANK * (3 if variant == "alone" else 1)
    with own_cgroup.child(limit) as cgroup, open(folder / "output.txt", "w") as output:
        subprocess.run(
            cgroup.wrap(["timeout", "--kill-after=10", "300", *command]),
            cwd=folder,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
        )
        kills = cgroup.oom_kills()
    summary = folder / "summary.json"
    return Run(
        json.loads(summary.read_text()) if summary.exists() else {},
        [file.read_text() for file in sorted(folder.glob("seen-*.txt"))],
        kills,
    )


@pytest.fixture(scope="module")
def runs(own_cgroup, tmp_path_factory):
    """By job and variant: as it is written, with the remedy, or alone with memory to spare."""
    # This also reads the libraries into the page cache, outside the jobs' limits.
    probe = "import torch, lightning; from transformers import Trainer; torch.ones(1).cuda()"
    if subprocess.run([sys.executable, "-c", probe]).returncode != 0:
        pytest.skip("it needs a GPU, PyTorch for CUDA, Lightning and Transformers")
    keys = [(job, "written") for job in ("healthy", "caching_workers", *WITH_LARGE_WEIGHTS)]
    keys += [(job, variant) for job in LEAKS for variant in ("written", "fixed")]
    keys += [(job, variant) for job in ON_TWO_RANKS for variant in ("written", "alone")]
    folders = {key: tmp_path_factory.mktemp("-".join(key), numbered=False) for key in keys}
    # On cgroup v2 the first child turns on the memory controller, which must outlast all jobs.
    with own_cgroup.child(), ThreadPoolExecutor(len(keys)) as pool:
        done = pool.map(lambda key: run_job(own_cgroup, folders[key], *key), keys)
        return dict(zip(keys, done, strict=True))


def ending_of(run):
    return run.summary["run"]["exit_status"], run.summary["run"]["verdict"], run.kills


def test_memory_on_the_gpu_is_no_growth(runs):
    assert ending_of(runs["healthy", "written"]) == (0, "healthy", 0)


@pytest.mark.parametrize("job", LEAKS)
def test_a_leak_is_warned_of_and_explained(runs, job):
    summary = runs[job, "written"].summary
    cause, holder = LEAKS[job]
    assert summary["run"]["verdict"] == "killed" and summary["kills"][0]["warning_seconds"] > 5
    assert summary["run"]["diagnosis"]["cause"] == cause
    assert holder in summary["holders"][0]["name"]


@pytest.mark.parametrize("job", LEAKS)
def test_the_remedy_saves_the_job(runs, job):
    assert ending_of(runs[job, "fixed"]) == (0, "healthy", 0)


def test_workers_are_replaced_beside_the_thread_that_pins_their_batches(runs):
    run = runs["caching_workers", "written"]
    assert ending_of(run) == (0, "growing", 0)
    assert run.summary["run"]["rescue_totals"]["workers"]["count"] > 0
    assert run.seen == runs["healthy", "written"].seen


@pytest.mark.parametrize("job", WITH_LARGE_WEIGHTS)
def test_a_save_from_the_gpu_fits_in_what_is_left(runs, job):
    run = runs[job, "written"]
    assert ending_of(run) == (0, "growing", 0) and run.seen[0].count("\n") >= STEPS
    assert run.summary["run"]["rescue_totals"]["restart"]["count"] > 0


@pytest.mark.parametrize("job", ON_TWO_RANKS)
def test_ranks_under_nccl_save_stop_and_train_on_as_with_no_limit(runs, job):
    run = runs[job, "written"]
    assert ending_of(run) == (0, "growing", 0)
    assert run.summary["run"]["rescue_totals"]["restart"]["count"] > 0
    assert run.summary["holders"][0]["name"] == ON_TWO_RANKS[job]
    assert run.seen == runs[job, "alone"].seen and run.seen[0].count("\n") == STEPS
