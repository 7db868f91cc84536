"""Real OOM kills, and the reports that they leave."""

import json
import shutil
import signal
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import MIB, ROOT, Agent, Puppet, eventually

pytestmark = pytest.mark.any_hierarchy


def kill_one(own_cgroup):
    with own_cgroup.child(16 * MIB) as cgroup:
        assert Puppet(cgroup, "alloc 64").process.wait() == -signal.SIGKILL
    return cgroup


def test_the_victim_is_not_the_process_that_allocated(agent, own_cgroup):
    with own_cgroup.child(100 * MIB) as cgroup:
        puppet = Puppet(cgroup, "fork name big alloc 70 pause end pause alloc 45 pause")
        (big,) = {puppet.paused(), puppet.paused()} - {puppet.pid}
        agent.fresh()
        assert agent.metric("oom_kills_total", workload="puppet") == 0
        puppet.resume()
        eventually(lambda: agent.kills(cgroup), "the report")
        agent.fresh()
        report, *later = agent.kills(cgroup)
        # If the victim is slow to exit, the kernel can kill again.
        assert 1 + len(later) == cgroup.oom_kills()
    assert report["schema"] == 1
    assert (report["kind"], report["limit_bytes"]) == ("cgroup", 100 * MIB)
    assert (report["victim"]["pid"], report["victim"]["comm"]) == (big, "big")
    assert 69 * MIB <= report["victim"]["rss_anon_bytes"] < 72 * MIB
    assert report["trigger_pid"] == puppet.pid
    when = datetime.fromisoformat(report["time"].replace("Z", "+00:00"))
    assert abs((datetime.now(timezone.utc) - when).total_seconds()) < 120
    assert json.loads((agent.state / "kills" / f"{report['id']}.json").read_text()) == report
    agent.fresh()
    assert agent.metric("oom_kills_total", workload="puppet") == 1 + len(later)


@pytest.mark.host_only
def test_the_report_has_the_culprit_and_what_was_forecast(agent, own_cgroup):
    with own_cgroup.child(140 * MIB) as cgroup:
        puppet = Puppet(cgroup, "fork alloc 90 pause end sleep 1500 leak 12")
        big = puppet.paused()
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    assert report["victim"]["pid"] == report["domain"]["forecast"]["victim_pid"] == big
    assert report["culprit"]["pid"] == puppet.pid
    assert report["domain"]["diagnosis"]["cause"] == "main_growth"
    assert report["warning_seconds"] > 0
    assert any(moment["seconds_to_kill"] for moment in report["history"])


@pytest.mark.host_only
@pytest.mark.parametrize("source", ["ebpf", "procfs"])
def test_a_kill_in_mid_sample_is_told_against_the_state_before_it(own_cgroup, tmp_path, source):
    """At this interval the agent is sampling for much of the time."""
    with Agent(tmp_path, "--source", source, interval="10ms") as agent:
        for _ in range(30):
            with own_cgroup.child(8 * MIB) as cgroup:
                puppet = Puppet(cgroup, "alloc 6 pause alloc 8")
                puppet.paused()
                eventually(
                    lambda: (agent.domain_of(cgroup) or {}).get("anon_bytes", 0) > 5 * MIB, "it"
                )
                puppet.resume()
                (report,) = eventually(lambda: agent.kills(cgroup), "the report")
            assert report["victim"]["pid"] == puppet.pid
            assert report["history"][-1]["used_bytes"] > 5 * MIB


def test_oom_score_adj_decides_the_victim(agent, own_cgroup):
    with own_cgroup.child(125 * MIB) as cgroup:  # the kernel rounds it to thousands of pages
        puppet = Puppet(cgroup, "alloc 10 fork pause end pause alloc 200")
        (small,) = {puppet.paused(), puppet.paused()} - {puppet.pid}
        Path(f"/proc/{small}/oom_score_adj").write_text("1000")
        agent.fresh()
        assert agent.domain_of(cgroup)["forecast"]["victim_pid"] == small
        puppet.resume()
        reports = eventually(lambda: len(agent.kills(cgroup)) == 2 and agent.kills(cgroup), "kills")
    assert [r["victim"]["pid"] for r in reports] == [small, puppet.pid]


