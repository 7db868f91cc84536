"""What needs a machine of its own: swap, a host-wide OOM, sysctls, and the fallback hooks."""

import contextlib
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    EXACT_COW,
    MIB,
    OOMCAST,
    PUPPET,
    ROOT,
    Agent,
    Puppet,
    eventually,
    oomcast,
    open_folder,
    replay,
)


@pytest.fixture(autouse=True)
def only_in_the_vm():
    if "oomcast_test_vm" not in Path("/proc/cmdline").read_text():
        pytest.fail("these tests disturb the whole machine: run them through tests/vm/run.py")


@contextlib.contextmanager
def swap():
    subprocess.run(["mkswap", "-q", "/dev/disk-swap"], check=True)
    subprocess.run(["swapon", "/dev/disk-swap"], check=True)
    try:
        yield
    finally:
        subprocess.run(["swapoff", "/dev/disk-swap"], check=True)


@pytest.mark.parametrize(
    ("hook", "disabled"),
    [
        ("fentry/do_wp_page", ["page_fault_user"]),
        ("kprobe/do_wp_page", ["page_fault_user", "fentry/do_wp_page"]),
    ],
)
def test_cow_without_the_x86_tracepoints(cgroup, tmp_path, hook, disabled):
    with Agent(tmp_path, EXACT_COW, *(f"--disable-hook={name}" for name in disabled)) as agent:
        (cow,) = [p for p in agent.status()["health"]["probes"] if p["name"] == "cow"]
        assert cow["attached"] and hook in cow["detail"]
        script = "alloc 64 fork write zero-pages 32 write pause end wait write pause"
        puppet = Puppet(cgroup, script)
        child = puppet.paused()
        assert agent.process_of(child)["cow_copied_bytes"] == pytest.approx(64 * MIB, rel=0.02)
        assert agent.process_of(puppet.advance(child))["cow_copied_bytes"] < MIB


def test_a_group_kill_is_one_report_with_each_victim_once(agent, own_cgroup):
    with own_cgroup.child(64 * MIB) as cgroup:
        cgroup.write("memory.oom.group", 1)
        puppet = Puppet(cgroup, "name puppet-group " + "fork pause end " * 4 + "pause alloc 128")
        pids = [puppet.paused() for _ in range(5)]
        agent.fresh()
        puppet.resume()
        puppet.process.wait()
    agent.fresh()
    (report,) = agent.kills(cgroup)
    assert report["group_kill"] and report["victim"]["pid"] == puppet.pid
    assert sorted(victim["pid"] for victim in report["victims"]) == sorted(pids)
    assert agent.metric("oom_kills_total", workload="puppet-group") == 5


def test_a_group_above_the_level_that_ran_out_makes_no_group_kill(agent, own_cgroup):
    with own_cgroup.child(256 * MIB) as top, top.child(32 * MIB) as leaf:
        top.write("memory.oom.group", 1)
        assert Puppet(leaf, "alloc 64").process.wait() == -signal.SIGKILL
        (report,) = eventually(lambda: agent.kills(leaf), "the report")
    assert not report["group_kill"]


@pytest.mark.any_hierarchy
def test_swap_adds_to_the_room_before_a_kill(agent, own_cgroup):
    with swap(), own_cgroup.child(48 * MIB, swap=48 * MIB) as cgroup:
        puppet = Puppet(cgroup, "alloc 64 pause leak 4")
        puppet.paused()

        def swapped():
            domain = agent.domain_of(cgroup)
            return (
                domain
                and domain["unreclaimable_bytes"] + domain["swap_bytes"] > 62 * MIB
                and domain
            )

        domain = eventually(swapped, "swap to be counted")
        assert domain["swap_limit_bytes"] == 48 * MIB
        assert domain["headroom_bytes"] == pytest.approx(32 * MIB, abs=4 * MIB)
        puppet.resume()
        assert puppet.process.wait() == -signal.SIGKILL
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    victim = report["victim"]
    assert victim["rss_anon_bytes"] + victim["swap_bytes"] == pytest.approx(96 * MIB, rel=0.1)
    # Emulation keeps no steady pace, so this asks only that the forecast looked past the RAM limit.
    in_swap = [m for m in report["history"] if m["used_bytes"] > 64 * MIB]
    assert any((moment["seconds_to_kill"] or 0) > 1 for moment in in_swap)


