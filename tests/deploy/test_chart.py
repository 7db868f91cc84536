"""What the chart renders, with no cluster."""

import base64
import hashlib
import json
import re
import shutil
import subprocess

import pytest
import yaml

from conftest import unavailable
from deploy.control_plane import CHART, output_of, render, settings, tool
from harness import ROOT, Agent, Puppet, eventually, fetch, free_port, oomcast

EXTRAS = [
    f"{n}.enabled=true" for n in ("podMonitor", "prometheusRule", "dashboards", "networkPolicy")
]
RUNBOOK = "https://wiki.example/oomcast"


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """From the packed chart, which must hold the linked files themselves."""
    folder = tmp_path_factory.mktemp("packed")
    output_of(tool("helm"), "package", CHART, "-d", folder)
    flags = settings(*EXTRAS, f"prometheusRule.runbookUrl={RUNBOOK}", "podMonitor.labels.release=a")
    return render(*flags, chart=next(folder.glob("*.tgz")))


def pod_of(objects):
    return objects["DaemonSet"][0]["spec"]["template"]


def container_of(objects):
    return pod_of(objects)["spec"]["containers"][0]


def refusal(*flags, chart=CHART):
    done = subprocess.run([tool("helm"), "template", chart, *flags], capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.parametrize("values", [[], EXTRAS], ids=["defaults", "extras"])
def test_lint(values):
    assert "0 chart(s) failed" in output_of(
        tool("helm"), "lint", "--strict", CHART, *settings(*values)
    )


def test_the_defaults_ask_for_little_and_pull_nothing():
    objects = render()
    assert set(objects) == {
        "DaemonSet",
        "ServiceAccount",
        "ClusterRole",
        "ClusterRoleBinding",
        "Secret",
    }
    container = container_of(objects)
    version = oomcast("--version").stdout.split()[1]
    assert (container["image"], container["imagePullPolicy"]) == (f"oomcast:{version}", "Never")
    security = container["securityContext"]
    assert not security["privileged"] and not security["allowPrivilegeEscalation"]
    assert security["readOnlyRootFilesystem"]
    assert security["capabilities"]["drop"] == ["ALL"]
    manual = (ROOT / "docs" / "kubernetes.md").read_text()
    assert security["capabilities"]["add"] == re.findall(r"^\| `([A-Z_]+)` \|", manual, re.M)
    writable = [m["name"] for m in container["volumeMounts"] if not m.get("readOnly")]
    assert writable == ["state"]


def test_a_pushed_image_is_pulled():
    digest = "sha256:" + "0" * 64
    flags = settings("image.repository=r.example:5000/oomcast", "image.pullSecrets={login}")
    tagged = render(*flags, "--set-string=image.tag=7")
    assert container_of(tagged)["image"] == "r.example:5000/oomcast:7"
    assert container_of(tagged)["imagePullPolicy"] == "IfNotPresent"
    assert pod_of(tagged)["spec"]["imagePullSecrets"] == [{"name": "login"}]
    pinned = render(*flags, *settings(f"image.digest={digest}"))
    assert container_of(pinned)["image"] == f"r.example:5000/oomcast@{digest}"


def test_the_privileged_switch_leaves_nothing_that_contradicts_it():
    security = container_of(render(*settings("security.privileged=true")))["securityContext"]
    assert security == {"privileged": True, "readOnlyRootFilesystem": True, "runAsUser": 0}


def test_an_older_cluster_gets_no_field_that_it_lacks():
    objects = render("--kube-version=1.28.0")
    assert "appArmorProfile" not in container_of(objects)["securityContext"]
    assert "recursiveReadOnly" not in container_of(objects)["volumeMounts"][0]
    annotations = pod_of(objects)["metadata"]["annotations"]
    del annotations["checksum/token"]
    assert annotations == {"container.apparmor.security.beta.kubernetes.io/agent": "unconfined"}


def test_without_kubernetes_there_is_no_token_role_or_way_out():
    objects = render(*settings("kubernetes.enabled=false", "networkPolicy.enabled=true"))
    assert set(objects) == {"DaemonSet", "ServiceAccount", "NetworkPolicy", "Secret"}
    assert not pod_of(objects)["spec"]["automountServiceAccountToken"]
    assert not [flag for flag in container_of(objects)["args"] if "kubernetes" in flag]
    policy = objects["NetworkPolicy"][0]["spec"]
    assert "Egress" in policy["policyTypes"] and "egress" not in policy


def test_stacks_are_captured_only_if_asked_for():
    assert "--stacks" not in container_of(render())["args"]
    assert "--stacks" in container_of(render(*settings("agent.stacks=true")))["args"]


def test_a_pattern_stays_text():
    objects = render('--set-literal=agent.match=^(a: #"b)$|$(NODE_NAME)')
    assert '--match=^(a: #"b)$$|$$(NODE_NAME)' in container_of(objects)["args"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("podmonitor.enabled=true", "podmonitor"),
        ("agent.interval=5", "interval"),
        ("agent.port=70000", "port"),
        ("agent.processSeries=workers", "processSeries"),
        ("image.repository=oomcast:1", "repository"),
        ("security.capabilities={CAP_BPF}", "capabilities"),
        ("state.hostPath=relative", "hostPath"),
        ("serviceAccount.create=false", "serviceAccount.name"),
        ("auth.openToAll=true,auth.secretName=mine", "auth.secretName"),
        ("networkPolicy.enabled=true,hostNetwork=true", "hostNetwork"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    assert named in refusal(*settings(values))


def test_a_checkout_without_symbolic_links_is_refused(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "oomcast")
    (chart / "files" / "job.json").write_text("../../../dashboards/job.json")  # as git leaves it
    assert "files/job.json" in refusal(*settings("dashboards.enabled=true"), chart=chart)


def test_rules_and_dashboards_are_those_of_the_dashboards_folder(everything):
    groups = []
    for name in ("recording.yaml", "alerts.yaml"):
        groups += yaml.safe_load((ROOT / "dashboards" / name).read_text())["groups"]
    for rule in (rule for group in groups for rule in group["rules"] if "alert" in rule):
        notes = rule["annotations"]
        notes["runbook_url"] = f"{RUNBOOK}#{notes['runbook_url'].split('#')[1]}"
    assert everything["PrometheusRule"][0]["spec"]["groups"] == groups

    shipped = {}
    for config_map in everything["ConfigMap"]:
        assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
        shipped |= {name: json.loads(text) for name, text in config_map["data"].items()}
    files = (ROOT / "dashboards").glob("*.json")
    assert shipped == {f"oomcast-{file.name}": json.loads(file.read_text()) for file in files}


def test_the_pod_monitor_keeps_the_agents_own_pod_off_its_series(everything, cgroup, tmp_path):
    """A real Prometheus gets the endpoint's settings, and a target as the operator labels it."""
    prometheus = shutil.which("prometheus") or unavailable("prometheus is not installed")
    (monitor,) = everything["PodMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "a"
    pod_labels = pod_of(everything)["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod_labels.items()
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    assert endpoint["port"] == container_of(everything)["ports"][0]["name"]
    labels = {"namespace": "oomcast", "pod": "oomcast-x", "container": "agent", "job": "a/b"}
    labels["__meta_kubernetes_pod_node_name"] = "gpu-1"
    relabelings = [
        {key.replace("Label", "_label"): value for key, value in rule.items()}
        for rule in endpoint["relabelings"]
    ]
    address = f"127.0.0.1:{free_port()}"
    (secret,), wanted = everything["Secret"], endpoint["authorization"]["credentials"]
    assert wanted["name"] == secret["metadata"]["name"]
    token = tmp_path / "token"
    token.write_bytes(base64.b64decode(secret["data"][wanted["key"]]))
    with (
        Agent(tmp_path, "--token-file", token) as agent,
        cgroup.child(name=f"docker-{'ab' * 32}.scope") as container,
    ):
        agent.process_of(Puppet(container, "pause").paused())
        target = agent.url.removeprefix("http://")
        scrape = {"job_name": "monitor", "scrape_interval": "1s", "relabel_configs": relabelings}
        scrape["authorization"] = {"credentials_file": str(token)}
        scrape["honor_labels"] = endpoint["honorLabels"]
        scrape["static_configs"] = [{"targets": [target], "labels": labels}]
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))

        def series(query):
            try:
                answer = json.loads(fetch(f"http://{address}/api/v1/query?query={query}"))
            except OSError:
                return []
            return [found["metric"] for found in answer["data"]["result"]]

        command = [prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with subprocess.Popen(
            [*command, f"--web.listen-address={address}"], cwd=tmp_path
        ) as server:
            try:
                (own,) = eventually(lambda: series("oomcast_samples_total"), "a scrape")
                (job,) = series(f"oomcast_process_rss_bytes{{container='{'ab' * 6}'}}")
            finally:
                server.kill()
    assert (own["job"], own["node"]) == (job["job"], job["node"]) == ("oomcast", "gpu-1")
    assert set(own) == {"__name__", "job", "instance", "node"}
    assert not {"pod", "namespace"} & set(job)


def test_secrets_reach_the_agent_and_the_pod_monitor():
    values = [
        "podMonitor.enabled=true",
        *(f"{n}.secretName={n}-secret" for n in ("tls", "auth", "notify")),
    ]
    assert "tls.serverName" in refusal(*settings(*values))
    objects = render(*settings(*values, "tls.serverName=oomcast", "networkPolicy.enabled=true"))
    container = container_of(objects)
    secret_of = {
        v["name"]: v["secret"]["secretName"]
        for v in pod_of(objects)["spec"]["volumes"]
        if "secret" in v
    }
    mounted = {m["mountPath"]: secret_of.get(m["name"]) for m in container["volumeMounts"]}
    files = dict(word.split("=") for word in container["args"] if "=/etc/" in word)
    assert {flag: mounted[path.rpartition("/")[0]] for flag, path in files.items()} == {
        "--tls-cert": "tls-secret",
        "--tls-key": "tls-secret",
        "--token-file": "auth-secret",
        "--notify-file": "notify-secret",
    }
    assert container["livenessProbe"]["httpGet"]["scheme"] == "HTTPS"
    (endpoint,) = objects["PodMonitor"][0]["spec"]["podMetricsEndpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == ("https", "oomcast")
    assert endpoint["authorization"] == {"credentials": {"name": "auth-secret", "key": "token"}}
    assert len(objects["NetworkPolicy"][0]["spec"]["egress"]) == 2


def test_the_port_has_a_token_unless_it_is_opened():
    objects = render()
    token = base64.b64decode(objects["Secret"][0]["data"]["token"])
    assert len(token) >= 32 and render()["Secret"] != objects["Secret"]
    assert "--token-file=/etc/oomcast/auth/token" in container_of(objects)["args"]
    checksum = pod_of(objects)["metadata"]["annotations"]["checksum/token"]
    assert checksum == hashlib.sha256(token).hexdigest()
    opened = render(*settings("auth.openToAll=true", "podMonitor.enabled=true"))
    assert "Secret" not in opened and "--open-to-all" in container_of(opened)["args"]
    assert "authorization" not in opened["PodMonitor"][0]["spec"]["podMetricsEndpoints"][0]
