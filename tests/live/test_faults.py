"""The agent on a node where things go wrong."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import BUILD, MIB, PUPPET, Agent, Puppet, eventually, replay, status_field

pytestmark = pytest.mark.host_only

CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE = 2, 19
BPFTOOL = (BUILD / "CMakeCache.txt").read_text().split("BPFTOOL:FILEPATH=")[1].split("\n")[0]


def programs_of(pid):
    found = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError, IndexError):  # closed meanwhile, or no BPF program
            found.append(path.read_text().split("prog_id:")[1].split()[0])
    return found


def test_a_burst_of_kills_reports_every_victim_once(own_cgroup, tmp_path):
    with Agent(tmp_path, interval="1s") as agent, contextlib.ExitStack() as stack:
        cgroups = [stack.enter_context(own_cgroup.child(8 * MIB)) for _ in range(100)]
        job = {"SLURM_JOB_ID": str(os.getpid())}  # tells these kills from others on the machine
        puppets = [Puppet(cgroup, "pause alloc 32", env=os.environ | job) for cgroup in cgroups]
        expected = sorted((p.paused(), c.path) for p, c in zip(puppets, cgroups, strict=True))
        agent.fresh()
        for puppet in puppets:
            puppet.resume()
        assert {puppet.process.wait() for puppet in puppets} == {-signal.SIGKILL}
        agent.fresh()
        paths = {cgroup.path for cgroup in cgroups}
        reports = [report for report in agent.kills() if report["cgroup"] in paths]
        assert sorted((v["pid"], r["cgroup"]) for r in reports for v in r["victims"]) == expected
        counted = agent.metrics("oom_kills_total", hpc_job=job["SLURM_JOB_ID"])
        assert sum(n for _, n in counted) == 100


@pytest.mark.parametrize("source", ["ebpf", "procfs"])
def test_processes_and_cgroups_that_vanish_move_and_exec(own_cgroup, tmp_path, source):
    rng, paths = random.Random(1), set()

    def is_ours(path):
        return path == home.path or path in paths

    with (
        Agent(tmp_path, "--source", source, interval="10ms") as agent,
        own_cgroup.child(256 * MIB) as home,
    ):
        mover = Puppet(home, "pause name puppet-old pause exec name puppet-new pause")
        mover.paused()
        for _ in range(60):
            with own_cgroup.child(64 * MIB) as passing:
                paths.add(passing.path)
                brief = Puppet(passing, "pause fork exec alloc 4 end storm 20 exec alloc 8 pause")
                brief.resume(brief.paused())
                passing.write("cgroup.procs", mover.pid)
                time.sleep(rng.uniform(0, 0.03))
                home.write("cgroup.procs", mover.pid)
            brief.process.wait()
        mover.advance()
        mover.advance()
        status = agent.fresh()
        ours = [p for p in status["processes"] if is_ours(p["cgroup"])]
        assert [(p["pid"], p["comm"], p["cgroup"]) for p in ours] == [
            (mover.pid, "puppet-new", home.path)
        ]
        assert agent.metric("sample_failures_total") == 0
        assert [kill for kill in agent.kills() if is_ours(kill["victim"]["cgroup"])] == []


def test_a_sigkill_at_any_moment_loses_nothing_stored(own_cgroup, tmp_path):
    rng = random.Random(2)
    recording, stored, samples = tmp_path / "all.oomcast", {}, 0
    with own_cgroup.child(8 * MIB) as cgroup:
        killer = cgroup.wrap([PUPPET, "alloc", "32"])
        for _ in range(8):
            with Agent(tmp_path, "--record", recording, interval="10ms") as agent:
                assert "warning" not in agent.log().split("listening")[0]
                served = {report["id"]: report for report in agent.kills(cgroup)}
                assert stored.items() <= served.items()
                programs = programs_of(agent.process.pid)
                subprocess.run(killer)
                eventually(lambda: len(agent.kills(cgroup)) > len(served), "a report")  # noqa: B023
                stored = {report["id"]: report for report in agent.kills(cgroup)}
                subprocess.run(killer)
                time.sleep(rng.uniform(0, 0.02))  # into the writing of its report
                agent.process.kill()
                agent.process.wait()
            before, samples = samples, len(replay(recording, "--json"))
            assert samples > before
    assert all(json.loads(path.read_text()) for path in agent.state.glob("kills/*.json"))

    def loaded():
        listing = json.loads(subprocess.check_output([BPFTOOL, "-j", "prog"]))
        return {str(program["id"]) for program in listing}

    assert programs and eventually(lambda: not loaded() & set(programs), "the probes to go")


def test_a_disk_that_turns_read_only(own_cgroup, tmp_path):
    disk = tmp_path / "state"
    disk.mkdir()
    private = ["unshare", "--mount", "sh", "-c", f'mount --bind {disk} {disk} && exec "$@"', "sh"]
    with Agent(tmp_path, prefix=private) as agent, own_cgroup.child(8 * MIB) as cgroup:
        inside = ["nsenter", f"--target={agent.process.pid}", "--mount"]
        reports = disk / "kills"
        subprocess.run([*inside, "mount", "--bind", "-o", "ro", reports, reports], check=True)
        subprocess.run(cgroup.wrap([PUPPET, "alloc", "32"]))
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
        assert "Read-only" in agent.log() and list(reports.iterdir()) == []
        subprocess.run([*inside, "umount", reports], check=True)
        eventually((reports / f"{report['id']}.json").exists, "the report to be written")


def test_stalled_slow_and_oversized_requests(own_cgroup, cgroup, tmp_path):
    with Agent(tmp_path) as agent, contextlib.ExitStack() as stack:
        Puppet(cgroup, "fork pause end " * 700 + "pause")
        eventually(lambda: agent.metric("watched_processes") > 700, "the processes")
        address = urlsplit(agent.url)

        def client(request):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            connection.connect((address.hostname, address.port))
            with contextlib.suppress(ConnectionError):
                connection.sendall(request)
            return connection

        def resident():
            return int(status_field(agent.process.pid, "VmRSS")) * 1024

        before, size = resident(), len(agent.get("/metrics"))
        for _ in range(100):
            client(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 8)  # and reads nothing
        agent.get("/healthz")
        assert resident() - before < 40 * MIB < 48 * size
        oldest = client(b"GET /metr")
        for _ in range(100):
            client(b"GET /metr")
        assert agent.fresh()
        oldest.settimeout(5)  # well under the idle timeout
        with contextlib.suppress(ConnectionError):
            assert oldest.recv(1) == b""
        assert len(list(Path(f"/proc/{agent.process.pid}/fd").iterdir())) < 120
        with contextlib.suppress(ConnectionError):
            huge = client(b"GET /" + b"x" * MIB + b" HTTP/1.1\r\n\r\n")
            assert huge.recv(12) in (b"", b"HTTP/1.1 414", b"HTTP/1.1 431")
        assert agent.get("/healthz") == "ok\n" and agent.metric("sample_failures_total") == 0


def test_every_thread_keeps_only_what_reading_other_processes_takes(agent):
    for thread in Path(f"/proc/{agent.process.pid}/task").iterdir():
        held = int(status_field(thread.name, "CapPrm"), 16)
        assert held == 1 << CAP_DAC_READ_SEARCH | 1 << CAP_SYS_PTRACE
    assert int(status_field(agent.process.pid, "VmLck")) > 0