@pytest.mark.any_hierarchy
@pytest.mark.parametrize("script", ["alloc 96 free-lazily", "huge 96 punch"])
def test_reclaimable_anonymous_pages_count_in_no_domain(agent, own_cgroup, script):
    """Only a machine of its own has a host that is quiet enough."""

    def used():
        domains = agent.fresh()["domains"]
        (host,) = [d for d in domains if d["kind"] == "host"]
        (ours,) = [d for d in domains if d["cgroup"] == cgroup.path]
        return ours["unreclaimable_bytes"], host["unreclaimable_bytes"]

    with own_cgroup.child(160 * MIB) as cgroup:
        puppet = Puppet(cgroup, f"pause {script} pause")
        puppet.paused()
        before = used()
        puppet.advance()
        assert cgroup.usage() > 80 * MIB
        eventually(lambda: used()[0] - before[0] < 4 * MIB, "memory.stat to catch up")
        assert used()[1] - before[1] < 32 * MIB  # free pages on a CPU's own list are not available


def test_memory_peak_keeps_a_charge_that_is_gone(own_cgroup):
    with own_cgroup.child(160 * MIB) as cgroup:
        Puppet(cgroup, "huge 96 free pause").paused()
        assert cgroup.usage() < 8 * MIB
        assert int(cgroup.read("memory.peak")) == pytest.approx(98 * MIB, abs=3 * MIB)


def test_an_ancestors_swap_limit_binds(agent, own_cgroup):
    with (
        swap(),
        own_cgroup.child(256 * MIB, swap=8 * MIB) as top,
        top.child(32 * MIB, swap=64 * MIB) as leaf,
    ):
        agent.process_of(Puppet(leaf, "pause").paused())
        assert agent.domain_of(leaf)["swap_limit_bytes"] == 8 * MIB


def test_a_job_throttled_at_memory_high_is_stuck_not_doomed(agent, own_cgroup):
    with own_cgroup.child(256 * MIB) as cgroup:
        cgroup.write("memory.high", 32 * MIB)
        Puppet(cgroup, "leak 20")
        domain = eventually(
            lambda: (d := agent.domain_of(cgroup)) and d["thrashing"] and d, "a stall"
        )
    assert domain["forecast"]["seconds_to_kill"] is None
    assert "memory.high" in domain["diagnosis"]["evidence"]


def test_a_reused_pid_is_a_new_process(agent, cgroup):
    first = Puppet(cgroup, "pause alloc 32 free fork pause end wait")
    first.paused()
    second = Puppet(cgroup, "pause fork pause end wait")
    second.paused()
    old = first.advance()
    agent.process.send_signal(signal.SIGSTOP)
    first.resume(old)
    first.process.wait()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(old - 1))
    new = second.advance()
    agent.process.send_signal(signal.SIGCONT)
    assert new == old
    assert agent.process_of(new)["parent_pid"] == second.pid
    (ended,) = [p for p in agent.status()["ended_processes"] if p["pid"] == old]
    assert ended["parent_pid"] == first.pid


def test_a_host_wide_oom_is_the_hosts_even_inside_a_limited_cgroup(agent, own_cgroup):
    with own_cgroup.child(8192 * MIB) as cgroup:
        puppet = Puppet(cgroup, "pause leak 40")
        Path(f"/proc/{puppet.paused()}/oom_score_adj").write_text("500")
        puppet.resume()
        assert puppet.process.wait() == -signal.SIGKILL
    (report,) = eventually(lambda: [r for r in agent.kills() if r["kind"] == "host"], "the report")
    assert (report["cgroup"], report["victim"]["pid"]) == ("", puppet.pid)
    assert report["domain"]["forecast"]["victim_pid"] == puppet.pid
    assert any(moment["seconds_to_kill"] for moment in report["history"])
    assert agent.get("/healthz") == "ok\n"


def test_a_group_kill_takes_oomcast_run_but_not_its_report(own_cgroup, tmp_path):
    recording = tmp_path / "job.oomcast"
    flags = ["--source", "procfs", "--interval", "500ms", "--record", recording]
    with own_cgroup.child(64 * MIB) as cgroup:
        cgroup.write("memory.oom.group", 1)
        command = cgroup.wrap([OOMCAST, "run", *flags, "--", PUPPET, "leak", "6"])
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == -signal.SIGKILL and "oomcast summary" not in result.stderr
    (kill,) = replay(recording, "--kills")
    assert (kill["witness"], kill["cgroup"]) == ("silence", cgroup.path)
    assert kill["victim"]["comm"] == "puppet"


