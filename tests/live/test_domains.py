"""Limits, unreclaimable memory and the forecast, in real cgroups."""

import statistics
import subprocess

import pytest

from harness import MIB, PUPPET, Agent, Puppet, eventually, rollup_bytes

pytestmark = pytest.mark.any_hierarchy

LEAK = 10  # MiB a second
FAR_LIMIT = 900 * MIB  # leaves the forecast as much time as it needs to appear


def settled(agent, cgroup, test, what):
    """memory.stat can lag by two seconds."""
    return eventually(lambda: (d := agent.domain_of(cgroup)) and test(d) and d, what)


def test_every_limited_level_is_a_domain_and_so_is_the_host(agent, own_cgroup):
    with own_cgroup.child(200 * MIB) as top, top.child() as middle, middle.child(300 * MIB) as leaf:
        process = agent.process_of(Puppet(leaf, "alloc 40 shared 24 pause").paused())
        assert process["cgroup"] == leaf.path
        assert agent.domain_of(middle) is None
        assert agent.domain_of(leaf)["limit_bytes"] == 300 * MIB
        domain = settled(agent, top, lambda d: d["unreclaimable_bytes"] >= 64 * MIB, "the memory")
        assert domain["limit_bytes"] == 200 * MIB
        assert domain["unreclaimable_bytes"] < 70 * MIB
        (host,) = [d for d in agent.status()["domains"] if d["kind"] == "host"]
        with open("/proc/meminfo") as meminfo:
            assert host["limit_bytes"] == int(meminfo.readline().split()[1]) * 1024


def test_page_cache_is_not_a_leak(agent, own_cgroup, disk_file):
    with own_cgroup.child(32 * MIB) as cgroup:
        Puppet(cgroup, f"map-file {disk_file(48 * MIB, holes=True)} read pause").paused()
        domain = settled(
            agent, cgroup, lambda d: d["diagnosis"]["cause"] == "page_cache", "a cause"
        )
        assert domain["unreclaimable_bytes"] < 4 * MIB
        assert domain["forecast"]["seconds_to_kill"] is None


def uses(agent, cgroup, least, most):
    """The cgroup's domain, once it has that many MiB that cannot be reclaimed."""
    return settled(
        agent, cgroup, lambda d: least <= d["unreclaimable_bytes"] / MIB < most, f"{least} MiB"
    )


@pytest.mark.parametrize("pages", ["alloc", "huge"])
def test_lazily_freed_pages_are_not_used_until_they_are_written_again(agent, own_cgroup, pages):
    """Pages that are written again stay on the file lists, where they look reclaimable."""
    with own_cgroup.child(128 * MIB) as cgroup:
        puppet = Puppet(cgroup, f"alloc 8 {pages} 64 pause free-lazily pause write pause")
        puppet.paused()
        uses(agent, cgroup, 71, 78)
        puppet.advance()
        # A host that reclaims idle memory can take free pages at any time, so ask what is left.
        cache = uses(agent, cgroup, 7, 14)["page_cache_bytes"]
        assert cache > rollup_bytes(puppet.pid, "LazyFree") - 2 * MIB
        process = agent.process_of(puppet.pid)
        assert process["rss_anon_bytes"] == pytest.approx(9 * MIB, abs=2 * MIB)
        rss = process["rss_anon_bytes"] + process["rss_file_bytes"]
        assert rss > rollup_bytes(puppet.pid, "Rss") - MIB
        puppet.advance()
        assert uses(agent, cgroup, 71, 78)["page_cache_bytes"] < 8 * MIB
        assert agent.process_of(puppet.pid)["rss_anon_bytes"] > 71 * MIB


def test_the_unmapped_parts_of_huge_pages_are_not_used(agent, own_cgroup):
    with own_cgroup.child(96 * MIB) as cgroup:
        puppet = Puppet(cgroup, "huge 64 pause punch pause alloc 64 pause")
        puppet.paused()
        uses(agent, cgroup, 63, 70)
        puppet.advance()
        agent.fresh()  # what memory.stat does not itemise counts from its second sample
        uses(agent, cgroup, 0, 6)
        puppet.advance()  # the kernel does free them, or else this would be killed
        uses(agent, cgroup, 63, 70)


def test_locked_file_pages_are_unreclaimable(agent, own_cgroup, disk_file):
    with own_cgroup.child(64 * MIB) as cgroup:
        Puppet(cgroup, f"map-file {disk_file(6 * MIB, holes=True)} lock pause").paused()
        domain = settled(agent, cgroup, lambda d: d["locked_file_bytes"] > 5 * MIB, "locked pages")
        assert domain["unreclaimable_bytes"] < 10 * MIB


