"""The chart on a real kube-apiserver, and the real agent against it with the chart's own account.

There is no kubelet here: the tests write the status and make the cgroups of each pod themselves.
"""

import base64
import contextlib
import http.server
import itertools
import json
import re
import secrets
import shlex
import shutil
import signal
import ssl
import threading
import time

import pytest

from deploy.control_plane import NAMESPACE, ControlPlane
from harness import MIB, ROOT, Agent, Puppet, eventually, free_port

NODE = "gpu-1"
ACCOUNT = f"system:serviceaccount:{NAMESPACE}:oomcast"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        running.call("POST", "/api/v1/namespaces", {"metadata": {"name": "team"}})
        account = {"metadata": {"name": "default"}}
        running.call("POST", "/api/v1/namespaces/team/serviceaccounts", account)
        for kind in ("PodMonitor", "PrometheusRule"):
            define(running, kind)
        yield running


def define(plane, kind):
    """Makes the server accept one of the Prometheus Operator's kinds, whatever its fields."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


def may(plane, verb, resource):
    review = {"spec": {"user": ACCOUNT, "resourceAttributes": {"verb": verb, "resource": resource}}}
    answer = plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer["status"]["allowed"]


def write_credentials(plane, folder):
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/oomcast/token"
    (folder / "token").write_text(plane.call("POST", path, {"spec": {}})["status"]["token"])
    shutil.copy(plane.certificate, folder / "ca.crt")


def start_agent(plane, folder, *more, api=None):
    """With the flags and capabilities of the installed DaemonSet."""
    write_credentials(plane, folder)
    (container,) = plane.daemonset()["spec"]["template"]["spec"]["containers"]
    ours = ("agent", "--listen", "--state-dir", "--cgroup-root", "--interval", "--token-file")
    flags = [a.replace("$(NODE_NAME)", NODE) for a in container["args"] if not a.startswith(ours)]
    flags += ["--kubernetes-api", api or plane.url, "--kubernetes-credentials", folder, *more]
    granted = [f"+{name.lower()}" for name in container["securityContext"]["capabilities"]["add"]]
    prefix = ["setpriv", "--no-new-privs", "--bounding-set", ",".join(["-all", *granted])]
    return Agent(folder, *flags, prefix=prefix)


@contextlib.contextmanager
def running_pod(plane, parent, limit, node=NODE, systemd=False):
    """Yields the pod and its container's cgroup."""
    path, name = "/api/v1/namespaces/team/pods", f"train-{next(_numbers)}"
    spec = {"nodeName": node, "containers": [{"name": "pytorch", "image": "unused"}]}
    pod = plane.call("POST", path, {"metadata": {"name": name}, "spec": spec})
    uid, container = pod["metadata"]["uid"], secrets.token_hex(32)
    status = {"name": "pytorch", "containerID": f"containerd://{container}", "ready": True}
    plane.call("PATCH", f"{path}/{name}/status", {"status": {"containerStatuses": [status]}})
    names = ["kubepods", f"pod{uid}", container]
    if systemd:
        pod_slice = f"kubepods-pod{uid.replace('-', '_')}.slice"
        names = ["kubepods.slice", pod_slice, f"cri-containerd-{container}.scope"]
    with (
        parent.child() as own,
        own.child(name=names[0]) as top,
        top.child(limit, name=names[1]) as middle,
        middle.child(limit, name=names[2]) as leaf,
    ):
        yield pod, leaf


def placement(pod):
    return {"namespace": "team", "pod": pod["metadata"]["name"], "container": "pytorch"}


def await_labels(agent, pod):
    eventually(lambda: agent.metrics("process_rss_bytes", **placement(pod)), "the pod's labels")


def await_connected(agent, connected):
    eventually(lambda: agent.metric("kubernetes_connected") == connected, f"connected={connected}")


def kill_reports(agent, leaf):
    return [report for report in agent.kills() if report["victim"]["cgroup"] == leaf.path]


