"""Jobs with Slurm's environment and cgroups, but no Slurm: tests/deploy/cluster has that."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from harness import AS_NOBODY, MIB, OOMCAST, PUPPET, TIMEOUT, Agent, Puppet, eventually, open_folder

pytestmark = pytest.mark.host_only
JOB = {"PATH": os.environ["PATH"], "SLURM_JOB_ID": str(os.getpid()), "SLURM_STEP_ID": "0"}


def start(cgroup, summary, script, prefix=(), flags=(), program=(OOMCAST, PUPPET), **variables):
    run = [program[0], "run", "--interval=100ms", "--summary", summary, *flags, "--"]
    return subprocess.Popen(
        cgroup.wrap([*prefix, *run, program[1], *script.split()]),
        env=JOB | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(job, summary):
    return job.communicate(timeout=TIMEOUT)[1], json.loads(summary.read_text())


@pytest.mark.parametrize("source", ["ebpf", "procfs"])
def test_the_tasks_of_a_step_tell_one_story_once(own_cgroup, tmp_path, source):
    files = [tmp_path / f"task-{task}.json" for task in (0, 1)]
    with own_cgroup.child(220 * MIB) as cgroup:
        tasks = [
            start(cgroup, file, script, flags=["--source", source], SLURM_PROCID=task)
            for task, (file, script) in enumerate(
                zip(files, ["pause", "pause leak 25"], strict=True)
            )
        ]
        pids = [int(task.stdout.readline()) for task in tasks]
        os.kill(pids[1], signal.SIGUSR1)
        second, _ = finish(tasks[1], files[1])
        eventually(lambda: '"killed"' in files[0].read_text(), "task 0 to see the kill")
        os.kill(pids[0], signal.SIGUSR1)
        first, summary = finish(tasks[0], files[0])
    assert "runs out in" in first and "runs out in" not in second
    assert "ask the owner" not in first and first.count("OOM kill") == 1
    assert "oomcast summary" in second and "oomcast summary" not in first
    assert summary["kills"][0]["victim"]["pid"] == pids[1]
    assert summary["run"]["diagnosis"]["culprit"]["pid"] == pids[1]


def test_a_leak_that_the_time_limit_ends_first(own_cgroup, tmp_path):
    with own_cgroup.child(1600 * MIB) as cgroup:
        job = start(
            cgroup, tmp_path / "s", "pause leak 20", SLURM_JOB_END_TIME=int(time.time()) + 22
        )
        pid = int(job.stdout.readline())
        os.kill(pid, signal.SIGUSR1)
        eventually(lambda: cgroup.usage() > 150 * MIB, "growth")
        job.terminate()
        text, summary = finish(job, tmp_path / "s")
    assert "runs out" not in text and "fits until the job ends" in text
    (domain,) = [d for d in summary["domains"] if d["cgroup"] == cgroup.path]
    assert domain["forecast"]["outlook"] == "fits" and domain["forecast"]["fits_until_job_ends"]


def test_a_leak_that_dies_first_gets_the_memory_that_lasts(own_cgroup, tmp_path):
    with own_cgroup.child(128 * MIB) as cgroup:
        job = start(cgroup, tmp_path / "s", "leak 20", SLURM_JOB_END_TIME=int(time.time()) + 100)
        text, summary = finish(job, tmp_path / "s")
    rate = summary["run"]["growth_bytes_per_second"]
    assert 100 * rate < summary["run"]["ask_for_bytes"] < 135 * rate
    assert re.search(r"Next time +ask for .*--mem=\d+M\) to last until the job's time limit", text)


@pytest.mark.parametrize("own_mount", [False, True])
def test_a_kill_inside_a_cgroup_namespace(own_cgroup, own_mount):
    """The limit is above the namespace's root, as that of a job is above a task's container."""
    mount = str(own_cgroup.mount)
    kind = "cgroup2" if own_cgroup.v2 else "cgroup -o memory"
    remount = f'umount -l {mount} && mount -t {kind} cgroup {mount} && exec "$@"'
    prefix = ["unshare", "--cgroup", "--mount", *(["sh", "-c", remount, "sh"] * own_mount)]
    with (
        open_folder(OOMCAST, PUPPET) as home,
        own_cgroup.child(128 * MIB) as limited,
        limited.child() as task,
    ):
        program = home / "oomcast", home / "puppet"
        prefix += AS_NOBODY
        job = start(task, home / "s", "leak 25", prefix, program=program, SLURM_MEM_PER_NODE=128)
        (kill,) = finish(job, home / "s")[1]["kills"]
    assert (kill["kind"], kill["limit_bytes"]) == ("cgroup", 128 * MIB) and kill["warning_seconds"]


def test_the_agent_watches_any_slurm_job_and_limited_pod(own_cgroup, tmp_path):
    pod = "pod0f5e3c1a-2b4d-4e6f-8a9b-0c1d2e3f4a5b"
    with (
        Agent(tmp_path, match=None) as agent,
        own_cgroup.child(name=f"{os.getpid()}_slurmstepd.scope") as scope,
        scope.child(128 * MIB, name="sEKNKTV3WPV500") as job,
        job.child(name="step_3") as step,
        own_cgroup.child(name=f"kubepods-{os.getpid()}") as pods,
        pods.child(128 * MIB, name=pod) as limited,
        pods.child(name=pod.replace("0f", "1f")) as unlimited,
    ):
        puppets = [Puppet(c, "alloc 20 pause leak 25", env=JOB) for c in (step, limited, unlimited)]
        pids = [puppet.paused() for puppet in puppets]
        watched = {process["pid"]: process for process in agent.fresh()["processes"]}
        assert [pid in watched for pid in pids] == [True, True, False]
        assert (watched[pids[0]]["hpc_job"], watched[pids[0]]["hpc_step"]) == (
            str(os.getpid()),
            "3",
        )
        puppets[0].resume()
        (kill,) = eventually(lambda: agent.kills(job), "the report")
    assert kill["warning_seconds"] > 0 and kill["killer"] == "kernel"


def test_a_sigkill_is_reported_with_its_sender_only_near_the_limit(agent, own_cgroup):
    with own_cgroup.child(100 * MIB) as near, own_cgroup.child(200 * MIB) as far:
        for cgroup in (far, near):
            pid = Puppet(cgroup, "alloc 94 pause").paused()
            agent.process_of(pid)
            os.kill(pid, signal.SIGKILL)
        (kill,) = eventually(lambda: agent.kills(near), "the report")
        assert agent.kills(far) == []
    assert (kill["killer"], kill["trigger_pid"], kill["signal"]) == ("other", os.getpid(), 9)
    assert f"SIGKILL from {kill['sender']} (pid {os.getpid()})" in agent.log()
