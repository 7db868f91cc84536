"""At the default interval, a calm node is sampled rarely, and a change is still seen at once."""

import json
import time

import pytest

from harness import MIB, Agent, Puppet, eventually


def is_skipping(agent):
    """Each scrape takes a sample, if the last one was skipped."""
    before = agent.metric("samples_total")
    time.sleep(3)
    return agent.metric("samples_total") <= before + 1


@pytest.mark.host_only
def test_a_leak_or_an_end_in_a_calm_job_is_seen_at_once(own_cgroup, disk_file, tmp_path):
    """The leak displaces page cache, so the cgroup's total charge does not move."""
    with (
        own_cgroup.child(128 * MIB) as leaking,
        own_cgroup.child(1024 * MIB) as ending,
        Agent(tmp_path / "paced", interval=None) as paced,
        Agent(tmp_path / "fixed", interval="1s") as fixed,
    ):
        cached = disk_file(160 * MIB, holes=True)
        leaker = Puppet(leaking, f"alloc 8 map-file {cached} read free pause leak 8")
        ender = Puppet(ending, "alloc 8 pause")  # too small for its end to move a domain
        leaker.paused()
        ender.paused()
        assert leaking.usage() > 120 * MIB

        eventually(lambda: is_skipping(paced), "skipped samples")
        assert fixed.metric("samples_total") > paced.metric("samples_total")
        time.sleep(2.5)
        assert time.time() - paced.metric("last_sample_timestamp_seconds") < 1.5

        ender.resume()  # Slurm's epilog asks for the record 3 s later
        eventually(lambda: json.loads(paced.get("/api/v1/jobs")), "its record", timeout=3)

        leaker.resume()
        leaker.process.wait()
        warned = [
            eventually(lambda a=agent: a.kills(leaking), "the report")[0]["warning_seconds"]
            for agent in (paced, fixed)
        ]
    assert warned[0] > warned[1] - 1.5  # the two do not sample at the same moments
