"""The Dockerfile's image, run by the chart on a real kubelet with containerd."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import images
import node
import pytest
import witness
from machine import PATIENCE, Machine

from deploy.control_plane import (
    NAMESPACE,
    SERVICE_ADDRESS,
    ControlPlane,
    render,
    settings,
    tool,
)
from harness import PUPPET, eventually, fetch, free_port

IMAGE = ("image.repository=localhost/oomcast", "image.tag=test", "image.pullPolicy=Never")
_numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(own_cgroup, tmp_path_factory):
    builder = images.Builder(tmp_path_factory.mktemp("images"))
    archives = [os.environ.get("OOMCAST_IMAGE_ARCHIVE") or builder.agent(), builder.sandbox()]
    port = free_port()
    with (
        ControlPlane(tmp_path_factory.mktemp("plane")) as plane,
        Machine(tmp_path_factory.mktemp("vm"), port, (f"{SERVICE_ADDRESS}:443", plane.port)) as vm,
    ):
        node.join(vm, plane, port, [Path(archive).resolve() for archive in archives])
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "team"}})
        eventually(lambda: plane.kubectl("get", "sa", "-n", "team", "-o=name"), "the account")
        yield SimpleNamespace(plane=plane, vm=vm)


def slowly(probe, what):
    return eventually(lambda: time.sleep(1) or probe(), what, PATIENCE)


def job_spec(command, limit, **security):
    """Runs one of the node's programs as an ordinary user."""
    folders = {"usr": "/usr", "puppet": str(PUPPET.parent)}
    container = {"name": "pytorch", "image": images.SANDBOX, "imagePullPolicy": "Never"}
    container |= {"command": list(map(str, command)), "resources": {"limits": {"memory": limit}}}
    container["securityContext"] = {"runAsUser": 1000, **security}
    container["volumeMounts"] = [
        {"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()
    ]
    return {
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()],
        "tolerations": [{"operator": "Exists"}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }


@contextlib.contextmanager
def pod_of(plane, namespace, prefix, spec):
    """Yields a function that reads the pod, once its container has started."""
    path, name = f"/api/v1/namespaces/{namespace}/pods", f"{prefix}-{next(_numbers)}"
    plane.call("POST", path, {"metadata": {"name": name}, "spec": spec})

    def read():
        return plane.call("GET", f"{path}/{name}")

    try:
        slowly(lambda: read()["status"]["phase"] != "Pending", f"{name} to start")
        yield read
    finally:
        plane.call("DELETE", f"{path}/{name}")


def roll_out(plane, *values):
    plane.deploy(*IMAGE, *values)
    plane.kubectl("-n", NAMESPACE, "rollout", "status", "daemonset/oomcast", timeout=PATIENCE)


@contextlib.contextmanager
def forwarded(plane):
    """The agent's address, reached as the chart's notes say."""
    command = [tool("kubectl"), "-n", NAMESPACE, "port-forward", "daemonset/oomcast", ":9787"]
    with subprocess.Popen(command, env=plane.environment, stdout=subprocess.PIPE) as forward:
        try:
            yield "http://" + re.search(r"127\S+", forward.stdout.readline().decode())[0]
        finally:
            forward.terminate()


def test_a_leaking_pod_gets_its_forecast_labels_events_and_report(cluster):
    plane = cluster.plane
    roll_out(plane, "agent.match=^puppet$")
    # Not PyTorch itself: emulated, its workers leave the kubelet no processor time.
    script = "fork name pt_data_worker leak 2 end wait"
    spec = job_spec([PUPPET, *script.split()], "150Mi")
    with forwarded(plane) as url, pod_of(plane, "team", "train", spec) as read:
        pod = read()
        name = pod["metadata"]["name"]

        def metric(metric_name, *labels):
            assert read()["status"]["phase"] == "Running", plane.kubectl("logs", "-n=team", name)
            lines = re.findall(rf"^oomcast_{metric_name}\{{.*", fetch(url + "/metrics"), re.M)
            wanted = ['namespace="team"', f'pod="{name}"', 'container="pytorch"', *labels]
            return [line for line in lines if all(label in line for label in wanted)]

        slowly(lambda: metric("process_info", 'comm="pt_data_worker"'), "the worker")
        assert metric("domain_limit_bytes", 'kind="shm"')
        slowly(lambda: metric("domain_info", 'cause="worker_growth"'), "the cause")
        slowly(lambda: metric("domain_seconds_to_kill"), "the forecast")
        (report,) = slowly(lambda: json.loads(fetch(url + "/api/v1/kills")), "the report")
        assert (report["victim"]["namespace"], report["victim"]["pod"]) == ("team", name)
        assert report["domain"]["diagnosis"]["cause"] == "worker_growth"
        assert report["group_kill"]
        assert report["domain"]["forecast"]["seconds_to_kill"] is not None
        slowly(lambda: plane.events(pod, "OOMKill") and read()["status"]["phase"] == "Failed", "it")
        description = plane.kubectl("describe", "pod", "-n", "team", name)
        print(description[description.index("Events:") :])
        assert re.search(r"Reason: +OOMKilled", description)
        assert re.search(
            r"OOMKillPredicted .*worker_growth(?s:.*)OOMKill .*worker_growth", description
        )
        health = json.loads(fetch(url + "/api/v1/status"))["health"]
        assert all(probe["attached"] for probe in health["probes"]), health

    in_agent = ["-n", NAMESPACE, "exec", "daemonset/oomcast", "--", "oomcast"]
    assert plane.kubectl(*in_agent, "--version").startswith("oomcast ")
    roll_out(plane, "agent.interval=2s")
    with forwarded(plane) as url:
        assert json.loads(fetch(url + "/api/v1/kills")) == [report]
    plane.helm("uninstall", "oomcast")
    slowly(lambda: cluster.vm.attempt("pidof oomcast")[0] != 0, "the agent to go")


@pytest.fixture(scope="module")
def unconfined_job(cluster):
    """As jobs that use RDMA often are."""
    cluster.plane.deploy(*IMAGE, "nodeSelector.no-such-label=x")  # the account, without an agent
    spec = job_spec(witness.COMMAND, "64Mi", appArmorProfile={"type": "Unconfined"})
    with pod_of(cluster.plane, "team", "witness", spec) as read:
        slowly(lambda: cluster.vm.attempt("grep -qs libtorch /proc/*/maps")[0] == 0, "the witness")
        yield read()["metadata"]["name"]


def without(capability):
    kept = {"BPF", "PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH"} - {capability}
    return f"security.capabilities={{{','.join(sorted(kept))}}}"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("security.privileged=false", witness.EVERYTHING),
        ("security.privileged=true", witness.EVERYTHING),
        (without("BPF"), "no probes"),
        (without("PERFMON"), "no probes"),
        (without("SYS_PTRACE"), set()),
        (without("DAC_READ_SEARCH"), witness.EVERYTHING - {"rank"}),
        ("security.appArmorProfile.type=RuntimeDefault", set()),
    ],
)
def test_what_each_privilege_buys(cluster, unconfined_job, value, expected):
    (daemonset,) = render(*settings(*IMAGE, "state.hostPath=", "auth.openToAll=true", value))[
        "DaemonSet"
    ]
    spec = daemonset["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    with pod_of(cluster.plane, NAMESPACE, "variant", spec) as read:

        def status():
            state = read()["status"]
            if state["phase"] == "Failed":
                assert (
                    "privileges" in state["containerStatuses"][0]["state"]["terminated"]["message"]
                )
                return {"source": None}
            return "podIP" in state and cluster.vm.get(f"{state['podIP']}:9787/api/v1/status")

        if slowly(status, "the agent")["source"] != "ebpf":
            assert expected == "no probes"
            return
        time.sleep(10)  # several samples, so that what is missing is not merely late
        assert (
            witness.seen(slowly(status, "a status"), lambda p: p["pod"] == unconfined_job)
            == expected
        )
