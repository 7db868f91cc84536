"""What the chart renders, and what a real API server and agent make of its notes."""

import base64
import hashlib
import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from test_rules import CGROUP, HOST, KILL, OTHER_POD, POD, leak, new_case

from conftest import unavailable
from deploy.control_plane import CHART, NAMESPACE, ControlPlane, output_of, render, settings, tool
from harness import (
    AS_NOBODY,
    ROOT,
    Agent,
    Puppet,
    eventually,
    fetch,
    free_port,
    oomcast,
    open_folder,
)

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


def as_file(folder, values):
    (folder / "values.json").write_text(json.dumps(values))
    return f"--values={folder}/values.json"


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
        ("agent.watch=all", "watch"),
        ("podMonitor.enabled=true,serviceMonitor.enabled=true", "twice"),
        ("podMonitor.sampleLimit=100", "sampleLimit"),
        ("updateStrategy.rollingUpdate.maxSurge=1", "maxSurge"),
        ("notify.format=json", "notify.secretName"),
        ("kubernetes.enabled=false,kubernetes.podLabels={team}", "kubernetes.enabled"),
        *(
            (f"prometheusRule.enabled=true,prometheusRule.{value}", named)
            for value, named in (
                ("disabled.OomcastRssGrows=true", "OomcastRssGrows"),
                ("customRules.OomcastAgentDown/owner.for=1m", "OomcastAgentDown/owner"),
                (f"customRules.{KILL}/owner.thresholds.criticalSeconds=9", "criticalSeconds"),
                (f"customRules.{KILL}.severity=page", f"{KILL}/on-call/critical"),
                ("customRules.owner.only.a-b=c", "a-b"),
            )
        ),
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


def test_rules_can_be_disabled_and_relabelled(tmp_path):
    values = {
        "enabled": True,
        "additionalRuleLabels": {"team": "platform"},
        "additionalRuleAnnotations": {"chat": "#gpu"},
        "disabled": {"on-call": True, f"{KILL}/on-call/critical": False, "OomcastRssGrowing": True},
        "customRules": {
            "owner": {"severity": "none", "labels": {"team": "ml"}},
            "OomcastThrashing": {"severity": "info", "for": "9m", "annotations": {"chat": "#ml"}},
        },
    }
    (made,) = render(as_file(tmp_path, {"prometheusRule": values}))["PrometheusRule"]
    assert all(group["rules"] for group in made["spec"]["groups"])
    alerts = [r for group in made["spec"]["groups"] for r in group["rules"] if "alert" in r]
    owners = {"audience": "owner", "severity": "none", "team": "ml"}
    page = {"audience": "on-call", "severity": "critical", "team": "platform"}
    assert [(a["alert"], a["labels"], a.get("for"), a["annotations"]["chat"]) for a in alerts] == [
        (KILL, owners, None, "#gpu"),
        ("OomcastOomKill", owners, None, "#gpu"),
        ("OomcastThrashing", owners | {"severity": "info"}, "9m", "#ml"),
        ("OomcastShmFilling", owners, None, "#gpu"),
        ("OomcastCopyOnWriteGrowth", owners, None, "#gpu"),
        (KILL, page, None, "#gpu"),
    ]