def test_install_upgrade_and_uninstall(plane):
    def installed():
        kinds = "daemonsets,serviceaccounts,clusterroles,clusterrolebindings,configmaps"
        kinds += ",secrets,networkpolicies,podmonitors,prometheusrules"
        found = plane.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=oomcast", "-o=json")
        return sorted(item["kind"] for item in json.loads(found)["items"])

    def admit_its_pod():
        template = plane.daemonset()["spec"]["template"]
        template["metadata"]["name"] = "trial"
        return plane.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", template)

    def token():
        secret = plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/oomcast-token")
        return secret["data"], plane.daemonset()["spec"]["template"]["metadata"]["annotations"]

    notes = plane.deploy()
    assert "ErrImageNeverPull" in notes
    first_token = token()
    (printing,) = re.findall(r"kubectl (-n \S+ get secret .*)", notes)
    printed = plane.kubectl(*shlex.split(printing))
    assert printed.encode() == base64.b64decode(first_token[0]["token"])
    basics = ["ClusterRole", "ClusterRoleBinding", "DaemonSet", "Secret", "ServiceAccount"]
    assert installed() == basics
    admitted = admit_its_pod()["spec"]
    assert admitted["priority"] > 10**9
    # It fits on a full node, so it preempts no job.
    assert admitted["containers"][0]["resources"]["requests"] == {"cpu": "0", "memory": "0"}
    asked = itertools.product(
        ("get", "list", "watch", "create", "patch", "delete"),
        ("pods", "events", "nodes", "secrets"),
    )
    assert [pair for pair in asked if may(plane, *pair)] == [
        ("watch", "pods"),
        ("create", "events"),
    ]

    extras = ("podMonitor", "prometheusRule", "dashboards", "networkPolicy")
    changes = ("security.privileged=true", "kubernetes.events=false", "state.hostPath=")
    plane.deploy(*(f"{name}.enabled=true" for name in extras), *changes)
    added = ["ConfigMap", "ConfigMap", "NetworkPolicy", "PodMonitor", "PrometheusRule"]
    assert installed() == sorted(basics + added) and token() == first_token
    assert admit_its_pod()["spec"]["containers"][0]["securityContext"]["privileged"]
    eventually(lambda: not may(plane, "create", "events"), "the narrower role")

    plane.helm("rollback", "oomcast", "1")
    assert not admit_its_pod()["spec"]["containers"][0]["securityContext"]["privileged"]
    plane.helm("uninstall", "oomcast")
    assert installed() == []


def test_a_worker_killed_in_a_container_that_lives_on(plane, cgroup, tmp_path):
    plane.deploy()
    with (
        start_agent(plane, tmp_path) as agent,
        running_pod(plane, cgroup, 150 * MIB, systemd=True) as (pod, leaf),
        running_pod(plane, cgroup, 150 * MIB) as (healthy, quiet),
        running_pod(plane, cgroup, 150 * MIB, node="gpu-2") as (_, elsewhere),
    ):
        Puppet(quiet, "alloc 40 pause")
        stranger = Puppet(elsewhere, "pause").paused()
        job = Puppet(leaf, "fork name pt_data_worker pause leak 15 end wait pause")
        worker = job.paused()
        await_labels(agent, pod)
        await_labels(agent, healthy)
        assert agent.process_of(stranger)["pod"] is None  # only this node's pods are asked for
        job.resume(worker)
        eventually(lambda: agent.metrics("domain_seconds_to_kill", **placement(pod)), "a forecast")

        assert job.paused() == job.pid  # its worker has died, and it has not
        (killed,) = eventually(lambda: plane.events(pod, "OOMKill"), "the Event")
        assert f"pid {worker}" in killed["message"] and "worker_growth" in killed["message"]
        assert killed["type"] == "Warning"
        assert killed["involvedObject"]["fieldPath"] == "spec.containers{pytorch}"
        (report,) = kill_reports(agent, leaf)
        assert placement(pod).items() <= report["victim"].items()
        assert agent.metric("oom_kills_total", **placement(pod)) == 1

        # The forecast stood for tens of samples, for the pod's cgroup and the container's alike.
        predicted = plane.events(pod, "OOMKillPredicted")
        assert sum(m["seconds_to_kill"] is not None for m in report["history"]) > len(predicted)
        assert 1 <= len(predicted) <= 4
        assert min(e["firstTimestamp"] for e in predicted) <= killed["firstTimestamp"]
        description = plane.kubectl("describe", "pod", "-n", "team", pod["metadata"]["name"])
        for reason in ("OOMKillPredicted", "OOMKill"):
            assert re.search(rf"Warning +{reason} .* oomcast .*worker_growth", description)
        assert plane.events(healthy) == []


