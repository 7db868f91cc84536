"""Two tenants and a Slurm user leak on one agent, beside a job that is killed again and again.

The agent, the API server, Prometheus and Alertmanager are real, with the chart's flags, the shipped
rules and the example's routes. There is no kubelet and no Slurm, so the test makes their cgroups.
"""

import collections
import contextlib
import json
import os
import pwd
import secrets
import subprocess
import time
from types import SimpleNamespace

import pytest
import stack

from deploy.control_plane import ControlPlane
from deploy.test_api_server import NODE, start_agent
from harness import MIB, PUPPET, eventually, fetch, open_folder

pytestmark = pytest.mark.host_only

USER = pwd.getpwuid(1)
MAILBOX = f"{USER.pw_name}@example.org"
SLURM_JOB = str(os.getpid())
# It fills nine tenths of its limit in 30 s and then stops, which leaves its alarm on for minutes.
LIMIT_MIB = 140
LEAK = """
import time
{kept} = []
for _ in range(600):
    {kept}.append(b"x" * 215_000)
    time.sleep(0.05)
time.sleep(600)
"""
# Each leaking job's script and list are named after its receiver.
LEAKERS = {"vision": "vision", "speech": "speech", "physics": MAILBOX}
SUBJECTS = {
    "vision": "vision/Job/train",
    "speech": "research/Job/train",
    "physics": f"slurm:{SLURM_JOB}",
    "crash": "batch/Job/train",
}


def make_pod(plane, namespace, labels):
    """Returns the names of its cgroup and of its container's. All pods have the same name."""
    path = f"/api/v1/namespaces/{namespace}"
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    plane.call("POST", f"{path}/serviceaccounts", {"metadata": {"name": "default"}})
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}
    metadata = {"name": "train-0", "labels": labels, "ownerReferences": [job]}
    spec = {"nodeName": NODE, "containers": [{"name": "main", "image": "unused"}]}
    pod = plane.call("POST", f"{path}/pods", {"metadata": metadata, "spec": spec})
    container = secrets.token_hex(32)
    status = {"containerStatuses": [{"name": "main", "containerID": f"containerd://{container}"}]}
    plane.call("PATCH", f"{path}/pods/train-0/status", {"status": status})
    return f"pod{pod['metadata']['uid']}", container


def start_jobs(running, plane, parent):
    """Returns the cgroup of each job."""
    scripts, own = running.enter_context(open_folder()), running.enter_context(parent.child())
    kubepods, slurm = (running.enter_context(own.child(name=n)) for n in ("kubepods", "slurm"))
    as_user = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
    in_slurm = ["env", f"SLURM_JOB_ID={SLURM_JOB}", "SLURM_JOB_ACCOUNT=physics", *as_user]
    places = {
        "vision": (kubepods, make_pod(plane, "vision", {}), []),
        "speech": (kubepods, make_pod(plane, "research", {"team": "speech"}), []),
        "crash": (kubepods, make_pod(plane, "batch", {}), []),
        "physics": (slurm, (f"job_{SLURM_JOB}", "step_0"), in_slurm),
    }
    cgroups = {}
    for name, (cgroup, levels, prefix) in places.items():
        for level in levels:
            cgroup = running.enter_context(cgroup.child(LIMIT_MIB * MIB, name=level))
        command = ["sh", "-c", f"while sleep 1; do {PUPPET} sleep 500 alloc {2 * LIMIT_MIB}; done"]
        if name in LEAKERS:
            (scripts / f"{name}.py").write_text(LEAK.format(kept=f"{name}_kept"))
            command = ["/usr/bin/python3", scripts / f"{name}.py"]
        subprocess.Popen(cgroup.wrap([*prefix, *command]), cwd=scripts, stderr=subprocess.DEVNULL)
        cgroups[name] = cgroup
    return cgroups


def text_of(message):
    """All that a mail or a post holds."""
    return json.dumps(message) if isinstance(message, dict) else message.get_body().get_content()


