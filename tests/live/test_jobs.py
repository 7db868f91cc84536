"""`oomcast jobs`, its route, and the Slurm epilog."""

import json
import os
import subprocess

import pytest

from harness import (
    BUILD,
    MIB,
    OOMCAST,
    PUPPET,
    ROOT,
    TIMEOUT,
    Agent,
    Puppet,
    eventually,
    oomcast,
    open_folder,
)

pytestmark = pytest.mark.host_only


def slurm(job):
    return {"SLURM_JOB_ID": job, "SLURM_JOB_USER": "ada", "SLURM_JOB_ACCOUNT": "lab\x1b[2J"}


def stored(agent, job):
    result = oomcast("jobs", "--state-dir", agent.state, "--json", "--job", job)
    return json.loads(result.stdout)


def finished(agent, job):
    def both_agree():
        records, served = stored(agent, job), json.loads(agent.get("/api/v1/jobs"))
        return all(record in served for record in records) and records

    (record,) = eventually(both_agree, f"job {job} to be stored and served")
    return record


def test_shared_pages_count_once_and_a_peak_between_samples_counts(agent, own_cgroup):
    with own_cgroup.child(1000 * MIB) as cgroup:
        workers = "fork sleep 1500 end " * 3 + "wait " * 3
        puppet = Puppet(cgroup, f"alloc 100 {workers} pause alloc 80 free pause", env=slurm("701"))
        puppet.paused()
        agent.fresh()
        puppet.advance()
        agent.fresh()
        assert stored(agent, "701") == []
        puppet.resume()
        job = finished(agent, "701")
    assert (job["workload"], job["user"], job["verdict"]) == ("puppet", "ada", "healthy")
    assert job["peak_bytes"] == pytest.approx(182 * MIB, rel=0.05)
    assert job["peak_summed_rss_bytes"] > 400 * MIB and job["limit_bytes"] == 1000 * MIB
    assert 1.1 < job["ask_for_bytes"] / job["peak_bytes"] < 1.25
    table = oomcast("jobs", "--state-dir", agent.state).stdout
    assert "puppet in job 701" in table and "\x1b" not in table


def test_a_kill_in_one_step_is_the_jobs_verdict_and_reaches_its_output(agent, own_cgroup):
    with own_cgroup.child(100 * MIB) as cgroup:
        Puppet(cgroup, "leak 25", env=slurm("702")).process.wait()
        first = eventually(lambda: (job := finished(agent, "702"))["killer"] and job, "the kill")
        Puppet(cgroup, "alloc 10 sleep 600", env=slurm("702")).process.wait()
        job = eventually(lambda: (j := finished(agent, "702")) != first and j, "the second step")
    assert (job["verdict"], job["cause"], job["ask_for_bytes"]) == ("killed", "main_growth", None)
    assert (job["peak_bytes"], job["began"]) == (100 * MIB, first["began"])

    with open_folder() as folder:
        for name, owner in (("output", 65534), ("of-root", 0)):
            (folder / name).write_text("epoch 1\n")
            os.chown(folder / name, owner, owner)
            variables = {"PATH": str(BUILD), "OOMCAST_STATE_DIR": str(agent.state)}
            variables |= {"SLURM_JOB_UID": "65534", "SLURM_JOB_GID": "65534"}
            variables |= {"SLURM_JOB_STDOUT": str(folder / name), "OOMCAST_WAIT_SECONDS": "0"}
            epilog = ROOT / "packaging" / "slurm-epilog.sh"
            subprocess.run([epilog], env=variables | slurm("702"), check=True)
        output = (folder / "output").read_text()
        assert output.startswith("epoch 1\noomcast summary of puppet in job 702")
        assert "killed by the kernel" in output and "Next time" in output
        assert (folder / "of-root").read_text() == "epoch 1\n"


def test_a_program_named_like_a_jobs_number_is_not_that_job(agent, cgroup):
    Puppet(cgroup, "sleep 300 name 704 sleep 600").process.wait()
    eventually(lambda: "704 " in oomcast("jobs", "--state-dir", agent.state).stdout, "its record")
    assert stored(agent, "704") == []


def test_a_leak_far_from_its_limit_is_growing(agent, own_cgroup):
    with own_cgroup.child(20_000 * MIB) as cgroup:
        puppet = Puppet(cgroup, "leak 25", env=slurm("703"))
        eventually(lambda: cgroup.usage() > 320 * MIB, "growth")
        puppet.process.terminate()
        job = finished(agent, "703")
    assert job["verdict"] == "growing"
    assert job["growth_bytes_per_second"] == pytest.approx(25 * MIB, rel=0.3)


def test_the_list_is_bounded_and_a_running_jobs_peak_survives_a_restart(own_cgroup, tmp_path):
    with own_cgroup.child(500 * MIB) as cgroup:
        with Agent(tmp_path, "--max-jobs=2") as agent:
            for job in ("1", "2"):
                Puppet(cgroup, "sleep 500", env=slurm(job)).process.wait()
                finished(agent, job)
            puppet = Puppet(cgroup, "alloc 200 pause free pause", env=slurm("3"))
            puppet.paused()
            agent.fresh()
            puppet.advance()
        with Agent(tmp_path, "--max-jobs=2") as agent:
            agent.fresh()
            puppet.resume()
            assert finished(agent, "3")["peak_bytes"] >= 200 * MIB
            listed = [job["hpc_job"] for job in json.loads(agent.get("/api/v1/jobs"))]
            assert len(listed) == 2 and "3" in listed and "1" not in listed


def test_a_damaged_list_is_named_and_kept(own_cgroup, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "jobs.state").write_text("something else")
    result = oomcast("jobs", "--state-dir", tmp_path / "state")
    assert result.returncode == 1 and "jobs.state" in result.stderr
    with Agent(tmp_path) as agent:
        assert (agent.state / "jobs.state.unreadable").read_text() == "something else"


@pytest.mark.parametrize(
    "number, script", [("705", "sleep 900 alloc 120 free sleep 900"), ("706", "leak 25")]
)
def test_run_and_jobs_agree(agent, own_cgroup, tmp_path, number, script):
    command = [OOMCAST, "run", "--source=procfs", "--interval=100ms", "--summary", tmp_path / "s"]
    command += ["--", "env", f"SLURM_JOB_ID={number}", PUPPET, *script.split()]
    with own_cgroup.child(160 * MIB) as cgroup:
        subprocess.run(cgroup.wrap(command), capture_output=True, timeout=TIMEOUT)
    run = json.loads((tmp_path / "s").read_text())["run"]
    job = eventually(
        lambda: (j := finished(agent, number))["verdict"] == run["verdict"] and j, "it"
    )
    assert job["peak_bytes"] == pytest.approx(run["peak_bytes"], rel=0.01)
    assert (job["ask_for_bytes"], job["sizing"]) == (run["ask_for_bytes"], run["sizing"])