def test_a_pod_that_is_killed_again_and_again_is_rate_limited(plane, cgroup, tmp_path):
    plane.deploy()
    with start_agent(plane, tmp_path) as agent, running_pod(plane, cgroup, 24 * MIB) as (pod, leaf):
        Puppet(leaf, "pause")
        await_labels(agent, pod)
        for kills in range(1, 10):
            assert Puppet(leaf, "alloc 64").process.wait() == -signal.SIGKILL
            eventually(lambda n=kills: len(kill_reports(agent, leaf)) == n, "the report")
        eventually(lambda: len(plane.events(pod, "OOMKill")) >= 6, "the Events")
        agent.fresh()
        assert len(plane.events(pod, "OOMKill")) == 6
        assert agent.metric("kubernetes_events_total", outcome="suppressed") >= 3
        assert sum(n for _, n in agent.metrics("oom_kills_total", **placement(pod))) == 9


def test_with_no_api_server_only_the_names_are_missing(plane, cgroup, tmp_path):
    plane.deploy()
    with (
        start_agent(plane, tmp_path, api=f"https://127.0.0.1:{free_port()}") as agent,
        running_pod(plane, cgroup, 64 * MIB) as (_, leaf),
    ):
        Puppet(leaf, "sleep 500 leak 16").process.wait()
        (report,) = eventually(lambda: kill_reports(agent, leaf), "the report")
        assert report["victim"]["pod"] is None
        assert report["domain"]["forecast"]["seconds_to_kill"] is not None
        assert agent.get("/readyz")
        assert agent.metric("kubernetes_connected") == 0
        assert agent.log().count("cannot watch pods") == 1


def test_a_refusal_is_explained_and_ends_with_the_role(plane, cgroup, tmp_path):
    plane.deploy("rbac.create=false")
    eventually(lambda: not may(plane, "watch", "pods"), "the role to go")
    with start_agent(plane, tmp_path) as agent, running_pod(plane, cgroup, 64 * MIB) as (pod, leaf):
        pid = Puppet(leaf, "pause").paused()
        eventually(lambda: re.search("status 403.*cannot watch resource", agent.log()), "the log")
        assert agent.process_of(pid)["pod"] is None
        plane.deploy()
        await_labels(agent, pod)
        assert agent.metric("kubernetes_connected") == 1


def test_an_api_server_that_hangs_dies_and_comes_back(plane, cgroup, tmp_path):
    plane.deploy()
    with start_agent(plane, tmp_path) as agent, running_pod(plane, cgroup, 24 * MIB) as (pod, leaf):
        pid = Puppet(leaf, "pause").paused()
        await_labels(agent, pod)
        plane.apiserver.send_signal(signal.SIGSTOP)
        try:
            Puppet(leaf, "alloc 64").process.wait()
            eventually(lambda: kill_reports(agent, leaf), "the report")
            agent.fresh()  # while the Event hangs
        finally:
            plane.stop_apiserver()
        try:
            await_connected(agent, 0)
            assert agent.process_of(pid)["pod"] == pod["metadata"]["name"]
        finally:
            plane.start_apiserver()
        with running_pod(plane, cgroup, 24 * MIB) as (newer, newer_leaf):
            Puppet(newer_leaf, "pause")
            await_labels(agent, newer)
        (_,) = eventually(lambda: plane.events(pod, "OOMKill"), "the Event that waited")


def test_the_watch_waits_as_long_as_a_busy_server_asks(plane, tmp_path):
    """The real server cannot be made busy at will, so a stand-in answers with its certificate."""
    asked_at, seconds = [], 3  # without the header, the first pause is 1 s at most

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked_at.append(time.monotonic())
            self.send_response(429)
            self.send_header("Retry-After", str(seconds))
            self.send_header("Content-Length", "0")
            self.end_headers()

    plane.deploy()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.certificate, plane.key)
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with start_agent(plane, tmp_path, api=f"https://127.0.0.1:{server.server_port}"):
                eventually(lambda: len(asked_at) >= 2, "a second try")
        finally:
            server.shutdown()
    assert asked_at[1] - asked_at[0] >= seconds


def test_the_example_of_a_restarting_job_is_accepted(plane):
    example = ROOT / "examples" / "restarting-job.yaml"
    flags = ["--namespace=team", "--dry-run=server", "--validate=strict", "--output=json"]
    spec = json.loads(plane.kubectl("create", "--filename", example, *flags))["spec"]
    (rule,) = spec["podFailurePolicy"]["rules"]
    assert (rule["action"], rule["onExitCodes"]["values"]) == ("Ignore", [75])