def test_a_fork_storm_that_reuses_pids_and_overflows_the_ring(cgroup, tmp_path):
    limit = Path("/proc/sys/kernel/pid_max")
    usual = limit.read_text()
    with Agent(tmp_path, interval="1s") as agent:
        puppet = Puppet(cgroup, "fork pause end wait renames 12000 storm 400 fork pause end wait")
        first = puppet.paused()
        agent.process_of(first)
        agent.process.send_signal(signal.SIGSTOP)
        limit.write_text(str(max(first, 300) + 100))  # PIDs go round, from 300
        second = puppet.advance(first)
        limit.write_text(usual)
        agent.process.send_signal(signal.SIGCONT)
        assert agent.pids_in(cgroup) == {puppet.pid, second}
        assert agent.metric("lost_events_total", ring="lifecycle") > 0


def test_the_agent_answers_while_the_host_thrashes(agent, cgroup, disk_file):
    def available():
        return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) >> 10

    reader = Puppet(cgroup, f"map-file {disk_file(96 * MIB)} pause " + "read " * 10000)
    reader.paused()
    Puppet(cgroup, f"alloc {available() - 24} pause").paused()
    reader.resume()
    pages = 96 * MIB // 4096

    def rereads():
        return agent.process_of(reader.pid)["major_faults"] > pages

    assert eventually(rereads, "the file to be read a second time") and agent.get("/healthz")


LEAK = "import time\nkept = []\nwhile True: kept.append(b'1' * (1 << 18)); time.sleep(0.12)"


@pytest.fixture
def yamas_default():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    usual = scope.read_text()
    scope.write_text("1")
    yield
    scope.write_text(usual)


@pytest.mark.slow
def test_watch_forecasts_under_yamas_default_and_says_what_is_missing(own_cgroup, yamas_default):
    with open_folder(OOMCAST) as home, own_cgroup.child(120 * MIB) as cgroup:
        job = subprocess.Popen(cgroup.wrap([*AS_NOBODY, "/usr/bin/python3", "-c", LEAK]))
        eventually(lambda: cgroup.usage() > 20 * MIB, "growth")
        watch = [*AS_NOBODY, home / "oomcast", "watch", str(job.pid)]
        text = subprocess.run(watch, capture_output=True, text=True, timeout=600).stderr
    print(text)
    introduction, rest = text.split("runs out in", 1)
    assert "no holder can be named" in introduction and "ptrace_scope=0" in introduction
    assert "killed; the job ended" in rest and "Holder" not in rest


@pytest.mark.slow
def test_the_extension_names_the_holder_under_yamas_default(own_cgroup, yamas_default):
    with open_folder(OOMCAST) as home, own_cgroup.child(300 * MIB) as cgroup:
        shutil.copytree(ROOT / "python", home / "python")
        own = {"HOME": str(home), "PATH": f"{home}:/usr/bin", "PYTHONPATH": str(home / "python")}
        shell = [
            *AS_NOBODY,
            "/usr/bin/python3",
            "-m",
            "IPython",
            "-c",
            f"%load_ext oomcast\n{LEAK}",
        ]
        done = subprocess.run(
            cgroup.wrap(shell), env=own, capture_output=True, text=True, timeout=900
        )
    print(done.stderr)
    assert "kept (list)" in done.stderr and "ptrace_scope" not in done.stderr


@pytest.mark.slow  # beside the other suites, the VM gets too little CPU for a census
def test_run_names_the_holder_without_root_under_yamas_default(own_cgroup, yamas_default):
    with open_folder(OOMCAST) as home, own_cgroup.child(400 * MIB) as cgroup:
        recording = home / "job.oomcast"
        run = [*AS_NOBODY, home / "oomcast", "run", "--quiet", "--record", recording, "--"]
        subprocess.Popen(cgroup.wrap([*run, "/usr/bin/python3", "-c", LEAK]))

        def first_holder():
            time.sleep(3)
            last = oomcast("replay", "--json", recording).stdout.splitlines()[-1:]
            found = [
                d["diagnosis"]["holders"] for line in last for d in json.loads(line)["domains"]
            ]
            return next((holders[0] for holders in found if holders), None)

        holder = eventually(first_holder, "a holder", 240)
        peek = subprocess.run([*AS_NOBODY, "sh", "-c", f": </proc/{holder['pid']}/mem"])
    assert holder["name"] == "kept" and peek.returncode != 0
