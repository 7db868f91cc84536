"""The epilog finds the file that a real Slurm wrote a job's output to, and adds one summary."""

import json
import re
import shlex

import pytest
from machine import PATIENCE
from test_slurm import TWO_NODES, slurm_cluster

from harness import eventually

# Two nodes share the machine, so both see the same record.
SETTINGS = TWO_NODES.replace("CPUs=2", "CPUs=4").replace("Frequency=1", "Frequency=30")
JOB = "echo output of $SLURM_JOB_ID; puppet alloc 20 sleep 6000"
FOLDER = "/tmp/runs/of mine"
ODD_FOLDER = "/tmp/runs/100%j"
ODD_NAME = "a b\n StdOut=%j $(touch made) `touch made` '\" * &"
CASES = {
    "default": [],
    "default of an array": ["--array=3,12"],
    "default in an odd folder": ["--chdir", ODD_FOLDER],
    "id": ["-o", "x-%j.out"],
    "absolute": ["-o", "/tmp/runs/%u-%J.%s.%n.%t"],
    "padded": ["-o", "%5j-%03t-%20n-%3u"],
    "array": ["--array=7,25", "-o", "%x_%4A_%3a"],
    "outside an array": ["-o", "%A-%a"],
    "host": ["-o", "%N-%j"],
    "per cent": ["-o", "%%j-%%%j-%"],
    "only in some releases": ["-o", "%b-%r-%S-%12q-%j"],
    "backslash": ["-o", r"/tmp/runs/\%j-\\-%u"],
    "relative backslash": ["-o", r"kept\%j"],
    "parent folder": ["-o", "../up-%j"],
    "odd name": ["-J", ODD_NAME, "-o", "%x.%j\n"],
    "two nodes": ["--nodes=2", "-o", "both"],
}


@pytest.fixture(scope="module")
def vm(own_cgroup, tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("vm"), SETTINGS) as machine:
        machine.run(f"install -d -o nobody /tmp/runs '{FOLDER}' {ODD_FOLDER}")
        yield machine


def submit(vm, flags, script=JOB):
    command = ["sbatch", "--parsable", "--mem=150M", *flags, "--wrap", script]
    return vm.run(f"cd '{FOLDER}'; runuser -u nobody -- {shlex.join(command)}").strip()


def wait_for_epilogs(vm):
    """A job is listed until its epilogs have ended."""
    eventually(lambda: not vm.run("sleep 3; squeue --noheader"), "the jobs' end", PATIENCE)


@pytest.fixture(scope="module")
def outputs(vm):
    """For each case, the contents of the files of its jobs, wherever Slurm has put them."""
    submitted = {case: submit(vm, flags) for case, flags in CASES.items()}
    wait_for_epilogs(vm)
    files = vm.run(r"find /tmp/runs -type f -exec cat {} \; -printf '\0'").split("\0")
    by_job = {found[1]: text for text in files if (found := re.match(r"output of (\d+)", text))}
    listed = vm.run("squeue --noheader --states=all --Format=JobID,ArrayJobID").splitlines()
    return {
        case: [by_job[job] for job, array in map(str.split, listed) if array == first]
        for case, first in submitted.items()
    }


@pytest.mark.parametrize("case", CASES)
def test_each_output_gets_its_own_summary_once(outputs, case):
    assert len(outputs[case]) == (2 if any("--array" in flag for flag in CASES[case]) else 1)
    for output in outputs[case]:
        assert re.match(r"output of (\d+)\noomcast summary of \S+ in job \1 on node: hea", output)
        assert output.count("oomcast summary") == 1 and "against a limit of 150 MiB" in output


def test_a_name_stays_text_and_the_user_is_recorded(vm, outputs):
    assert vm.run("find /made /tmp/runs /var/log -name made 2>/dev/null || true") == ""
    assert json.loads(vm.run("oomcast jobs --json"))[-1]["user"] == "nobody"


def test_a_requeued_job_that_does_nothing_new_gets_no_second_summary(vm):
    script = (
        f'[ -n "$SLURM_RESTART_COUNT" ] && echo again && exit; {JOB}; '
        "scontrol requeue $SLURM_JOB_ID; sleep 600"
    )
    submit(vm, ["--open-mode=append", "-o", "/tmp/runs/requeued"], script)
    wait_for_epilogs(vm)
    output = vm.run("cat /tmp/runs/requeued")
    assert output.count("oomcast summary") == 1 and output.endswith("\nagain\n"), output
