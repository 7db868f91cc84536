"""The probes against processes whose faults, copies and mapping calls are known."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    EXACT_COW,
    MIB,
    PAGE,
    PUPPET,
    TIMEOUT,
    Agent,
    Puppet,
    eventually,
    open_folder,
)

SIZE = 64 * MIB


@pytest.fixture(scope="module")
def agent(own_cgroup, tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("agent"), EXACT_COW) as running:
        yield running


def copies(agent, pid):
    return agent.process_of(pid)["cow_copied_bytes"]


def test_every_probe_attaches_through_tracepoints(agent):
    for probe in agent.status()["health"]["probes"]:
        assert probe["attached"], probe
        if os.uname().machine == "x86_64":
            assert "fentry" not in probe["detail"] and "kprobe" not in probe["detail"]


@pytest.mark.parametrize(
    ("alloc", "write"),
    [("alloc", "write"), ("alloc", "thread-write"), ("alloc", "kernel-write"), ("huge", "write")],
)
def test_cow_counts_copies_and_not_the_parents_reuse(agent, cgroup, alloc, write):
    puppet = Puppet(cgroup, f"{alloc} 64 fork {write} pause end wait write pause")
    child = puppet.paused()
    assert copies(agent, child) == pytest.approx(SIZE, rel=0.02)
    assert copies(agent, puppet.advance(child)) < 0.02 * SIZE


def test_cow_leaves_out_zero_page_fills(agent, cgroup):
    process = agent.process_of(Puppet(cgroup, "zero-pages 64 write pause").paused())
    assert process["rss_anon_bytes"] == pytest.approx(SIZE, rel=0.02)
    assert process["cow_copied_bytes"] < 0.02 * SIZE


def test_cow_before_the_agent_started_is_unknown_not_zero(cgroup, tmp_path):
    puppet = Puppet(cgroup, "alloc 64 fork pause write pause end wait")
    child = puppet.paused()
    with Agent(tmp_path, EXACT_COW) as agent:
        assert copies(agent, child) is None
        assert not agent.metrics("process_cow_copied_bytes_total", workload="puppet")
        process = agent.process_of(puppet.advance(child))
        assert process["cow_copied_bytes"] == pytest.approx(SIZE, rel=0.02)
        assert not process["counted_from_start"]


def test_faults_include_threads_that_have_exited(agent, cgroup):
    puppet = Puppet(cgroup, "zero-pages 64 pause thread-write pause")
    before = agent.process_of(puppet.paused())["minor_faults"]
    after = agent.process_of(puppet.advance())["minor_faults"]
    assert after - before == pytest.approx(SIZE / PAGE, rel=0.01)
    assert after == int(Path(f"/proc/{puppet.pid}/stat").read_text().split()[9])


def test_major_faults(agent, cgroup, disk_file):
    puppet = Puppet(cgroup, f"map-file {disk_file(MIB)} pause read pause")
    before = agent.process_of(puppet.paused())["major_faults"]
    after = agent.process_of(puppet.advance())["major_faults"]
    assert after - before == pytest.approx(MIB / PAGE, rel=0.02)


@pytest.fixture(params=["cheapest", "sys_exit"])
def mapping_agent(request, agent, tmp_path):
    """The cheapest way in is the mmap lock on new kernels, and fexit in the VMs."""
    if request.param == "cheapest":
        yield agent
        return
    arch = {"x86_64": "x64", "aarch64": "arm64"}[os.uname().machine]
    others = ["mmap_lock_released", f"__{arch}_sys_mmap"]
    with Agent(tmp_path, *(f"--disable-hook={hook}" for hook in others)) as forced:
        assert "tp_btf/sys_exit" in [p["detail"] for p in forced.status()["health"]["probes"]]
        yield forced


def test_mapping_calls_and_bytes_are_exact(mapping_agent, cgroup):
    agent = mapping_agent
    puppet = Puppet(cgroup, "pause mappings 100 pause")
    before = agent.process_of(puppet.paused())
    after = agent.process_of(puppet.advance())
    change = {
        call: tuple(after["mappings"][call][k] - figures[k] for k in ("calls", "bytes"))
        for call, figures in before["mappings"].items()
    }
    assert change == {
        "mmap": (100, 100 * MIB),
        "mremap": (100, 200 * MIB),
        "munmap": (100, 300 * MIB),
        "brk": (201, 100 * MIB),
    }
    assert after["mmap_bytes"] - before["mmap_bytes"] == 100 * MIB


def test_rss_is_split_as_the_page_tables_have_it(agent, cgroup):
    process = agent.process_of(Puppet(cgroup, "alloc 96 free alloc 32 shared 16 pause").paused())
    lines = Path(f"/proc/{process['pid']}/smaps_rollup").read_text().splitlines()[1:]
    truth = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in lines}
    slack = 64 * PAGE if os.uname().release.startswith(("5.", "6.0.", "6.1.")) else 0
    assert process["rss_anon_bytes"] == pytest.approx(truth["Anonymous"], abs=slack)
    assert process["rss_shmem_bytes"] == pytest.approx(16 * MIB, abs=slack)
    assert process["rss_bytes"] == pytest.approx(truth["Rss"], abs=16 * slack)
    assert 96 * MIB <= process["max_rss_bytes"] < 104 * MIB


def test_a_process_shorter_than_the_interval_leaves_its_max_rss(cgroup, tmp_path):
    script = "fork name forked alloc 48 free end wait alloc 96 fork exec name execd alloc 24 free"
    with Agent(tmp_path, interval="5s") as agent:
        Puppet(cgroup, script + " end wait").process.wait()

        def ended():
            found = {p["comm"]: p for p in agent.status()["ended_processes"]}
            return "puppet" in found and found

        processes = eventually(ended, "the ended processes")
        for comm, mib in {"forked": 48, "execd": 24, "puppet": 96}.items():
            lag = 64 * (PAGE - 4096)  # of the kernel's own mark, which shows with large pages
            assert mib * MIB - lag <= processes[comm]["max_rss_bytes"] < (mib + 8) * MIB, comm
        highest = agent.metric("workload_max_rss_bytes", workload="puppet")
        assert highest == processes["puppet"]["max_rss_bytes"]


def test_a_process_outlives_its_main_thread(agent, cgroup):
    pid = Puppet(cgroup, "leave-main-thread sleep 200 alloc 32 pause").paused()
    assert agent.process_of(pid)["rss_anon_bytes"] >= 31 * MIB


def test_a_probe_that_is_off_costs_only_its_own_figures(cgroup, tmp_path):
    with Agent(tmp_path, "--disable-hook", "mm_page_alloc") as agent:
        child = agent.process_of(
            Puppet(cgroup, "alloc 8 fork write mappings 3 pause end wait").paused()
        )
        assert child["cow_copied_bytes"] is None
        assert child["mappings"]["mremap"]["calls"] == 3
        assert agent.metric("probe_attached", probe="cow") == 0
        assert agent.metric("probe_attached", probe="mappings") == 1
        assert "probe cow is off" in agent.log() and "--disable-hook" in agent.log()


def test_a_refused_fallback_is_explained_and_the_rest_works(cgroup, tmp_path):
    with Agent(tmp_path, EXACT_COW, "--disable-hook", "page_fault_user") as agent:
        probes = {p["name"]: p for p in agent.status()["health"]["probes"]}
        cow = probes.pop("cow")
        assert all(p["attached"] for p in probes.values())
        assert "do_wp_page" in cow["detail"]
        child = Puppet(cgroup, "alloc 64 fork write pause end wait").paused()
        assert copies(agent, child) == (pytest.approx(SIZE, rel=0.02) if cow["attached"] else None)


def test_without_the_task_iterator_the_other_probes_still_work(own_cgroup, tmp_path):
    with (
        Agent(tmp_path, EXACT_COW, "--disable-hook", "process_table") as agent,
        own_cgroup.child(192 * MIB) as cgroup,
    ):
        probes = {p["name"]: p for p in agent.status()["health"]["probes"]}
        assert probes["process_table"]["detail"].startswith("/proc; iter/task")
        script = "fork name brief end wait alloc 64 fork write mappings 3 pause alloc 256 end wait"
        puppet = Puppet(cgroup, script + " pause")
        child = agent.process_of(puppet.paused())
        assert child["cow_copied_bytes"] == pytest.approx(SIZE, rel=0.02)
        assert child["mappings"]["mremap"]["calls"] == 3 and child["parent_pid"] == puppet.pid
        assert agent.pids_in(cgroup) == {puppet.pid, child["pid"]}
        puppet.advance(child["pid"])
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
        assert (report["witness"], report["victim"]["pid"]) == ("probe", child["pid"])
        assert report["victim"]["workload"] == "puppet"
        ended = [p["comm"] for p in agent.fresh()["ended_processes"] if p["cgroup"] == cgroup.path]
        assert sorted(ended) == ["brief", "puppet"]


@pytest.mark.host_only
def test_lost_events_are_counted_and_the_table_recovers(cgroup, tmp_path):
    with Agent(tmp_path) as agent:
        puppet = Puppet(cgroup, "fork pause end wait storm 6000 fork pause end wait")
        first = puppet.paused()
        agent.process_of(first)
        agent.process.send_signal(signal.SIGSTOP)
        second = puppet.advance(first)
        agent.process.send_signal(signal.SIGCONT)
        assert agent.pids_in(cgroup) == {puppet.pid, second}
        assert agent.metric("lost_events_total", ring="lifecycle") > 0


def test_processes_past_the_cap_are_counted_and_watched_once_there_is_room(cgroup, tmp_path):
    """The agent and the job share a PID namespace, so that no other job takes up the room."""
    isolated = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child=TERM"]
    with Agent(tmp_path, "--max-processes=2", prefix=isolated) as agent:
        outer = agent.process.pid
        (inner,) = Path(f"/proc/{outer}/task/{outer}/children").read_text().split()
        inside = ["nsenter", f"--target={inner}", "--pid", "--mount"]
        script = ["fork", "pause", "end"] * 2 + ["pause"]
        job = subprocess.Popen([*inside, *cgroup.wrap([PUPPET, *script])], stdout=subprocess.PIPE)
        pids = {int(job.stdout.readline()) for _ in range(3)}
        watched = agent.pids_in(cgroup)
        assert len(watched) == 2
        assert agent.metric("processes_over_cap") == 1
        assert "--max-processes" in agent.log()
        child = max(watched)
        subprocess.run([*inside, "sh", "-c", f"kill -USR1 {child}"], check=True)
        eventually(lambda: agent.pids_in(cgroup) == pids - {child}, "the waiting process")
        os.kill(int(inner), signal.SIGTERM)
        assert agent.process.wait(TIMEOUT) == 0


def test_one_users_processes_cannot_fill_the_cap_for_another(cgroup, tmp_path):
    isolated = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child=TERM"]
    with (
        Agent(tmp_path, "--max-processes=2", prefix=isolated) as agent,
        open_folder(PUPPET) as folder,
    ):
        outer = agent.process.pid
        (inner,) = Path(f"/proc/{outer}/task/{outer}/children").read_text().split()

        def start(*command):
            inside = ["nsenter", f"--target={inner}", "--pid", "--mount", *cgroup.wrap(command)]
            return int(subprocess.Popen(inside, stdout=subprocess.PIPE).stdout.readline())

        early = [start(PUPPET, "pause") for _ in range(3)]
        assert agent.pids_in(cgroup) == set(early[:2])
        late = start(*AS_NOBODY, folder / "puppet", "pause")
        assert agent.pids_in(cgroup) == {early[0], late}
        assert agent.metric("processes_over_cap") == 2
        os.kill(int(inner), signal.SIGTERM)
        assert agent.process.wait(TIMEOUT) == 0