@pytest.fixture(scope="module")
def run(own_cgroup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("owners")
    run = SimpleNamespace(inbox=collections.defaultdict(list))
    targets = folder / "targets.json"

    def scrape(agent):
        """`instance` is left as the address, which is the harder case for the rules."""
        target = {"targets": [agent.url.removeprefix("http://")], "labels": {"node": NODE}}
        (folder / "new.json").write_text(json.dumps([target]))
        (folder / "new.json").rename(targets)
        return target["targets"][0]

    def standing():
        """What Alertmanager holds of these jobs, with the time since when."""
        alerts = json.loads(fetch(f"http://{alertmanager}/api/v2/alerts"))
        ours = [a for a in alerts if a["labels"].get("subject") in SUBJECTS.values()]
        return sorted((a["labels"]["subject"], a["startsAt"], a["labels"]) for a in ours)

    def notices(name):
        every = [notice for post in run.inbox["agent"] for notice in post["notices"]]
        return [n for n in every if n["workload"] == f"{name}.py"]

    def all_told():
        return all(run.inbox[to] and notices(name) for name, to in LEAKERS.items())

    def seen_by_the_rules(address):
        found = prometheus.query(f'instance:oomcast_trouble:value{{instance="{address}"}}')
        return {series["metric"].get("workload") for series in found} >= {
            "puppet",
            *(f"{name}.py" for name in LEAKERS),
        }

    with contextlib.ExitStack() as running:
        start = running.enter_context
        plane = start(ControlPlane(tmp_path_factory.mktemp("plane")))
        plane.deploy("kubernetes.podLabels={team}", "agent.stacks=true")
        receivers = start(stack.receivers(lambda to, message: run.inbox[to].append(message)))
        flags = ["--notify-format=json", f"--notify={receivers.url}agent"]
        first = start(start_agent(plane, folder, *flags))
        scrape(first)
        run.cgroups = start_jobs(running, plane, own_cgroup)
        # With no wait, Alertmanager folds nothing: whatever the rules repeat is sent.
        alertmanager = start(
            stack.alertmanager(folder, receivers, group_wait="0s", group_interval="1s")
        )
        discovery = [{"files": [str(targets)]}]
        run.prometheus = prometheus = start(
            stack.prometheus(
                folder, [], alertmanager, file_sd_configs=discovery, scrape_interval="1s"
            )
        )
        eventually(all_told, "each owner's alert and notice")
        run.before, run.kills_before = standing(), run.cgroups["crash"].oom_kills()

        first.stop()
        run.agent = start(start_agent(plane, folder, *flags))
        assert run.agent.url != first.url
        address = scrape(run.agent)
        eventually(lambda: seen_by_the_rules(address), "the new agent's alarms")
        seen = time.time()
        evaluated = "max(timestamp(node:oomcast_trouble:value))"
        eventually(
            lambda: float(prometheus.query(evaluated)[0]["value"][1]) > seen + 3,
            "the evaluation after that",
        )
        run.after, run.notices = standing(), {name: notices(name) for name in LEAKERS}
        yield run


def alerts_to(run, receiver):
    return [alert for message in run.inbox[receiver] for alert in message["alerts"]]


@pytest.mark.parametrize("name", LEAKERS)
def test_each_owner_gets_one_message_with_the_holder_and_the_fix_and_nothing_of_another(run, name):
    (message,) = run.inbox[LEAKERS[name]]
    text = text_of(message)
    print(text)
    assert text.count("will be OOM-killed in about") == (1 if name == "physics" else 2)
    assert f"Holder: {name}_kept (list). Fix: " in text
    assert run.cgroups[name].oom_kills() == 0
    for other in {*LEAKERS, "puppet"} - {name}:
        assert other not in text


def test_the_alerts_have_their_owners_labels(run):
    labels = {subject: labels for subject, _, labels in run.after}
    pod = {"pod": "train-0", "owner_kind": "Job", "owner_name": "train"}
    expected = {
        "vision": pod | {"namespace": "vision"},
        "speech": pod | {"namespace": "research", "label_team": "speech"},
        "physics": {"user": USER.pw_name, "account": "physics", "hpc_job": SLURM_JOB},
        "crash": pod | {"namespace": "batch", "alertname": "OomcastOomKill"},
    }
    for name, subject in SUBJECTS.items():
        common = {"audience": "owner", "severity": "warning", "instance": NODE}
        assert (expected[name] | common).items() <= labels[subject].items()


def test_the_job_that_is_killed_again_and_again_is_one_alert(run):
    counted = run.agent.metric("oom_kills_total", namespace="batch")
    assert 10 <= run.kills_before < counted <= run.cgroups["crash"].oom_kills()
    subjects = [alert["labels"]["subject"] for alert in alerts_to(run, "other-owners")]
    assert [subject for subject in subjects if subject in SUBJECTS.values()] == [SUBJECTS["crash"]]


def test_on_call_gets_nothing(run):
    assert alerts_to(run, "on-call") == alerts_to(run, "tickets") == []
    assert {rule["health"] for rule in run.prometheus.rules()} == {"ok"}


def test_an_agent_at_a_new_address_repeats_no_alert(run):
    assert [subject for subject, *_ in run.before] == sorted(SUBJECTS.values())
    assert run.after == run.before


@pytest.mark.parametrize("name", LEAKERS)
def test_the_agents_own_webhook_gets_each_owners_alarm_once(run, name):
    (notice,) = run.notices[name]
    assert (notice["kind"], notice["holder"]) == ("alarm", f"{name}_kept (list)")
    assert notice["fix"] and notice["fix"] in notice["text"]
    owner = {"vision": "vision", "speech": "research", "physics": USER.pw_name}[name]
    assert (notice["namespace"] or notice["user"]) == owner
