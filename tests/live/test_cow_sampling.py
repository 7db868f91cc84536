"""Copies are counted, or estimated within a stated error, whatever else faults on the node."""

import contextlib
import os
import subprocess

import pytest

from harness import BUILD, MIB, OOMCAST, PAGE, PUPPET, Agent, Puppet, eventually, replay

SIZE = 64 * MIB
COUNTS_FLUSHES = os.uname().machine == "x86_64"
COPIER = "alloc 64 fork write pause end wait"


@contextlib.contextmanager
def flood(cgroup, name, kind):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(cgroup.wrap([BUILD / "tests" / "loops", name, kind]), **pipes) as loop:
        loop.stdin.write(b"\n")
        loop.stdin.flush()
        assert loop.stdout.readline()  # it has started
        yield loop.pid


def assert_copied(process, truth, tolerance):
    others = 64 * PAGE  # a fork also copies some pages of its stack and its libraries
    assert process["cow_copied_bytes"] == pytest.approx(truth, abs=max(tolerance * truth, others))
    assert abs(process["cow_copied_bytes"] - truth) <= (process["cow_error_bytes"] or MIB) + others


def test_a_quiet_job_keeps_its_counts_beside_a_flood_of_faults(cgroup, tmp_path):
    with Agent(tmp_path) as agent, flood(cgroup, "other", "fault"):
        eventually(lambda: agent.metric("cow_sampled"), "the budget to run out")
        puppet = Puppet(cgroup, "alloc 64 fork write alloc 32 shared 16 pause end wait write pause")
        child = agent.process_of(puppet.paused())
        assert_copied(child, SIZE, 0.02)
        assert agent.process_of(puppet.advance(child["pid"]))["cow_copied_bytes"] < 0.02 * SIZE
        assert agent.metric("probe_cpu_seconds_total") > 0


def test_a_process_that_floods_is_estimated(cgroup, tmp_path):
    with (
        Agent(tmp_path) as agent,
        flood(cgroup, "puppet-copies", "cow") as copier,
        flood(cgroup, "puppet-zeroes", "fault") as zeroer,
    ):

        def mostly_unhooked():
            seen = agent.process_of(copier)
            return seen["cow_estimated"] and seen["minor_faults"] * PAGE > 6 * SIZE and seen

        copying = eventually(mostly_unhooked, "estimated copies")
        zeroing = agent.process_of(zeroer)
    assert copying["cow_copied_bytes"] == pytest.approx(
        copying["minor_faults"] * PAGE - SIZE / 2, rel=0.05
    )
    assert (
        0
        < copying["cow_error_bytes"]
        < (0.1 if COUNTS_FLUSHES else 1.5) * copying["cow_copied_bytes"]
    )
    assert zeroing["cow_copied_bytes"] < MIB


@pytest.mark.host_only
def test_fault_budget_is_the_rate_up_to_which_counts_are_exact(cgroup, tmp_path):
    with Agent(tmp_path, "--fault-budget", "100000", interval="50ms") as agent:
        with flood(cgroup, "other", "fault"), flood(cgroup, "other", "cow"):
            eventually(lambda: agent.metric("cow_sampled"), "the budget to run out")
        eventually(lambda: not agent.metric("cow_sampled"), "exact counts again")
        seen = agent.process_of(Puppet(cgroup, COPIER).paused())
        assert_copied(seen, SIZE, 0.02)
        assert not seen["cow_estimated"] and seen["cow_error_bytes"] is None


@pytest.mark.host_only
def test_without_probes_a_large_process_is_estimated_from_a_sample_of_its_pages(
    own_cgroup, tmp_path
):
    recording = tmp_path / "job.oomcast"
    run = [OOMCAST, "run", "--quiet", "--source=procfs", "--interval=200ms", "--record", recording]
    script = "huge 4000 alloc 400 fork sleep 600 write sleep 600000 end wait"

    def copies():
        statuses = replay(recording, "--json") if recording.exists() else []
        return max(
            (p["cow_copied_bytes"] or 0 for s in statuses[-1:] for p in s["processes"]), default=0
        )

    with own_cgroup.child(6000 * MIB) as cgroup:
        subprocess.Popen(cgroup.wrap([*run, "--", PUPPET, *script.split()]))
        eventually(lambda: copies() > 360 * MIB, "the copies")
        assert copies() < 440 * MIB
