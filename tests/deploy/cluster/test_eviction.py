"""A real kubelet that evicts, resizes a pod in place, and lets the kernel kill single processes."""

import json
from types import SimpleNamespace

import images
import node
import pytest
from machine import Machine
from test_kubelet import job_spec, pod_of, slowly
from test_service import API, status

from deploy.control_plane import SERVICE_ADDRESS, ControlPlane
from harness import MIB, OOMCAST, PUPPET, eventually, forecast_error, free_port

# The second file replaces the first one's threshold, and the last two leave it.
DROP_INS = {
    "10-first.conf": {"memory.available": "500Mi"},
    "20-site/memory.conf": {"memory.available": "2700Mi"},
    "30-disk.conf": {"nodefs.available": "1%"},
    "40-ignored.json": {"memory.available": "1Gi"},
}


@pytest.fixture(scope="module")
def cluster(own_cgroup, tmp_path_factory):
    sandbox = images.Builder(tmp_path_factory.mktemp("images")).sandbox()
    port = free_port()
    with (
        ControlPlane(tmp_path_factory.mktemp("plane")) as plane,
        Machine(tmp_path_factory.mktemp("vm"), port, (f"{SERVICE_ADDRESS}:443", plane.port)) as vm,
    ):
        for name, hard in DROP_INS.items():
            vm.write(f"{node.DROP_INS}/{name}", json.dumps(node.KIND | {"evictionHard": hard}))
        # Without disk figures, which the second setting turns on, the kubelet never evicts.
        settings = {
            "evictionHard": {"memory.available": "200Mi"},
            "localStorageCapacityIsolation": True,
            "singleProcessOOMKill": True,
        }
        node.join(vm, plane, port, [sandbox], **settings)
        vm.run(f"systemd-run --unit agent {OOMCAST} agent")
        status(vm)
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "team"}})
        eventually(lambda: plane.kubectl("get", "sa", "-n", "team", "-o=name"), "the account")
        yield SimpleNamespace(plane=plane, vm=vm)


def leaking(script, limit):
    spec = job_spec([PUPPET, *script.split()], limit)
    spec["containers"][0]["resources"]["requests"] = {"memory": "50Mi"}
    return spec


def kills_of(vm, pod):
    uid = pod["metadata"]["uid"].replace("-", "_")
    return [kill for kill in vm.get(f"{API}/kills") if uid in kill["victim"]["cgroup"]]


def test_a_resize_moves_the_alarm_and_the_kernel_kills_one_process(cluster):
    script = "alloc 10 fork leak 1 end wait pause"
    plane, vm = cluster.plane, cluster.vm
    with pod_of(plane, "team", "train", leaking(script, "120Mi")) as read:
        pod = read()

        def forecasts(limit):
            """Of the pod's level and the container's, once both have this limit."""
            levels = [d for d in status(vm)["domains"] if d["limit_bytes"] == limit * MIB]
            return [level["forecast"] for level in levels] if len(levels) == 2 else []

        def resize(limit):
            container = {"name": "pytorch", "resources": {"limits": {"memory": f"{limit}Mi"}}}
            patch = [
                "--subresource=resize",
                "-p",
                json.dumps({"spec": {"containers": [container]}}),
            ]
            plane.kubectl("-n", "team", "patch", "pod", pod["metadata"]["name"], *patch)
            return slowly(lambda: forecasts(limit), "the new limit")

        slowly(lambda: any(forecast["alarm"] for forecast in forecasts(120)), "the alarm")
        assert [forecast["alarm"] for forecast in resize(270)] == [False, False]
        assert [forecast["alarm"] for forecast in resize(130)] == [True, True]
        (kill,) = slowly(lambda: kills_of(vm, pod), "the report")
        assert (kill["killer"], kill["limit_bytes"]) == ("kernel", 130 * MIB)
        assert not kill["group_kill"] and len(kill["victims"]) == 1
        assert kill["victim"]["pid"] == kill["domain"]["forecast"]["victim_pid"]
        slowly(lambda: not any(forecast["alarm"] for forecast in forecasts(130)), "the alarm's end")
        assert forecasts(130) and read()["status"]["containerStatuses"][0]["ready"]


def test_an_eviction_is_forecast_and_reported(cluster):
    plane, vm = cluster.plane, cluster.vm
    with pod_of(plane, "team", "train", leaking("leak 4", "3Gi")) as read:
        slowly(lambda: read()["status"]["phase"] == "Failed", "the pod's end")
        print(read()["status"]["message"], vm.run("journalctl -u agent -n 12"))
        assert read()["status"]["reason"] == "Evicted"
        (kill,) = slowly(lambda: kills_of(vm, read()), "the report")
    assert (kill["killer"], kill["victim"]["comm"]) == ("kubelet", "puppet")
    assert kill["victim"]["pid"] == kill["domain"]["forecast"]["victim_pid"]
    # The kubelet looks every 10 s or so, and the pod grows on meanwhile.
    assert kill["warning_seconds"] > 10 and forecast_error(kill) < 0.25