def test_shm_is_the_one_that_the_job_sees(agent, cgroup):
    script = (
        'mount -t tmpfs -o size=50m shm /dev/shm && head -c 20M /dev/zero >/dev/shm/x && exec "$@"'
    )
    command = ["unshare", "--mount", "sh", "-c", script, "sh", PUPPET, "pause"]
    job = subprocess.Popen(cgroup.wrap(command), stdout=subprocess.PIPE)
    job.stdout.readline()
    found = [d for d in agent.fresh()["domains"] if d["kind"] == "shm"]
    assert (50 * MIB, 20 * MIB) in [(d["limit_bytes"], d["unreclaimable_bytes"]) for d in found]


def test_cgroup_paths_are_the_hosts_inside_a_cgroup_namespace(own_cgroup, cgroup, tmp_path):
    prefix = cgroup.wrap(["unshare", "--cgroup"])
    with Agent(tmp_path, prefix=prefix) as agent, own_cgroup.child(64 * MIB) as limited:
        assert agent.process_of(Puppet(limited, "pause").paused())["cgroup"] == limited.path
        assert agent.domain_of(limited)["limit_bytes"] == 64 * MIB


def forecast_error(domain):
    """The puppet keeps its mean rate however it is scheduled, so the truth needs no clock."""
    truth = domain["headroom_bytes"] / (LEAK * MIB)
    return abs(domain["forecast"]["seconds_to_kill"] - truth) / truth


def move_limit(agent, cgroup, seconds):
    """Sets the limit that many seconds of leaking away. Returns the first sample that has it."""
    limit = (cgroup.usage() // MIB + seconds * LEAK) * MIB
    cgroup.set_limit(limit)
    return settled(agent, cgroup, lambda d: d["limit_bytes"] == limit, "the new limit")


@pytest.mark.host_only
def test_a_straight_leak_is_forecast_at_the_ancestor_that_binds(agent, own_cgroup):
    def is_explained(domain):
        return domain["forecast"]["seconds_to_kill"] and domain["diagnosis"]["cause"] != "none"

    with own_cgroup.child(FAR_LIMIT) as top, top.child(1000 * MIB) as leaf:
        puppet = Puppet(leaf, f"fork leak {LEAK} end fork alloc 20 pause end pause")
        settled(agent, top, is_explained, "a forecast with a cause")
        move_limit(agent, top, 10)
        top.set_swap(0)
        samples = {}

        def is_killed():
            status = agent.status()
            if leaf.oom_kills():
                return True
            samples[status["monotonic_seconds"]] = status["domains"]
            return False

        eventually(is_killed, "the kill")
        (report,) = eventually(lambda: agent.kills(top), "the report")

    errors = []
    for domains in samples.values():
        (domain,) = [d for d in domains if d["cgroup"] == top.path]
        if not 0.15 < domain["headroom_bytes"] / (10 * LEAK * MIB) < 0.6:
            continue
        ours = [d for d in domains if d["cgroup"].startswith(top.path)]
        assert [d for d in ours if d["runs_out_first"]] == [domain]
        assert domain["forecast"]["victim_pid"] == report["victim"]["pid"] != puppet.pid
        assert domain["diagnosis"]["cause"] == "worker_growth"
        errors.append(forecast_error(domain))
        (host,) = [d for d in domains if d["kind"] == "host"]
        others_grow = host["forecast"]["growth_bytes_per_second"] > 1.25 * LEAK * MIB
        assert host["forecast"]["seconds_to_kill"] is None or others_grow
    assert statistics.median(errors) < 0.1
    leaker = report["victim"]["pid"]
    (trend,) = [p for p in report["processes"] if p["pid"] == leaker]
    assert trend["rss_growth_bytes_per_second"] == pytest.approx(LEAK * MIB, rel=0.1)
    assert trend["rss_monotonicity"] > 0.9


@pytest.mark.host_only
def test_a_changed_limit_moves_the_forecast_at_once(agent, own_cgroup):
    def is_accurate(domain):
        return domain["forecast"]["seconds_to_kill"] and forecast_error(domain) < 0.1

    with own_cgroup.child(FAR_LIMIT) as cgroup:
        Puppet(cgroup, f"leak {LEAK}")
        settled(agent, cgroup, is_accurate, "an accurate forecast")
        seconds_left = (FAR_LIMIT - cgroup.usage()) // (LEAK * MIB)
        for seconds in (seconds_left // 4, seconds_left // 2):
            assert forecast_error(move_limit(agent, cgroup, seconds)) < 0.25
