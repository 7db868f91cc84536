"""earlyoom, NUMA nodes, and Ray's resource isolation. Run through tests/vm/run.py --killers."""

import json
import shutil
import signal
import subprocess

import pytest
from test_guest_only import only_in_the_vm  # noqa: F401

from harness import MIB, OOMCAST, PUPPET, TOOLS, Agent, eventually, forecast_error

pytestmark = pytest.mark.slow
EARLYOOM = TOOLS / "programs/earlyoom/usr/bin/earlyoom"
NUMACTL = TOOLS / "programs/numactl/usr/bin/numactl"


def both_reports(cgroup, folder, *prefix):
    """Of one kill: the agent's, and that of `run` without probes."""
    summary = folder / "summary.json"
    run = [OOMCAST, "run", "--source=procfs", "--summary", summary, "--"]
    with Agent(folder, interval=None) as agent:
        status = subprocess.run(cgroup.wrap([*run, *prefix, PUPPET, "leak", "8"])).returncode
        (seen,) = eventually(agent.kills, "the report")
    (inferred,) = json.loads(summary.read_text())["kills"]
    for kill in (seen, inferred):
        assert kill["warning_seconds"] > 5 and forecast_error(kill) < 0.1
    return status, seen, inferred


def test_earlyoom(own_cgroup, tmp_path):
    with subprocess.Popen([EARLYOOM, "-r", "0", "-m", "40"]) as earlyoom:
        try:
            with own_cgroup.child(2048 * MIB) as cgroup:
                status, *kills = both_reports(cgroup, tmp_path)
        finally:
            earlyoom.terminate()
    assert status == -signal.SIGTERM
    assert [(k["killer"], k["kind"]) for k in kills] == [("earlyoom", "host")] * 2


@pytest.mark.parametrize("binding", ["cpuset", "policy"])
def test_a_numa_node_runs_out_while_the_host_has_room(own_cgroup, tmp_path, binding):
    own_cgroup.write("cgroup.subtree_control", "+cpuset")
    with own_cgroup.child(2048 * MIB) as cgroup:
        into_cpuset = ["sh", "-c", f'echo 1 >{cgroup.folder}/cpuset.mems && exec "$@"', "sh"]
        prefix = into_cpuset if binding == "cpuset" else [NUMACTL, "--membind=1"]
        status, *kills = both_reports(cgroup, tmp_path, *prefix)
    assert status == -signal.SIGKILL
    for kill in kills:
        assert (kill["killer"], kill["kind"], kill["domain"]["device"]) == ("kernel", "numa", "1")


@pytest.mark.parametrize("release", ["2.55.1", "2.56.0"])
def test_rays_threshold_and_victim_under_resource_isolation(own_cgroup, tmp_path, release):
    """Puppets stand in for Ray's processes, in the cgroups that it makes."""
    raylet = tmp_path / "ray/core/src/ray/raylet/raylet"
    raylet.parent.mkdir(parents=True)
    (tmp_path / "ray/_version.py").write_text(f'commit = "48bd1f"\nversion = "{release}"\n')

    def start(cgroup, program, script):
        shutil.copy(PUPPET, tmp_path / program)
        command = [
            "bash",
            "-c",
            'exec -a "${0##*/}" "$0" "$@"',
            tmp_path / program,
            *script.split(),
        ]
        process = subprocess.Popen(cgroup.wrap(command), stdout=subprocess.PIPE)
        return int(process.stdout.readline())

    with (
        Agent(tmp_path, match="^ray") as agent,
        own_cgroup.child(name="ray-node_1") as node,
        node.child(name="system") as system,
        system.child(name="leaf") as leaf,
        node.child(name="user") as user,
        user.child(name="workers") as workers,
    ):
        is_new = release == "2.56.0"
        user.write("memory.high", 300 * MIB if is_new else "max")
        start(leaf, raylet, "alloc 50 shared 30 pause")
        idle = start(workers, "ray::IDLE", "alloc 150 pause")
        busy = start(workers, "ray::train", "alloc 20 pause")
        (host,) = [domain for domain in agent.fresh()["domains"] if domain["kind"] == "host"]
    assert (host["killer"], host["forecast"]["victim_pid"]) == ("ray", idle if is_new else busy)
    if is_new:
        assert host["headroom_bytes"] == pytest.approx(100 * MIB, abs=3 * MIB)
    else:
        assert host["threshold_bytes"] == pytest.approx(0.95 * host["limit_bytes"], rel=0.01)
