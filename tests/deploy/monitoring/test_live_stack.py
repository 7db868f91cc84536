"""One run of two real PyTorch jobs under the agent, Prometheus, Alertmanager and a webhook."""

import contextlib
import json
import os
import re
import subprocess
import time
from types import SimpleNamespace

import drawing
import pytest
import stack
from grafana import View, follow, load

from conftest import unavailable
from demo import torch_facts
from harness import MIB, TORCH_PYTHONS, Agent, eventually
from runner import JOB, job_environment, with_own_shm

pytestmark = pytest.mark.host_only

PYTHON = TORCH_PYTHONS["debian"]
LEAKY, HEALTHY = f"leaky-{os.getpid()}.py", f"healthy-{os.getpid()}.py"
RECORDS = {
    **{"seed": 1, "seconds": 600, "step": 0.05, "jitter": 0.05, "leak": 0, "as_dict": False},
    **{"workers": 2, "start_method": "fork", "shuffle": True, "record_length": 4000},
}
# Each read copies a page, about 3 MiB a second. The alarm then stands for over 30 s, of which a
# scrape and an evaluation take up to 20.
LEAK = RECORDS | {"records": 260_000, "batch": 40, "epoch_samples": 10**6}
LEAK_MIB = 1030 + 225
# The same copies, given back after each epoch of 6 s. It peaks near three quarters of its limit.
EPOCHS = RECORDS | {"records": 25_000, "batch": 150, "epoch_samples": 18_000}
EPOCHS_MIB = 290
# There is no kubelet here, so the scrape puts the leaking job in a pod.
AS_POD = [
    {"source_labels": ["workload"], "regex": LEAKY, "target_label": label, "replacement": value}
    for label, value in {"namespace": "ml", "pod": "bert-0", "container": "main"}.items()
]


@contextlib.contextmanager
def job(parent, folder, name, parameters, limit_mib, **environment):
    """Yields its cgroup and its process."""
    (folder / name).symlink_to(JOB)
    command = with_own_shm([PYTHON, folder / name, "records", json.dumps(parameters)], 256)
    with parent.child(limit_mib * MIB) as cgroup, open(folder / f"{name}.log", "w") as log:
        env = job_environment() | environment
        process = subprocess.Popen(cgroup.wrap(command), stdout=log, stderr=log, env=env)
        yield cgroup, process
    process.wait()


def row_of(view, title):
    (row,) = [row for row in view.rows(title) if row.get("workload") == LEAKY]
    return row


def drill_down(prometheus, fleet, title, **more):
    name, variables = follow(fleet.panels[title], row_of(fleet, title))
    return View(prometheus, name, **variables | more)


