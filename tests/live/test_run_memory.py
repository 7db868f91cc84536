"""What `oomcast run` finds out, as root and as a user with only the static binary."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from cgroups import Cgroup
from demo import torch_facts
from harness import (
    AS_NOBODY,
    BUILD,
    MIB,
    OOMCAST,
    PUPPET,
    ROOT,
    TIMEOUT,
    TORCH_PYTHONS,
    Agent,
    Puppet,
    eventually,
    first_message,
    replay,
    unwrapped,
)


class User:
    def __init__(self, home, root):
        self.home, self.source = home, "ebpf" if root else "procfs"
        self.oomcast = [OOMCAST] if root else [*AS_NOBODY, home / "oomcast-static"]
        self.puppet = home / "puppet"

    def command(self, flags, *command):
        files = ["--summary", self.home / "summary.json", "--record", self.home / "job.oomcast"]
        return [*self.oomcast, "run", *files, *flags.split(), "--", *command]

    def run(self, cgroup, flags, *command):
        """Exit status, standard error and the summary."""
        whole = cgroup.wrap(self.command(flags, *command))
        done = subprocess.run(whole, capture_output=True, text=True, timeout=TIMEOUT, cwd=self.home)
        summary = json.loads((self.home / "summary.json").read_text())
        assert summary["source"] == self.source
        return done.returncode, done.stderr, summary


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        for file in (BUILD / "oomcast-static", PUPPET, ROOT / "examples" / "leaky_job.py"):
            shutil.copy(file, name)
        yield Path(name)


@pytest.fixture
def nobody(home):
    return User(home, root=False)


# Under emulation, loading the probes can take longer than `run` waits for its watcher.
@pytest.fixture(params=[pytest.param("root", marks=pytest.mark.host_only), "nobody"])
def user(request, home):
    return User(home, root=request.param == "root")


@pytest.mark.host_only
def test_the_static_binary_needs_no_other_file(own_cgroup, home):
    result = subprocess.run(["chroot", home, "/oomcast-static", "--version"], capture_output=True)
    assert result.stdout.startswith(b"oomcast ")


@pytest.mark.host_only
@pytest.mark.parametrize("limit", [None, 512 * MIB])
def test_the_peak_counts_shared_pages_once_and_copies_too(user, own_cgroup, limit):
    script = "alloc 100 fork sleep 500 write sleep 2500 end fork sleep 3000 end wait wait"
    with own_cgroup.child(limit) as cgroup:
        status, _, summary = user.run(cgroup, "--interval 100ms", user.puppet, *script.split())
    facts = summary["run"]
    assert status == 0 and facts["peak_estimated"] == (limit is None)
    assert facts["peak_bytes"] == pytest.approx(205 * MIB, rel=0.1)
    assert facts["peak_summed_rss_bytes"] > 300 * MIB
    assert facts["peak_bytes"] < facts["ask_for_bytes"] < 1.3 * facts["peak_bytes"]
    _, copier, sleeper = sorted(summary["processes"], key=lambda p: (p["parent_pid"], p["pid"]))
    assert copier["cow_copied_bytes"] == pytest.approx(100 * MIB, rel=0.05)
    assert sleeper["cow_copied_bytes"] < MIB
    assert copier["cow_estimated"] == (user.source == "procfs")
    assert (copier["mmap_bytes"] is None) == (user.source == "procfs")


@pytest.mark.host_only
def test_a_peak_shorter_than_an_interval(user, cgroup):
    _, _, summary = user.run(cgroup, "--interval 1m", user.puppet, "sleep", "300", "alloc", "80")
    assert summary["run"]["peak_bytes"] == pytest.approx(80 * MIB, rel=0.1)


@pytest.mark.any_hierarchy
def test_a_kill_is_explained(user, own_cgroup):
    script = "fork name puppet-leak sleep 1000 leak 16 end wait sleep 500"
    with own_cgroup.child(96 * MIB) as cgroup:
        _, errors, summary = user.run(cgroup, "--interval 200ms", user.puppet, *script.split())
        assert cgroup.oom_kills() == 1
    (kill,) = summary["kills"]
    assert (kill["cgroup"], kill["victim"]["comm"]) == (cgroup.path, "puppet-leak")
    assert kill["witness"] == {"ebpf": "probe", "procfs": "counter"}[user.source]
    assert re.search(r"Kill +OOM kill.*puppet-leak.*96 MiB", unwrapped(errors))
    assert replay(user.home / "job.oomcast", "--kills") == [kill]


@pytest.mark.any_hierarchy
def test_root_enforces_the_limit_and_an_orphan_stays_under_it(home, cgroup):
    def run(script):
        user = User(home, root=True)
        flags = "--memory-limit 64M --source procfs --interval 200ms"
        with open(home / "log", "w") as log:
            command = cgroup.wrap(user.command(flags, user.puppet, *script.split()))
            status = subprocess.run(command, stdout=log, stderr=log, timeout=TIMEOUT).returncode
        return status, json.loads((home / "summary.json").read_text())

    def children():
        return [path for path in cgroup.folder.iterdir() if path.is_dir()]

    status, summary = run("fork pause alloc 128 end sleep 1000 alloc 128")
    assert status == -signal.SIGKILL
    assert [kill["limit_bytes"] for kill in summary["kills"]] == [64 * MIB]
    (orphan,) = [process["pid"] for process in summary["run"]["left_running"]]
    assert re.search(rf"Left running +puppet \(pid {orphan}\)", (home / "log").read_text())
    (folder,) = [path for path in children() if not path.name.endswith("-watcher")]
    left = Cgroup(cgroup.mount, f"{cgroup.path}/{folder.name}", cgroup.v2)
    assert left.pids() == [orphan]
    os.kill(orphan, signal.SIGUSR1)
    eventually(lambda: not left.pids(), "the orphan's end")
    assert left.oom_kills() == 2
    if cgroup.v2:  # it takes no process while its children have the controller
        cgroup.write("cgroup.subtree_control", "-memory")
    assert run("sleep 1")[0] == 0 and children() == []


@pytest.mark.host_only
def test_a_user_is_told_that_the_limit_is_only_forecast_against(nobody, cgroup):
    command = ["timeout", "4", nobody.puppet, "leak", "30"]
    status, errors, summary = nobody.run(cgroup, "--interval 200ms --memory-limit 100M", *command)
    assert status == 124 and summary["kills"] == []
    assert "only forecasts against 100 MiB" in errors and "not enforced) runs out in" in errors
    assert [d["limit_bytes"] for d in summary["domains"] if not d["limit_enforced"]] == [100 * MIB]


@pytest.mark.host_only
@pytest.mark.parametrize("near_the_limit", [True, False])
def test_a_recording_that_stops_short(nobody, own_cgroup, near_the_limit):
    """cgroup v1 has no group kill: the test does what the kernel would. The VM has the real one."""
    recording = nobody.home / "job.oomcast"
    with own_cgroup.child((128 if near_the_limit else 320) * MIB) as cgroup:
        command = cgroup.wrap(nobody.command("--interval 100ms", nobody.puppet, "leak", "24"))
        job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "runs out in" in first_message(job.stderr)
        assert replay(recording, "--kills") == []
        while near_the_limit and not cgroup.oom_kills():
            time.sleep(0.001)
    job.wait()
    kills = replay(recording, "--kills")
    assert [kill["domain"]["diagnosis"]["cause"] for kill in kills] == [
        "main_growth"
    ] * near_the_limit


@pytest.mark.host_only
def test_a_user_learns_why_a_real_job_was_killed(nobody, own_cgroup):
    python = TORCH_PYTHONS["debian"]
    _, import_mib = torch_facts(str(python))
    with own_cgroup.child((import_mib + 700) * MIB) as cgroup:
        _, errors, summary = nobody.run(cgroup, "--interval 500ms", python, "leaky_job.py")
    kill = summary["kills"][0]
    assert kill["domain"]["diagnosis"]["cause"] == "cow" and kill["warning_seconds"] > 0
    assert kill["victim"]["role"] in ("trainer", "worker")
    assert {p["worker"] for p in summary["processes"] if p["role"] == "worker"} == {0, 1, 2, 3}
    for expected in ("runs out in", "an estimate", "NumPy", "rank 0: trainer", "Next time"):
        assert expected in errors


@pytest.mark.host_only
def test_the_agent_says_loudly_that_it_has_no_probes(own_cgroup, tmp_path):
    with (
        Agent(tmp_path, prefix=["setpriv", "--bounding-set=-all"]) as agent,
        own_cgroup.child(48 * MIB) as cgroup,
    ):
        assert "WITHOUT eBPF" in agent.log() and "CAP_BPF" in agent.log()
        assert agent.metric("build_info", source="procfs") == 1
        puppet = Puppet(cgroup, "pause alloc 96")
        assert agent.process_of(puppet.paused())["mmap_bytes"] is None
        puppet.resume()
        (kill,) = eventually(lambda: agent.kills(cgroup), "the kill")
        assert (kill["victim"]["pid"], kill["witness"]) == (puppet.pid, "counter")


@pytest.mark.any_hierarchy
def test_doctor(user, own_cgroup):
    small_shm = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64m x /dev/shm; exec "$@"',
    ]
    with own_cgroup.child(200 * MIB) as cgroup:
        command = cgroup.wrap([*small_shm, "sh", *user.oomcast, "doctor", "--json"])
        found = {f["name"]: f for f in json.loads(subprocess.check_output(command))["findings"]}
    assert {"kernel", "BTF", "cgroups", "probe cow", "probe oom_kill"} <= set(found)
    assert f"200 MiB on cgroup {cgroup.path}" in found["memory limit"]["detail"]
    assert "64 MiB" in found["/dev/shm"]["detail"] and found["/dev/shm"]["grade"] == "warn"
    for name in ("capabilities", "source", "probe mappings", "--memory-limit"):
        assert found[name]["grade"] == ("ok" if user.source == "ebpf" else "warn")
    assert all(f["fix"] for f in found.values() if f["grade"] != "ok")


@pytest.mark.host_only
@pytest.mark.parametrize("flags", ["", "--stacks"])
def test_as_root_it_takes_under_10_mib_of_the_limit_and_has_the_probes(own_cgroup, home, flags):
    with own_cgroup.child(200 * MIB) as cgroup:
        script = 'for pid in $(cat /proc/$PPID/task/$PPID/children); do grep -qx $pid "$0"; done'
        procs = cgroup.folder / "cgroup.procs"
        status, _, _ = User(home, root=True).run(cgroup, flags, "sh", "-ec", script, procs)
        assert status == 0, "the watcher is back in the job's cgroup"
        peak = cgroup.read("memory.peak" if cgroup.v2 else "memory.max_usage_in_bytes")
    assert int(peak) < 10 * MIB
