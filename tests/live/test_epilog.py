"""The Slurm epilog, given Slurm's variables. tests/deploy/cluster runs it under Slurm itself."""

import os
import re
import subprocess

import pytest

from harness import BUILD, MIB, ROOT, Puppet, eventually, oomcast, open_folder

pytestmark = pytest.mark.host_only
JOB = "811"


@pytest.fixture(scope="module")
def summary(agent, own_cgroup):
    with own_cgroup.child(500 * MIB) as cgroup:
        Puppet(cgroup, "alloc 100 sleep 600", env={"SLURM_JOB_ID": JOB}).process.wait()
    return eventually(
        lambda: oomcast("jobs", "--state-dir", agent.state, "--job", JOB).stdout, "it"
    )


@pytest.fixture
def folder():
    with open_folder() as path:
        yield path


def start_epilog(agent, folder, pattern):
    squeue = agent.state.parent / "squeue"
    if not squeue.exists():
        squeue.write_text("#!/bin/sh\necho slurm 26.05.3\n")
        squeue.chmod(0o755)
    variables = {"PATH": f"{BUILD}:{squeue.parent}", "OOMCAST_STATE_DIR": str(agent.state)}
    variables |= {"OOMCAST_WAIT_SECONDS": "0", "SLURM_JOB_ID": JOB, "SLURM_JOB_USER": "nobody"}
    variables |= {"SLURM_JOB_UID": "65534", "SLURM_JOB_GID": "65534"}
    variables |= {"SLURM_JOB_WORK_DIR": str(folder), "SLURM_JOB_STDOUT": pattern}
    return subprocess.Popen([ROOT / "packaging" / "slurm-epilog.sh"], env=variables)


def output_file(path, text):
    path.write_text(text)
    os.chown(path, 65534, 65534)
    return path


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("slurm-%j.out", "slurm-811.out"),
        ("%u-%08J-%99999999999999999999t-%s%%j", "nobody-00000811-0000000000-batch%j"),
        ("\\%j", "%j"),
        ("%%j-%%%j-%", "%j-%811-"),
        ("$(touch x) *\n%j\n", "$(touch x) *\n811\n"),
    ],
)
def test_nodes_that_end_together_add_one_summary(agent, summary, folder, pattern, name):
    output = output_file(folder / name, "epoch 1: 99%")
    epilogs = [start_epilog(agent, folder, pattern) for _ in range(3)]
    assert [epilog.wait() for epilog in epilogs] == [0] * 3
    assert output.read_text() == "epoch 1: 99%\n" + summary and list(folder.iterdir()) == [output]


@pytest.mark.parametrize(
    ("size", "change", "after", "is_added"),
    [
        (1, ("", ""), "", False),
        (2, ("", ""), "", False),
        (0.8, ("", ""), "", True),
        (0.8, (": healthy", ": killed by the kernel"), "", False),
        (1, (f"job {JOB}", f"job {JOB}0"), "", True),
        (1, (f"of puppet in job {JOB} ", ""), "srun: error: n2: task 1: Exited\n", False),
        (1, ("", ""), "epoch 2, after a requeue\n", True),
    ],
)
def test_a_summary_is_added_only_if_it_tells_more(
    agent, summary, folder, size, change, after, is_added
):
    other = re.sub(r" on \S+:", " on n2:", summary).replace(*change)
    other = re.sub(r"(?<=--mem=)\d+", lambda mem: str(int(size * int(mem[0]))), other)
    output = output_file(folder / "out", other + after)
    assert start_epilog(agent, folder, "out").wait() == 0
    assert output.read_text() == other + after + summary * is_added


def test_only_an_existing_file_that_the_user_may_write_is_touched(agent, summary, folder):
    (folder / "of-root").write_text("")
    (folder / "link").symlink_to("of-root")
    os.mkfifo(folder / "pipe")
    os.chown(folder / "pipe", 65534, 65534)
    for pattern in ("link", "pipe", "missing", "."):
        assert start_epilog(agent, folder, pattern).wait(5) == 0
    assert (folder / "of-root").read_text() == "" and not (folder / "missing").exists()