def test_the_report_names_the_ancestor_that_ran_out(agent, own_cgroup):
    with own_cgroup.child(32 * MIB) as top, top.child(256 * MIB) as leaf:
        Puppet(leaf, "thread-write alloc 128").process.wait()
    (report,) = eventually(lambda: agent.kills(top), "the report")
    assert report["victim"]["cgroup"] == leaf.path


def test_a_killed_thread_is_reported_as_its_process(agent, own_cgroup):
    with own_cgroup.child(32 * MIB) as cgroup:
        puppet = Puppet(cgroup, "leave-main-thread sleep 200 alloc 128")
        puppet.process.wait()
    (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    assert report["victim"]["pid"] == puppet.pid


def test_a_plain_sigkill_is_no_oom_kill(agent, own_cgroup):
    with own_cgroup.child(64 * MIB) as cgroup:
        puppet = Puppet(cgroup, "alloc 56 pause")
        agent.process_of(puppet.paused())
        puppet.process.kill()
        puppet.process.wait()
    assert puppet.pid in [p["pid"] for p in agent.fresh()["ended_processes"]]
    assert puppet.pid not in [report["victim"]["pid"] for report in agent.kills()]


def test_an_unwatched_victim_is_reported_too(agent, own_cgroup):
    with own_cgroup.child(16 * MIB) as cgroup:
        subprocess.run(cgroup.wrap(["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]))
    (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    assert (report["victim"]["comm"], report["victim"]["workload"]) == ("dd", None)


def test_reports_are_bounded_and_outlive_cgroup_agent_and_damage(own_cgroup, tmp_path):
    with Agent(tmp_path, "--max-kill-reports", "3", interval="1h") as agent:
        paths = [kill_one(own_cgroup).path for _ in range(5)]

        def ours():  # another kill on the machine takes the place of the oldest
            return [report["cgroup"] for report in agent.kills() if report["cgroup"] in paths]

        eventually(lambda: paths[-1] in ours(), "the last report")
        kept = ours()
        assert kept == paths[-len(kept) :] and len(agent.kills()) == 3
        reports = agent.kills()
        agent.process.kill()
        agent.process.wait()
    files = sorted((agent.state / "kills").iterdir())
    assert len(files) == 3
    files[0].write_text(files[0].read_text()[:100])
    with Agent(tmp_path) as agent:
        assert [report for report in agent.kills() if report in reports] == reports[1:]
        assert f"{files[0]}: damaged" in agent.log()
        assert files[0].exists()


def test_a_version_1_report_is_served_as_it_was_stored(own_cgroup, tmp_path):
    shutil.copytree(ROOT / "tests/data/formats/v1/kills", tmp_path / "state" / "kills")
    (file,) = (tmp_path / "state" / "kills").iterdir()
    with Agent(tmp_path) as agent:
        assert json.loads(file.read_text()) in agent.kills()


def test_a_report_waits_out_a_full_disk(own_cgroup, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=256k none "$0" && exec "$@"', state]
    with Agent(tmp_path, prefix=["unshare", "--mount", *mount]) as agent:
        inside = Path(f"/proc/{agent.process.pid}/root{state}")
        (inside / "filler").write_bytes(b"1" * shutil.disk_usage(inside).free)
        cgroup = kill_one(own_cgroup)
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
        agent.fresh()
        (warning,) = [line for line in agent.log().splitlines() if "kill report kept" in line]
        assert "No space left on device" in warning
        assert agent.metric("write_failures_total") > 0
        (inside / "filler").unlink()
        eventually((inside / "kills" / f"{report['id']}.json").exists, "the file")