def test_rules_can_be_scoped_and_given_other_thresholds(tmp_path):
    """promtool runs what the chart renders, on four pods and a node that run out in an hour."""
    custom = {
        "owner": {"only": {"namespace": r"ml|a\w+"}, "except": {"label_team": "audio"}},
        "on-call": {"except": {"node": "test-.*"}},
        KILL: {"thresholds": {"seconds": 3000, "criticalSeconds": 2700}},
        f"{KILL}/owner": {"thresholds": {"seconds": 3300}},
        "OomcastShmFilling": {"thresholds": {"share": 0.9}},
        "OomcastRssGrowing": {"thresholds": {"bytesPerHour": 1 << 30}},
    }
    values = {"prometheusRule": {"enabled": True, "customRules": custom}}
    (made,) = render(as_file(tmp_path, values))["PrometheusRule"]
    (tmp_path / "rules.yaml").write_text(json.dumps(made["spec"]))
    case = new_case(16)
    for job in (POD, OTHER_POD, POD | {"namespace": "art"}, POD | {"namespace": "ml-test"}):
        leak(case, job | CGROUP | {"cgroup": job["namespace"]})
    leak(case, HOST)
    leak(case, HOST | {"node": "test-1", "instance": "10.0.0.8:9787"})
    owners = [({"namespace": name, "severity": "warning"}, 1) for name in ("ml", "art")]
    warning, critical = (({"severity": severity}, 1) for severity in ("warning", "critical"))
    for minute, alerts in (
        (5, []),
        (6, owners),
        (10, owners),
        (11, [*owners, warning]),
        (15, [*owners, warning]),
        (16, [*owners, warning, critical]),
    ):
        case.expect('count by (namespace, severity) (ALERTS{alertstate="firing"})', alerts, minute)
    case.run(tmp_path / "rules.yaml")


def test_each_threshold_is_in_the_manual():
    names = re.findall(r"\d # (\w+)$", (ROOT / "dashboards" / "alerts.yaml").read_text(), re.M)
    manual = (ROOT / "docs" / "kubernetes.md").read_text()
    assert set(names) == set(re.findall(r"^\| `([a-z]\w+)` \| [\d.]+ \|", manual, re.M))


