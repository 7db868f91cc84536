"""`oomcast run` and the agent under a real Slurm with two nodes and OverMemoryKill."""

import contextlib
import json
import re

import pytest
from images import downloaded
from machine import Machine
from test_service import API, SLURM, SLURM_CONF, status

from harness import MIB, OOMCAST, PUPPET, ROOT, eventually, forecast_error

KEPT = ("Cluster", "Slurmctld", "SlurmUser", "StateSave", "Select", "Message")
TWO_NODES = """
SlurmdSpoolDir=/var/lib/slurm/%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
Epilog=/usr/local/bin/slurm-epilog.sh
SlurmdParameters=config_overrides
AuthInfo=cred_expire=30
NodeName=n1 NodeHostname=node Port=17001 CPUs=2 RealMemory=1500
NodeName=n2 NodeHostname=node Port=17002 CPUs=2 RealMemory=1500
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"""
# Like a distributed checkpoint, the save ends only once every rank has begun it.
SAVING_JOB = """
import glob, os, signal, time
def save(*_):
    open("/tmp/saving-" + os.environ["SLURM_PROCID"], "w").close()
    while len(glob.glob("/tmp/saving-*")) < 2:
        time.sleep(0.1)
    os._exit(0)
if os.fork() == 0:  # a worker, which SIGUSR1 would kill
    time.sleep(1)
    while os.getppid() == int(os.environ.setdefault("PARENT", str(os.getppid()))):
        time.sleep(0.5)
    os._exit(0)
signal.signal(signal.SIGUSR1, save)
kept = []
while os.waitpid(-1, os.WNOHANG)[0] == 0:
    if os.environ["SLURM_PROCID"] == "1":
        kept.append(b"1" * 2**20)
    time.sleep(0.25)
os._exit(1)
"""
# Only the second task leaks. It tells the first through a file, as ranks would by an all-reduce.
REQUEUED_JOB = """
import os, pathlib, sys, time
import oomcast
task, saved = os.environ["SLURM_PROCID"], pathlib.Path("/tmp/step")
first, kept = int(saved.read_text() if saved.exists() else 0), []
while task == "0":
    time.sleep(0.2)
    if saved.exists() and int(saved.read_text()) > first:
        sys.exit(0 if saved.read_text() == "300" else 75)
for step in range(first + 1, 301):
    kept.append(b"1" * 2**20)
    print("step", step, flush=True)
    time.sleep(0.25)
    if step == 300 or oomcast.should_save():
        pathlib.Path("/tmp/new").write_text(str(step))
        os.replace("/tmp/new", saved)
        sys.exit(0 if step == 300 else 75)
"""
SRUN = "cd /tmp; runuser -u nobody -- srun"


@contextlib.contextmanager
def slurm_cluster(folder, settings):
    packages = downloaded(*SLURM)
    with Machine(folder) as machine:
        common = [line for line in SLURM_CONF.splitlines() if line.startswith(KEPT)]
        machine.write("/etc/slurm/slurm.conf", "\n".join(common) + settings)
        machine.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v2\n")
        machine.run(
            f"""
            ln -s /dev/null /etc/systemd/system/slurmd.service
            DEBIAN_FRONTEND=noninteractive dpkg --no-triggers --install {packages}/*.deb
            install {OOMCAST} {PUPPET} {ROOT}/packaging/slurm-epilog.sh /usr/local/bin/
            systemctl start munge slurmctld
            for node in {" ".join(re.findall(r"^NodeName=([^ ]+)", settings, re.M))}; do
              mkdir -p /var/lib/slurm/$node
              systemd-run --unit $node -p Delegate=yes slurmd -D -N $node
            done
            systemd-run --unit agent oomcast agent
            """
        )
        status(machine)
        yield machine


@pytest.fixture(scope="module")
def vm(own_cgroup, tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("vm"), TWO_NODES) as machine:
        yield machine


def test_over_memory_kill_counts_shared_pages_in_each_worker(vm):
    """The job holds under half of its --mem when Slurm kills it."""
    script = "alloc 60 " + "fork pause end " * 4 + "leak 1"
    job = f"{SRUN} --mem 520M oomcast run --record job.oomcast -- puppet {script}"
    output = vm.attempt(job)[1]
    print(output, vm.run("journalctl -u agent -n 8"))
    assert "xceeded" in output and "the job's --mem (520 MiB) runs out in" in output
    (seen,) = eventually(lambda: vm.get(f"{API}/kills"), "the report")
    presumed = json.loads(vm.run("oomcast replay --kills /tmp/job.oomcast").splitlines()[0])
    for kill in (seen, presumed):
        assert (kill["killer"], kill["kind"], kill["limit_bytes"]) == ("slurm", "job", 520 * MIB)
    assert seen["group_kill"] and forecast_error(seen) < 0.1


def test_the_advised_mem_is_enough_for_slurms_measure(vm):
    job = "oomcast run -- puppet alloc 60 " + "fork sleep 6000 end " * 4 + "wait " * 4
    advised = re.search(r"--mem=\d+M", vm.run(f"{SRUN} --mem 1000M {job}"))[0]
    vm.run(f"{SRUN} {advised} {job}")


def test_a_save_reaches_both_nodes(vm):
    vm.write("/tmp/job.py", SAVING_JOB)
    run = "oomcast run --save-signal USR1 -- /usr/bin/python3 job.py"
    output = vm.run(f"{SRUN} --nodes 2 --ntasks 2 --mem 260M --time 5 --label {run}")
    print(output)
    assert re.search(r"^1: .*time to save: the kill may be", output, re.M)
    assert re.search(r"^0: .*time to save: another task of the step asks", output, re.M)


def test_the_example_requeues_a_job_until_it_is_done(vm):
    vm.write("/tmp/requeued.py", REQUEUED_JOB)
    vm.run(f"cp -r {ROOT}/python/oomcast {ROOT}/examples/requeue.sbatch /tmp")
    flags = "--wait --nodes 2 --ntasks 2 --mem 260M --time 10 -o requeued"
    job = "requeue.sbatch /usr/bin/python3 -B requeued.py"
    vm.run(f"cd /tmp; runuser -u nobody -- sbatch {flags} {job}")
    output = vm.run("cat /tmp/requeued")
    print(output)
    assert re.findall(r"^step (\d+)$", output, re.M) == [str(step) for step in range(1, 301)]
    assert "stopped so that it can be started again" in output and "xceeded" not in output
