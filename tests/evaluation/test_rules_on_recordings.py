"""The alerts, on what the agent made of real PyTorch jobs, at common scrape intervals.

The jobs ran for about 40 seconds, so they are played SLOWER times slower.
"""

import bisect
import functools
import json

import pytest
import yaml
from promtool import Case
from stack import DASHBOARDS

from harness import ROOT, replay

pytestmark = pytest.mark.host_only

FOLDER = ROOT / "tests" / "data" / "recordings"
RUNS = json.loads((FOLDER / "runs.json").read_text())
THRASHED = "08-kept-losses-seed-2.oomcast"
SURVIVED = [name for name, run in RUNS.items() if run["outcome"] == "survived"]
DIED = [name for name in RUNS if name not in (*SURVIVED, THRASHED)]
AGENT = {"job": "oomcast", "instance": "node:9787"}
JOB = AGENT | {"workload": "job.py"}
OWNER = {"user": "alice"}
SLOWER = 15
SCRAPES = (15, 30, 60)
GROUPS = yaml.safe_load((DASHBOARDS / "alerts.yaml").read_text())["groups"]
EVALUATION = next(int(g["interval"][:-1]) for g in GROUPS if g["name"] == "oomcast-jobs")


def series_of(status, slower, records):
    """What the rules read of /metrics, as (name, labels, value)."""
    risks = [d["forecast"] for d in status["domains"] if d["at_risk"]]
    yield "workload_info", JOB | OWNER, 1
    yield "workload_alarm", JOB, any(forecast["alarm"] for forecast in risks)
    if times := [f["seconds_to_kill"] for f in risks if f["seconds_to_kill"] is not None]:
        yield "workload_seconds_to_kill", JOB, min(times) * slower
    for d in status["domains"]:
        labels = {key: d[key] for key in ("kind", "cgroup", "device") if d[key]}
        labels |= AGENT if d["kind"] == "host" else JOB
        if d["kind"] != "host":
            yield "domain_owner_info", labels | OWNER, 1
        forecast = d["forecast"]
        why = {"shape": forecast["shape"], "cause": d["diagnosis"]["cause"]}
        yield "domain_info", labels | why, 1
        yield "domain_alarm", labels, forecast["alarm"]
        for name in ("limit_bytes", "headroom_bytes", "thrashing"):
            yield f"domain_{name}", labels, d[name]
        if forecast["seconds_to_kill"] is not None:
            yield "domain_seconds_to_kill", labels, forecast["seconds_to_kill"] * slower
    for p in status["processes"]:
        records[p["role"]] = max(records.get(p["role"], 0), p["max_rss_bytes"])
        if p["role"] not in ("trainer", "worker") or p["rss_monotonicity"] is None:
            continue
        labels = JOB | {key: p[key] for key in ("role", "rank", "worker") if p[key] is not None}
        growth = p["rss_growth_bytes_per_second"] / slower
        yield "process_rss_anon_bytes", labels, p["rss_anon_bytes"]
        yield "process_rss_growth_bytes_per_second", labels, growth
        yield "process_rss_monotonicity_ratio", labels, p["rss_monotonicity"]
    for role, size in records.items():
        yield "workload_max_rss_bytes", JOB | {"role": role}, size


@functools.cache
def statuses_of(name):
    """Ends with the last sample before the job did."""
    statuses = replay(FOLDER / name, "--json")
    return [s for s in statuses if s["monotonic_seconds"] < RUNS[name]["ended"]]


def scraped(name, scrape, slower):
    """The newest status at each scrape."""
    statuses = statuses_of(name)
    times = [(s["monotonic_seconds"] - statuses[0]["monotonic_seconds"]) * slower for s in statuses]
    return [statuses[bisect.bisect(times, t) - 1] for t in range(0, int(times[-1]) + 1, scrape)]


def played(name, scrape, slower=SLOWER, evaluation=EVALUATION, missed=None):
    statuses = scraped(name, scrape, slower)
    case, records = Case(len(statuses) - 1, scrape, evaluation), {}
    case.add("up", AGENT, lambda i: i != missed)
    for i, status in enumerate(statuses):
        for metric, labels, value in series_of(status, slower, records) if i != missed else ():
            case.put(f"oomcast_{metric}", labels, i, value)
    return case


def firing(selector):
    return f'group by (alertname) (count_over_time(ALERTS{{alertstate="firing", {selector}}}[1d]))'


@pytest.mark.parametrize("scrape", SCRAPES)
@pytest.mark.parametrize("name", DIED)
def test_one_warning_from_the_first_scrape_of_the_alarm_to_the_end(name, scrape):
    """The scrape after that first one fails."""
    statuses = scraped(name, scrape, SLOWER)
    alarms = [any(d["forecast"]["alarm"] for d in s["domains"]) for s in statuses]
    assert True in alarms, "the job died before a scrape saw its alarm"
    first = alarms.index(True)
    case = played(name, scrape, missed=first + 1)
    alert = "OomcastShmFilling" if RUNS[name]["outcome"] == "shm_full" else "OomcastKillPredicted"
    case.fired(until=first - EVALUATION / scrape)
    standing = 'count by (alertname, audience, severity) (ALERTS{alertstate="firing"})'
    expected = [({"alertname": alert, "audience": "owner", "severity": "warning"}, 1)]
    for seconds in range(first * scrape, case.minutes * scrape + 1, EVALUATION):
        case.expect(standing, expected, seconds / scrape)
    case.run()


@pytest.mark.parametrize("scrape", SCRAPES)
@pytest.mark.parametrize("name", SURVIVED)
def test_silent_on_a_job_that_survives(name, scrape):
    case = played(name, scrape)
    case.fired()
    case.run()


def test_thrashing():
    case = played(THRASHED, 60, slower=60, evaluation=60)
    case.expect(firing('alertname="OomcastThrashing"'), [({"alertname": "OomcastThrashing"}, 1)])
    case.run()


@pytest.mark.parametrize(
    ("name", "copies"),
    [("01-cow-seed-101.oomcast", True), ("05-cache-ramp-seed-101.oomcast", False)],
)
def test_copy_on_write_and_rss_growth_are_told_apart(name, copies):
    """The kill is under a day away, so OomcastKillPredicted stands in for the alert on copies."""
    case = played(name, 60, slower=180, evaluation=60)
    seen = 'group(count_over_time(node:oomcast_trouble:value{trouble="cow"}[1d]))'
    case.expect(seen, [({}, 1)] if copies else [])
    growing = [({"alertname": "OomcastRssGrowing"}, 1)]
    case.expect(firing('severity="info"'), [] if copies else growing)
    case.run()