def test_the_service_monitor_scrapes_as_the_pod_monitor_does_and_within_its_limit():
    def rendered(name):
        more = ("enabled=true", "sampleLimit=5000", "scrapeTimeout=5s", "additionalLabels.a=b")
        values = [f"{name}.{value}" for value in more]
        return render(*settings(*values, "tls.secretName=tls", "tls.serverName=oomcast"))

    objects, (of_pods,) = rendered("serviceMonitor"), rendered("podMonitor")["PodMonitor"]
    (monitor,), (service,) = objects["ServiceMonitor"], objects["Service"]
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert [endpoint] == of_pods["spec"]["podMetricsEndpoints"]
    assert (endpoint["port"], endpoint["scrapeTimeout"]) == (port["name"], "5s")
    assert port["targetPort"] == container_of(objects)["ports"][0]["name"]
    assert service["spec"]["selector"].items() <= pod_of(objects)["metadata"]["labels"].items()
    selected = monitor["spec"]["selector"]["matchLabels"]
    assert selected.items() <= service["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["a"] == "b"
    assert monitor["spec"]["sampleLimit"] == of_pods["spec"]["sampleLimit"] == 5000
    assert "--max-series=4800" in container_of(objects)["args"]


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        running.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        yield running


def test_the_values_of_other_exporters_charts_reach_a_real_server(plane, tmp_path):
    from_secret = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    mount = {"name": "extra", "mountPath": "/extra"}
    of_pod = {
        "terminationGracePeriodSeconds": 9,
        "runtimeClassName": "runc",
        "dnsPolicy": "Default",
        "dnsConfig": {"searches": ["example.org"]},
    }
    values = of_pod | {
        "namespaceOverride": "elsewhere",
        "image": {"registry": "r.example"},
        "imagePullSecrets": [{"name": "a"}],
        "global": {"imagePullSecrets": ["b"]},
        "agent": {"watch": "frameworks"},
        "env": {"https_proxy": "http://proxy:3128", "COUNT": 10_000_000},
        "extraEnv": [from_secret],
        "extraVolumes": [{"name": "extra", "emptyDir": {}}],
        "extraVolumeMounts": [mount],
        "commonLabels": {"cost": "gpu", "app.kubernetes.io/name": "ignored"},
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}},
        "revisionHistoryLimit": 2,
        "podSecurityContext": {"fsGroup": 7},
        "daemonsetAnnotations": {"note": "DaemonSet"},
        "serviceAccount": {"annotations": {"note": "ServiceAccount"}},
        "service": {"enabled": True, "annotations": {"note": "Service"}},
    }
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "elsewhere"}})
    plane.helm("install", "common", CHART, as_file(tmp_path, values))
    kinds = "daemonsets,serviceaccounts,services,secrets,clusterroles,clusterrolebindings"
    found = plane.kubectl("get", kinds, "-n", "elsewhere", "-l", "cost=gpu", "-o=json")
    objects = {item["kind"]: [item] for item in json.loads(found)["items"]}
    assert len(objects) == 6
    assert objects["ClusterRoleBinding"][0]["subjects"][0]["namespace"] == "elsewhere"
    for kind in ("DaemonSet", "ServiceAccount", "Service"):
        assert objects[kind][0]["metadata"]["annotations"]["note"] == kind
    spec, pod, container = objects["DaemonSet"][0]["spec"], pod_of(objects), container_of(objects)
    assert spec["updateStrategy"]["rollingUpdate"] == {"maxUnavailable": 3, "maxSurge": 0}
    assert spec["revisionHistoryLimit"] == 2 and pod["metadata"]["labels"]["cost"] == "gpu"
    assert (of_pod | {"securityContext": {"fsGroup": 7}}).items() <= pod["spec"].items()
    assert pod["spec"]["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]
    assert container["image"].startswith("r.example/oomcast:")
    assert container["imagePullPolicy"] == "IfNotPresent"
    assert "--watch=frameworks" in container["args"] and mount in container["volumeMounts"]
    assert container["env"][1:] == [
        {"name": "COUNT", "value": "10000000"},
        {"name": "https_proxy", "value": "http://proxy:3128"},
        from_secret,
    ]
    other = render(
        as_file(tmp_path, {"env": [from_secret], "updateStrategy": {"type": "OnDelete"}})
    )
    assert container_of(other)["env"][1:] == [from_secret]
    assert other["DaemonSet"][0]["spec"]["updateStrategy"] == {"type": "OnDelete"}


@pytest.mark.parametrize("tls", ["none", "named", "unnamed"])
def test_the_commands_of_the_notes_read_an_agent(plane, own_cgroup, tmp_path, tls):
    """The agent listens where `port-forward` would. curl is not root, so it needs the token."""
    port, flags = free_port(), ["--token-file", tmp_path / "token"]
    values = [f"agent.port={port}"]
    if tls != "none":
        certificate, key = tmp_path / "ca.crt", tmp_path / "key"
        output_of(
            *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"),
            *("-addext", "subjectAltName=DNS:agent.test", "-keyout", key, "-out", certificate),
        )
        plane.kubectl(
            *f"-n {NAMESPACE} create secret generic {tls}".split(), "--from-file", certificate
        )
        flags += ["--tls-cert", certificate, "--tls-key", key]
        values += [f"tls.secretName={tls}", *(["tls.serverName=agent.test"] * (tls == "named"))]
    commands = re.search(r"port-forward .*\n((?:  .*\n)+)", plane.deploy(*values))[1]
    assert ("--insecure" in commands) == (tls == "unnamed")
    secret = plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/oomcast-token")
    (tmp_path / "token").write_bytes(base64.b64decode(secret["data"]["token"]))
    environment = plane.environment | {"PATH": f"{tool('kubectl').parent}:/usr/bin"}
    commands = commands.replace("/api/v1/status", "/metrics").replace(
        "curl", f"{shlex.join(AS_NOBODY)} curl --fail"
    )
    with Agent(tmp_path, *flags, listen=f"127.0.0.1:{port}"), open_folder() as folder:
        assert "oomcast_series_limit" in output_of(
            "sh", "-ec", commands, cwd=folder, env=environment
        )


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
    labels["service"] = "oomcast"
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
    assert own["instance"] == job["instance"] == "gpu-1"
    assert set(own) == {"__name__", "job", "instance", "node"}
    assert not {"pod", "namespace"} & set(job)


def test_secrets_reach_the_agent_and_the_pod_monitor():
    values = [
        "podMonitor.enabled=true",
        *(f"{n}.secretName={n}-secret" for n in ("tls", "auth", "notify")),
        *("notify.format=json", "notify.caKey=ca.crt"),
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
        "--notify-ca": "notify-secret",
    }
    assert "--notify-format=json" in container["args"]
    assert not [m for m in container["volumeMounts"] if "subPath" in m], "it would not be renewed"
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