@pytest.fixture(scope="module")
def run(own_cgroup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    try:
        _, import_mib = torch_facts(str(PYTHON))
    except subprocess.CalledProcessError:
        unavailable(f"{PYTHON} has no torch; scripts/install-deps.sh says how to get it")
    run = SimpleNamespace(received=[])
    forecast = f'workload:oomcast_seconds_to_kill:min{{workload="{LEAKY}"}}'

    def receive(receiver, message):
        for alert in message["alerts"] if receiver == "other-owners" else []:
            if alert["labels"].get("workload") in (LEAKY, HEALTHY):
                run.received.append(alert | {"kills": leaky.oom_kills(), "at": time.time()})

    def arrived(name):
        return next((a for a in run.received if a["labels"]["alertname"] == name), None)

    with contextlib.ExitStack() as running:
        start = running.enter_context
        agent = start(Agent(folder, interval=None, match=None))
        receivers = start(stack.receivers(receive))
        alertmanager = start(stack.alertmanager(folder, receivers, group_interval="1s"))
        targets = [{"targets": [agent.url.removeprefix("http://")], "labels": {"node": "gpu-7"}}]
        run.prometheus = prometheus = start(
            stack.prometheus(folder, targets, alertmanager, metric_relabel_configs=AS_POD)
        )
        leaky, _ = start(
            job(own_cgroup, folder, LEAKY, LEAK, import_mib + LEAK_MIB, SLURM_JOB_ID="4711")
        )
        with job(own_cgroup, folder, HEALTHY, EPOCHS, import_mib + EPOCHS_MIB) as (healthy, alive):
            run.predicted = eventually(
                lambda: arrived("OomcastKillPredicted") or leaky.oom_kills(), "the alert"
            )
            assert not leaky.oom_kills(), f"killed first: {run.received}\n{agent.log()}"
            eventually(lambda: prometheus.query(forecast), "the recorded forecast")
            run.fleet_before = View(prometheus, "fleet")
            run.job_before = drill_down(prometheus, run.fleet_before, "Jobs by time to kill")
            run.healthy_view = View(prometheus, "job", owner="root", title=HEALTHY)
            eventually(leaky.oom_kills, "the kill")
            run.killed_at = time.time()
            run.reported = eventually(lambda: arrived("OomcastOomKill"), "the kill's alert")
            run.healthy_lived = alive.poll() is None and not healthy.oom_kills()
        eventually(lambda: not prometheus.query(forecast), "the forecast to go")
        kill = f'workload:oomcast_last_oom_kill_with_owner:timestamp_seconds{{workload="{LEAKY}"}}'
        eventually(lambda: prometheus.query(kill), "the recorded kill")
        run.fleet_after = View(prometheus, "fleet")
        run.job_after = drill_down(prometheus, run.fleet_after, "Recent kills")
        run.shm_view = drill_down(prometheus, run.fleet_after, "Recent kills", kind="shm")
        (run.report, *_), run.cgroup = agent.kills(leaky), leaky.path
        run.kills = leaky.oom_kills()
        yield run


def test_the_alert_arrives_before_the_kill_and_says_who_when_and_why(run):
    alert = run.predicted
    print(f"{run.killed_at - alert['at']:.1f} s before the kill:", alert["annotations"])
    assert (alert["kills"], alert["status"]) == (0, "firing")
    assert (alert["labels"]["audience"], alert["labels"]["severity"]) == ("owner", "warning")
    who = f"{LEAKY} in pod ml/bert-0 in Slurm job 4711 on gpu-7"
    assert re.fullmatch(
        rf"{who} will be OOM-killed in about [\dms ]+", alert["annotations"]["summary"]
    )
    facts = alert["annotations"]["description"]
    assert facts.startswith(f"Cgroup {run.cgroup} uses ")
    assert re.search(r"Cause: cow .* Culprit: rank 0 worker \d .* Likely victim: rank 0 ", facts)
    assert re.search(r"Fix: .*NumPy arrays", facts)


def test_the_kill_is_reported_with_its_victim_and_cause(run):
    print(run.reported["annotations"])
    facts = run.reported["annotations"]["description"]
    assert f"(pid {run.report['victim']['pid']})" in facts
    assert "The cgroup ran out. Cause: cow." in facts


def test_the_kills_alert_takes_the_place_of_the_forecasts(run):
    def firing():
        alerts = [alert["labels"] for alert in run.prometheus.api("alerts")["alerts"]]
        return [labels["alertname"] for labels in alerts if labels.get("workload") == LEAKY]

    eventually(lambda: firing() == ["OomcastOomKill"], "one alert")


def test_the_healthy_job_has_no_alert(run):
    assert run.healthy_lived
    pids = f'last_over_time(oomcast_process_info{{workload="{HEALTHY}", worker="0"}}[1h])'
    assert len(run.prometheus.query(pids)) > 1, "its workers were never respawned"
    firing = f'count_over_time(ALERTS{{workload="{HEALTHY}", alertstate="firing"}}[1h])'
    assert run.prometheus.query(firing) == []
    assert {alert["labels"]["workload"] for alert in run.received} == {LEAKY}


def test_every_rule_evaluates_and_every_recording_rule_has_data(run):
    rules = run.prometheus.rules()
    assert {rule["health"] for rule in rules} == {"ok"}
    names = re.findall(r"- record: (\S+)", (stack.DASHBOARDS / "recording.yaml").read_text())
    empty = {name for name in names if not run.prometheus.query(f"last_over_time({name}[1h])")}
    # There is no GPU here, and no cgroup of a pod or of Slurm's.
    assert empty == {name for name in names if re.search("gpu|pod_or_job", name)}


def test_the_rules_read_only_metrics_that_the_agent_served(run):
    read = re.findall(r"(?<!:)\boomcast_\w+", " ".join(r["query"] for r in run.prometheus.rules()))
    served = run.prometheus.api("label/__name__/values")
    kubernetes = {"oomcast_kubernetes_connected", "oomcast_kubernetes_events_total"}
    optional = {"oomcast_webhook_posts_total", "oomcast_tls_certificate_expiry_timestamp_seconds"}
    assert set(read) - set(served) == kubernetes | optional


def test_every_query_of_both_dashboards_has_data(run):
    def empty(view):
        return {key for key, result in view.results.items() if not result}

    assert empty(run.job_before) == set()
    no_gpus = {("GPU-hours lost", "A"), ("By namespace", "D"), ("By user", "D")}
    no_accounts = {("By account", query) for query in "ABCD"}
    assert empty(run.fleet_before) - {("Recent kills", "A")} == no_gpus | no_accounts
    assert run.fleet_after.rows("Recent kills")
    assert [name for name, found in run.fleet_before.options.items() if not found] == ["account"]
    unset = [name for name, found in run.job_before.options.items() if not found]
    assert unset == ["hpc_step", "device"]
    assert run.shm_view.options["device"]
    assert run.shm_view.line("Memory against the limit", "Limit")[-1][1] == 256 * MIB


def test_legends_and_columns_name_labels_that_are_there(run):
    for name, views in (("fleet", (run.fleet_before, run.fleet_after)), ("job", [run.job_before])):
        for panel in load(name)["panels"]:
            results = [r for v in views for (t, _), r in v.results.items() if t == panel["title"]]
            there = {label for result in results for series in result for label in series["metric"]}
            named = set(re.findall(r"\{\{(\w+)\}\}", json.dumps(panel["targets"])))
            for step in panel.get("transformations", [])[-1:]:
                named |= {c for c in step["options"]["indexByName"] if not c.startswith("Value")}
            assert named - {"slot", "account"} <= there, panel["title"]


def test_the_fleet_view_counts_the_job(run):
    assert row_of(run.fleet_before, "Jobs by time to kill")["cause"] == "cow"
    assert row_of(run.fleet_before, "Fullest jobs")["Value"] > 0.5
    assert row_of(run.fleet_before, "Jobs by time to kill")["alarm"] == "on"
    assert run.fleet_before.rows("Limits by outlook", "kill")[0]["Value"] >= 1
    for title in ("Alarms", "Out of memory in 30 minutes", "Out of memory in a day"):
        assert run.fleet_before.rows(title)[0]["Value"] >= 1
    assert run.fleet_after.rows("Jobs killed")[0]["Value"] >= 1
    assert run.fleet_after.rows("Agents down")[0]["Value"] == 0


def test_the_fleet_view_sets_memory_asked_for_against_memory_used(run):
    asked, peak, used = (
        run.fleet_before.line("Memory asked for and used", legend)[-1][1]
        for legend in ("Asked for", "Peak of the last hour", "Used")
    )
    assert asked >= run.report["limit_bytes"] and asked > peak >= used > 500 * MIB


def test_grafanas_components_draw_the_real_job(run, tmp_path):
    with drawing.screen(tmp_path) as screen:
        assert screen.blank(run.job_before) == set()
        assert screen.blank(run.fleet_before) - {"Recent kills"} == {"GPU-hours lost", "By account"}
        ((_, fix, _),) = screen.draw(run.job_before)["What to change"].rows
        after = screen.draw(run.fleet_after)
    assert "NumPy arrays" in fix
    (kill,) = [row for row in after["Recent kills"].rows if LEAKY in row[2]]
    assert (kill[1], kill[3], kill[-1]) == ("ml", "gpu-7", "cow")
    (owner,) = after["By namespace"].rows
    assert (owner[0], int(owner[3])) == ("ml", run.kills)


def test_the_forecast_line_runs_from_now_to_the_limit(run):
    view, title = run.job_before, "Memory against the limit"
    assert view.options["cgroup"][0] == run.cgroup
    used, limit, forecast = (view.line(title, name) for name in ("In use", "Limit", "Forecast"))
    assert limit[-1] == (pytest.approx(view.end, abs=1), run.report["limit_bytes"])
    assert used[-1][0] <= forecast[0][0] <= view.now + 1
    assert used[0][1] < forecast[0][1] < forecast[-1][1] <= limit[-1][1]
    assert [row["cause"] for row in view.rows("Cause", "{{cause}}")] == ["cow"]
    assert len(view.results["MaxRSS per worker", "rank {{rank}} {{role}} {{worker}}{{slot}}"]) == 2


def test_a_job_that_is_over_has_no_forecast_and_its_kill_is_marked(run):
    assert run.job_after.rows("Time to kill") == [{"Value": -2}]  # killed
    assert run.healthy_view.rows("Outlook") != [{"Value": 3}]
    for title, before, after in (("Alarm", 1, 0), ("Outlook", 2, 3)):  # on and kill; off and killed
        assert run.job_before.rows(title) == [{"Value": before}]
        assert run.job_after.rows(title) == [{"Value": after}]
    assert run.job_after.results["Memory against the limit", "Forecast"] == []
    assert run.job_after.line("Memory against the limit", "In use")
    for view in (run.job_after, run.fleet_after):
        (marks,) = view.annotations
        mark = next(mark for mark in marks if mark["metric"].get("workload") == LEAKY)
        assert run.predicted["at"] < float(mark["values"][0][1]) / 1000 <= run.killed_at + 1


def test_the_job_view_needs_no_pod_or_slurm_labels(run):
    view = run.healthy_view
    assert view.options["cgroup"][0] != run.cgroup
    assert 0.3 < view.rows("In use")[0]["Value"] < 0.9
    assert view.annotations == [[]]
