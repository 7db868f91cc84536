"""Real leaking jobs finish under their limit, by new workers or by restarts."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from trainers import ENVIRONMENT, ON_LOOPBACK, PYTHON, TWO_RANKS

from harness import MIB, OOMCAST, ROOT, TIMEOUT, oomcast, unwrapped

pytest_plugins = ["trainers"]
pytestmark = pytest.mark.host_only
JOBS = Path(__file__).with_name("leaking_jobs.py")
LOADER_CASES = Path(__file__).with_name("loader_cases.py")
STOPPING_CASES = Path(__file__).with_name("stopping_cases.py")
PLAIN_LOOP = ROOT / "examples" / "restarting_job.py"
RUN = [OOMCAST, "run", "--interval=100ms", "--summary=summary.json", "--record=samples"]


def cases_in(file, argument=""):
    return [n for n in re.findall(rf"\ndef (\w+)\({argument}\):", file.read_text()) if "_" in n]


def test_the_loader_beside_pytorchs_and_in_frameworks(output_of):
    cases = cases_in(LOADER_CASES)
    output = output_of(PYTHON, LOADER_CASES, *cases)
    assert len(cases) > 10 and re.findall(r"^passed (\w+)", output, re.M) == cases
    assert output.count("will not be replaced, because Plain is an IterableDataset") == 1


def test_the_loader_on_other_versions_of_pytorch(output_of, torch_python):
    cases = ["any_settings_give_the_same_batches", "an_idle_loaders_workers_go_too"]
    assert output_of(torch_python, LOADER_CASES, *cases).count("passed ") == len(cases)


def test_trainers_stop_and_resume(output_of):
    cases = cases_in(STOPPING_CASES, "framework")
    output = output_of(PYTHON, STOPPING_CASES, *cases)
    assert len(cases) > 5 and [output.count(f"passed {case}\n") for case in cases] == [2] * len(
        cases
    )


def test_a_note_of_version_1_is_read(output_of):
    script = f"""import sys; from oomcast._resume import ResumeNote
sys.argv = ["train.py", "--rate=0.1"]
print([one.step for one in ResumeNote("{ROOT}/tests/data/formats/note-1.resume").read()])"""
    assert output_of(PYTHON, "-c", script) == "[9, 7]\n"


def take_what_was_seen(folder):
    files = sorted(folder.glob("seen-*.txt"))
    seen = [file.read_text() for file in files]
    for file in files:
        file.unlink()
    return seen


@pytest.mark.parametrize(
    ("launcher", "job", "room_mib", "kind", "holder"),
    [
        (TWO_RANKS, "copied_rows 600 0.02 400", 140, "workers", "Table.rows"),
        ([PYTHON], "cached_samples 750 0.02 350", 150, "workers", "Cached.cache"),
        ([PYTHON], "uncollected_cycles 1100 0.01 200", 150, "workers", "dict"),
        (TWO_RANKS, "lightning_module 450 0.02 1000", 300, "restart", "Model.kept"),
        ([PYTHON], "trainer_callback 450 0.02 1000", 300, "restart", "Plots.kept"),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_leaking_job_trains_as_with_no_limit(
    output_of, tmp_path, launcher, job, room_mib, kind, holder
):
    name, steps, *_ = job.split()
    output = output_of(
        *RUN, "--restart=5", "--", *launcher, JOBS, *job.split(), room_mib=room_mib, limit_mib=1400
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    run = summary["run"]
    assert (run["exit_status"], run["verdict"], summary["kills"]) == (0, "growing", [])
    assert summary["holders"][0]["name"] == holder
    kinds = {rescue["kind"] for rescue in run["rescues"] if rescue["done"]}
    assert kinds == ({"workers"} if kind == "workers" else {"save", "restart"})
    assert run["rescue_totals"][kind]["cost_seconds"] > 0
    assert re.search(r"\n  Rescues +the .*, which took", unwrapped(output))
    page = oomcast("report", tmp_path / "samples", "--output", tmp_path / "page.html")
    assert page.returncode == 0 and "had to be rescued" in (tmp_path / "page.html").read_text()

    rescued = take_what_was_seen(tmp_path)
    output_of(*launcher, JOBS, name, steps, "0", "8", PLAIN="1")
    assert rescued == take_what_was_seen(tmp_path) and rescued[0].count("\n") == int(steps)


def test_workers_that_fit_are_left_alone(output_of, tmp_path):
    output = output_of(*RUN, "--", PYTHON, JOBS, "copied_rows", "300", "0.02", "2000", room_mib=300)
    run = json.loads((tmp_path / "summary.json").read_text())["run"]
    assert run["exit_status"] == 0 and run["rescues"] == [] and "replaced" not in output


def steps_in(output):
    return [int(step) for step in re.findall(r"^step (\d+)$", output, re.M)]


def test_a_plain_loop_under_torchrun(output_of, tmp_path):
    job = [*TWO_RANKS, PLAIN_LOOP, "checkpoint.pt", "--steps=240", "--leak-kib=1024"]
    output = output_of(*RUN, "--source=procfs", "--restart=9", "--", *job, limit_mib=950)
    run = json.loads((tmp_path / "summary.json").read_text())["run"]
    assert (run["exit_status"], run["verdict"]) == (0, "growing")
    assert run["rescue_totals"]["restart"]["count"] > 0 and steps_in(output) == [*range(1, 241)]


def test_torchruns_own_restarts_on_two_nodes(own_cgroup, cached_libraries, tmp_path):
    """Only the first node runs short of memory."""
    (tmp_path / "torchrun").write_text(f'#!/bin/sh\nexec {PYTHON} -m torch.distributed.run "$@"\n')
    (tmp_path / "torchrun").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(OOMCAST.parent), ENVIRONMENT["PATH"]])
    variables = ENVIRONMENT | {"PATH": path, "NODES": "2", "RANKS": "1", "HEAD": "127.0.0.1:29400"}
    job = [ROOT / "examples" / "torchrun_restarts.sh", "--local-addr=127.0.0.1", PLAIN_LOOP]
    job += ["checkpoint.pt", "--steps=450", "--leak-kib=768"]

    def node(cgroup, network):
        command = cgroup.wrap(["nsenter", f"--net=/proc/{network}/ns/net", *job])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=tmp_path, env=variables, timeout=TIMEOUT, **pipes)

    holds_network = [*ON_LOOPBACK, "sh", "-c", "echo; read -r _"]
    with (
        subprocess.Popen(holds_network, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as network,
        own_cgroup.child(640 * MIB) as tight,
        own_cgroup.child(2000 * MIB) as roomy,
        ThreadPoolExecutor() as pool,
    ):
        network.stdout.readline()
        first, second = pool.map(node, (tight, roomy), [network.pid] * 2)
        print(first.stdout, second.stdout)
        assert (first.returncode, second.returncode, tight.oom_kills()) == (0, 0, 0)
    assert sorted(steps_in(first.stdout + second.stdout)) == [*range(1, 451)]
    assert re.search(r"Rescues +the job was started again", first.stdout)
