"""With jobacct_gather/cgroup, oomcast's figure for a job is the one that Slurm kills by."""

import json
import re

import pytest
from machine import PATIENCE
from test_service import API, status
from test_slurm import SRUN, slurm_cluster

from harness import MIB, eventually

SETTINGS = """
SlurmdSpoolDir=/var/lib/slurm/%n
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
SlurmdParameters=config_overrides
NodeName=node CPUs=2 RealMemory=1500
PartitionName=all Nodes=node Default=YES State=UP
"""
# /var/tmp is a disk, so what is written there stays in the page cache.
WRITE = "dd if=/dev/zero of=/var/tmp/open/file bs=1M oflag=append conv=notrunc,fsync"


@pytest.fixture(scope="module")
def vm(own_cgroup, tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("vm"), SETTINGS) as machine:
        machine.run("install -d -o nobody /var/tmp/open")
        yield machine


def job_domain(vm, holds):
    def found():
        return [d for d in status(vm)["domains"] if d["kind"] == "job" and holds(d)]

    return eventually(found, "the job's domain", PATIENCE)[0]


def start(vm, script):
    submit = f"sbatch --parsable --mem 600M -o /dev/null --wrap '{script}'"
    return vm.run(f"cd /tmp; runuser -u nobody -- {submit}").strip()


def test_the_figure_is_that_of_sstat(vm):
    job = start(vm, f"{WRITE} count=150; puppet alloc 40 huge 60 shared 30 fork pause end pause")
    eventually(lambda: vm.attempt("sleep 1; pidof puppet")[1].count(" ") == 1, "the job", PATIENCE)
    job_domain(vm, lambda domain: domain["anon_bytes"] > 100 * MIB)
    text = vm.run(f"sleep 5; sstat --noheader --noconvert --format AveRSS --jobs {job}.batch")
    of_slurm = int(re.search(r"\d+", text)[0]) * (1024 if "K" in text else 1)
    used = job_domain(vm, bool)["unreclaimable_bytes"]
    vm.run(f"scancel {job}")
    print(f"sstat {of_slurm / MIB:.1f} MiB, oomcast {used / MIB:.1f} MiB")
    assert used == pytest.approx(of_slurm, rel=0.02)


def test_a_leak_is_forecast_and_its_kill_is_slurms(vm):
    output = vm.attempt(f"{SRUN} --mem 200M puppet alloc 40 fork pause end leak 3")[1]
    assert "xceeded" in output
    (kill,) = eventually(lambda: vm.get(f"{API}/kills"), "the report")
    assert (kill["killer"], kill["limit_bytes"]) == ("slurm", 200 * MIB)
    assert kill["warning_seconds"] > 5 and kill["domain"]["diagnosis"]["cause"] == "main_growth"


def test_watch_finds_a_job_by_its_id_from_inside_and_from_outside(vm):
    job = start(vm, "puppet alloc 40 fork pause end pause leak 4")
    eventually(lambda: vm.attempt("sleep 1; pidof puppet")[1].count(" ") == 1, "the job", PATIENCE)
    advised = f"--overlap --jobid {job} --ntasks-per-node 1"
    inside = vm.run(f"{SRUN} {advised} timeout --preserve-status 15 oomcast watch --job {job}")
    assert "the job still runs" in inside and "puppet" in inside.split("MaxRSS")[1]
    leak = '(sleep 10; kill -USR1 $(pidof puppet | cut -d " " -f 2)) &'
    outside = vm.run(f"{leak} runuser -u nobody -- oomcast watch --job {job}")
    print(inside, outside)
    assert re.search(r"the job's --mem \(\d+ MiB\) runs out in", outside)
    assert "killed; the job ended" in outside and "by Slurm" in outside


def test_page_cache_counts_from_release_23_11(vm):
    """Debian's Slurm is older, so it is made to give that number, and it kills nothing here."""
    vm.write(
        "/opt/newer/scontrol",
        '#!/bin/sh\n[ "$1" = --version ] && echo slurm 23.11.1 || exec /usr/bin/scontrol "$@"\n',
    )
    vm.run(
        """
        chmod +x /opt/newer/scontrol
        systemctl stop agent
        systemd-run --unit newer -E PATH=/opt/newer:/usr/bin /usr/local/bin/oomcast agent
        """
    )
    writes = f"rm /var/tmp/open/file; for i in $(seq 80); do {WRITE} count=8; sleep 1; done"
    job = start(vm, f"puppet alloc 10 pause & {writes}")
    domain = job_domain(vm, lambda domain: domain["forecast"]["alarm"])
    vm.run(f"scancel {job}")
    assert "of cached files; this is no leak" in json.dumps(domain["diagnosis"])
    assert "POSIX_FADV_DONTNEED" in json.dumps(domain["diagnosis"])
