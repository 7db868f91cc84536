"""promtool's unit tests of the rules, on made-up series."""

import re
import subprocess

import pytest
import yaml
from promtool import Case
from stack import DASHBOARDS, documented, program

from harness import ROOT

pytestmark = pytest.mark.host_only

MIB, GIB = 1 << 20, 1 << 30
AGENT = {"job": "oomcast", "instance": "10.0.0.7:9787"}
NODE = AGENT | {"node": "gpu-7"}
PLAIN = AGENT | {"workload": "train.py"}
POD = NODE | {"workload": "train.py", "namespace": "ml", "pod": "bert-0", "container": "main"}
SLURM = PLAIN | {"hpc_job": "4711", "hpc_step": "0"}
ODD = AGENT | {"workload": 'a"}\\x0a{{.}}.py'}
CGROUP = {"kind": "cgroup", "cgroup": "/jobs/a"}
SHM = {"kind": "shm", "device": "0:61"}
HOST = NODE | {"kind": "host"}
OTHER_POD = POD | {"namespace": "audio", "workload": "secret.py"}
KILL, COW, RSS = "OomcastKillPredicted", "OomcastCopyOnWriteGrowth", "OomcastRssGrowing"
KILLED, STUCK, FILLING = "OomcastOomKill", "OomcastThrashing", "OomcastShmFilling"

everywhere = pytest.mark.parametrize(
    ("job", "who"),
    [
        (PLAIN, "train.py on 10.0.0.7:9787"),
        (POD, "train.py in pod ml/bert-0 on gpu-7"),
        (SLURM, "train.py in Slurm job 4711 on 10.0.0.7:9787"),
        (ODD, f"{ODD['workload']} on 10.0.0.7:9787"),
    ],
    ids=["plain", "pod", "slurm", "odd-name"],
)


def new_case(minutes):
    case = Case(minutes)
    case.add("up", AGENT, 1)
    return case


def owner_of(job):
    """The labels that oomcast_workload_info adds."""
    if "pod" in job:
        return {"owner_kind": "Job", "owner_name": "bert", "label_team": job["namespace"]}
    return {"user": "alice", "account": "physics"} if "hpc_job" in job else {"user": "bob"}


def to_owner(job, severity="warning"):
    """The labels of an alert for the owner of this job."""
    subject = f"{job.get('node', job['instance'])}/bob/{job.get('workload')}"
    if "pod" in job or "hpc_job" in job:
        subject = f"{job['namespace']}/Job/bert" if "pod" in job else f"slurm:{job['hpc_job']}"
    labels = {"audience": "owner", "severity": severity, "subject": subject}
    return job | owner_of(job) | labels | {"instance": job.get("node", job["instance"])}


def to_on_call(labels, severity="warning"):
    return labels | {"audience": "on-call", "severity": severity}


def of_node(severity, **labels):
    return to_on_call(NODE | {"instance": "gpu-7"} | labels, severity)


def workload(case, job, minute, alarm=0, seconds=None):
    """As in the agent, the worst of the domains that put the job at risk counts."""
    case.put("oomcast_workload_info", job | owner_of(job), minute, 1)
    before = case.get("oomcast_workload_alarm", job, minute, 0)
    case.put("oomcast_workload_alarm", job, minute, max(alarm, before))
    if seconds is not None:
        before = case.get("oomcast_workload_seconds_to_kill", job, minute, seconds)
        case.put("oomcast_workload_seconds_to_kill", job, minute, min(seconds, before))


def advise(case, job, minutes, ask_for=None, **advice):
    for m in minutes:
        case.put("oomcast_workload_advice_info", job | advice, m, 1)
        if ask_for:
            case.put("oomcast_workload_ask_for_bytes", job, m, ask_for * GIB)


def domain(case, labels, used, left=None, shape="linear", cause="worker_growth", **more):
    """A limit of 100 GiB. The figures are functions of the minute: GiB used, minutes left.

    The alarm is on whenever there is an estimate, unless `alarm` says otherwise. The limit is that
    of the job in `labels`, unless `at_risk` lists jobs: then it is the node's.
    """
    job = {k: v for k, v in labels.items() if k not in ("kind", "cgroup", "device")}
    at_risk = more.get("at_risk", [job] if "workload" in job else [])
    alarm = more.get("alarm", lambda m: bool(left) and left(m) is not None)
    first, thrashing = more.get("first", lambda _: 1), more.get("thrashing", lambda _: 0)
    for m in range(more.get("until", case.minutes) + 1):
        if m in more.get("missed", ()):
            continue
        values = {
            "limit_bytes": 100 * GIB,
            "swap_limit_bytes": 0,
            "unreclaimable_bytes": used(m) * GIB,
            "headroom_bytes": (100 - used(m)) * GIB,
            "page_cache_bytes": (100 - used(m)) * GIB if cause == "page_cache" else 0,
            "thrashing": thrashing(m),
            "alarm": alarm(m) or thrashing(m),
        }
        outlook = more.get("otherwise", "unknown")
        if left and left(m) is not None:
            outlook = "kill"
            values["runs_out_first"] = first(m)
            values["seconds_to_kill"] = 60 * left(m)
            values["earliest_kill_seconds"] = 54 * left(m)
            values["latest_kill_seconds"] = 66 * left(m)
        for name, value in values.items():
            case.put(f"oomcast_domain_{name}", labels, m, value)
        case.put("oomcast_domain_outlook_info", labels | {"outlook": outlook}, m, 1)
        case.put("oomcast_domain_info", labels | {"shape": shape, "cause": cause}, m, 1)
        if at_risk and "at_risk" not in more:
            case.put("oomcast_domain_owner_info", labels | owner_of(job), m, 1)
        for one in at_risk:
            workload(case, one, m, values["alarm"], values.get("seconds_to_kill"))


def leak(case, labels, **more):
    """From 40 GiB, by 1 GiB a minute."""
    domain(case, labels, lambda m: 40 + m, lambda m: 60 - m, **more)


def process(case, labels, rss, anon=None):
    """`rss` gives MiB. The agent reports it as rising all the time, at its first minute's rate."""
    job = {k: v for k, v in labels.items() if k not in ("role", "rank", "worker")}
    case.add("oomcast_workload_info", job | owner_of(job), 1)
    case.add("oomcast_process_rss_anon_bytes", labels, lambda m: (anon or rss)(m) * MIB)
    case.add("oomcast_process_rss_growth_bytes_per_second", labels, (rss(1) - rss(0)) * MIB / 60)
    case.add("oomcast_process_rss_monotonicity_ratio", labels, 1)
    case.add("oomcast_process_info", labels | {"pid": f"43{labels.get('worker', 9)}"}, 1)


def workers(case, job, rss, anon=None):
    role = job | {"role": "worker"}
    process(case, role | {"rank": 3, "worker": 0}, lambda m: rss(m) / 2, anon)
    process(case, role | {"rank": 3, "worker": 1}, rss, anon)
    case.add("oomcast_workload_max_rss_bytes", role, lambda m: max(map(rss, range(m + 1))) * MIB)


def test_the_files_are_valid_and_each_alert_has_its_runbook():
    files = [DASHBOARDS / "alerts.yaml", DASHBOARDS / "recording.yaml"]
    subprocess.run([program("promtool"), "check", "rules", "--lint-fatal", *files], check=True)
    groups = yaml.safe_load((DASHBOARDS / "alerts.yaml").read_text())["groups"]
    assert all("interval" in g for f in files for g in yaml.safe_load(f.read_text())["groups"])
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    page = (ROOT / "docs" / "alerts.md").read_text()
    assert set(re.findall(r"^### (Oomcast\w+)$", page, re.M)) == {a["alert"] for a in alerts}
    for alert in alerts:
        assert alert["annotations"]["runbook_url"] == f"docs/alerts.md#{alert['alert'].lower()}"
        assert (alert["labels"]["audience"], alert["labels"]["severity"]) != ("owner", "critical")
        for reason in re.findall(r'"reason", "(\w+)"', alert["expr"]):
            assert f"`{reason}`" in page


@everywhere
def test_a_leak_is_one_warning_for_its_owner_that_says_who_when_why_and_what_to_do(job, who):
    case = new_case(55)
    leak(case, job | CGROUP, alarm=lambda m: m > 20)
    workers(case, job, lambda m: 1000 + 10 * m)
    culprit = {"process": "worker 1 (pid 7) of a.py"}
    case.add("oomcast_domain_culprit_info", job | CGROUP | culprit, 1)
    for m in range(56):
        victim = {"process": f"trainer (pid {m}) of a.py"}
        case.put("oomcast_domain_victim_info", job | CGROUP | victim, m, 1)
    advise(case, job, range(21, 53), ask_for=200, fix="Look for a cache.")
    advise(case, job, range(53, 56), ask_for=120, holder="Model.kept (list)", fix="Clear it.")
    domain(case, job | {"workload": "other.py", "kind": "cgroup", "cgroup": "/b"}, lambda _: 99)
    case.fired(until=20)
    case.fired((KILL, "warning"), until=21)
    case.fired((KILL, "warning"))
    facts = (
        "Cgroup /jobs/a uses 95GiB of 100GiB and runs out in 4m 30s to 5m 30s. "
        "Cause: worker_growth (workers' own memory grows). "
        "Culprit: worker 1 (pid 7) of a.py. Likely victim: trainer (pid 55) of a.py. "
        "Holder: Model.kept (list). Fix: Clear it. Ask for 120GiB."
    )
    case.says(55, KILL, (to_owner(job), f"{who} will be OOM-killed in about 5m 0s", facts))
    case.run()


def test_an_owner_is_not_told_of_an_unwatched_process_nor_of_a_size_that_was_withdrawn():
    case = new_case(3)
    leak(case, SLURM | CGROUP, cause="neighbour")
    for part in ("culprit", "victim"):
        case.add(f"oomcast_domain_{part}_info", SLURM | CGROUP | {"process": "java (pid 9)"}, 1)
    advise(case, SLURM, [0, 1, 2], ask_for=200, fix="Ask for more.")
    advise(case, SLURM, [3], fix="Move it.")
    summary = "train.py in Slurm job 4711 on 10.0.0.7:9787 will be OOM-killed in about 57m 0s"
    facts = (
        "Cgroup /jobs/a uses 43GiB of 100GiB and runs out in 51m 18s to 1h 2m 42s. "
        "Cause: neighbour (another process under the same limit grows). Fix: Move it."
    )
    case.says(3, KILL, (to_owner(SLURM), summary, facts))
    case.run()


@pytest.mark.parametrize(
    ("shared", "name", "it"),
    [
        (HOST, "The memory", "It"),
        (NODE | {"kind": "numa", "device": "1"}, "NUMA node 1", "It"),
        # It has the labels of the one pod that is watched there, and still is not that pod's.
        (POD | CGROUP | {"cgroup": "/kubepods"}, "A shared memory limit", "Cgroup /kubepods"),
    ],
    ids=["host", "numa", "kubepods"],
)
def test_a_full_node_pages_on_call_and_warns_the_owners_at_risk(shared, name, it):
    case = new_case(31)
    leak(case, shared, at_risk=[POD])
    culprit = "trainer (pid 7) of secret.py in pod audio/bert-0"
    case.add("oomcast_domain_culprit_info", shared | {"process": culprit}, 1)
    domain(case, POD | CGROUP, lambda _: 10)
    domain(case, OTHER_POD | CGROUP | {"cgroup": "/b"}, lambda _: 10)
    advise(case, POD, range(32), fix="Save a checkpoint.")
    page = (
        f"{name} of gpu-7 runs out in about 29m 0s",
        f"{it} uses 71GiB of 100GiB and runs out in 26m 6s to 31m 54s. Cause: worker_growth. "
        f"Culprit: {culprit}.",
    )
    warning = (
        "train.py in pod ml/bert-0 on gpu-7 is at risk, because memory that it shares with others "
        "runs out in about 29m 0s",
        "The limit is shared with other jobs on the node. Fix: Save a checkpoint.",
    )
    which = {key: shared[key] for key in ("kind", "device") if key in shared}
    pages = [(of_node(severity, **which), *page) for severity in ("warning", "critical")]
    case.expect('count(ALERTS{severity="critical"})', [], 30)
    case.says(31, KILL, (to_owner(POD), *warning), *pages)
    case.run()


def test_an_owners_limit_alerts_although_only_an_unwatched_process_is_at_risk():
    case = new_case(0)
    leak(case, POD | CGROUP, cause="unknown", at_risk=[])
    case.add("oomcast_domain_owner_info", POD | CGROUP | owner_of(POD), 1)
    workload(case, POD, 0)
    summary = (
        "train.py in pod ml/bert-0 on gpu-7 shares its limit with a process that will be "
        "OOM-killed in about 1h 0m 0s"
    )
    facts = (
        "Cgroup /jobs/a uses 40GiB of 100GiB and runs out in 54m 0s to 1h 6m 0s. Cause: unknown."
    )
    case.says(0, KILL, (to_owner(POD), summary, facts))
    case.run()


def test_two_owners_whose_forecasts_are_equal_each_read_their_own():
    case = new_case(0)
    jobs = {"/a": POD, "/b": OTHER_POD}
    for cgroup, job in jobs.items():
        leak(case, job | CGROUP | {"cgroup": cgroup}, cause="unknown")
    alerts = [
        (
            to_owner(job),
            f"{job['workload']} in pod {job['namespace']}/bert-0 on gpu-7 will be OOM-killed in "
            "about 1h 0m 0s",
            f"Cgroup {cgroup} uses 40GiB of 100GiB and runs out in 54m 0s to 1h 6m 0s. "
            "Cause: unknown.",
        )
        for cgroup, job in jobs.items()
    ]
    case.says(0, KILL, *alerts)
    case.run()


def test_limits_that_take_turns_to_be_first_make_one_alert():
    case = new_case(55)
    domain(case, POD | CGROUP, lambda _: 70, lambda m: 60 - m + m % 2 / 2)
    domain(case, POD | CGROUP | {"cgroup": "/jobs"}, lambda _: 70, lambda m: 60.25 - m)
    domain(case, POD | SHM, lambda _: 40, lambda m: 70 - m, alarm=lambda _: 0)
    domain(case, HOST, lambda _: 70, lambda m: 80 - m, alarm=lambda _: 0, at_risk=[POD])
    case.fired((KILL, "warning"))
    case.run()


def test_a_fast_leak_alerts_at_its_first_scrape_however_little_is_in_use():
    case = new_case(3)
    domain(case, PLAIN | CGROUP, lambda m: 30 if m == 3 else 5, lambda m: 1 if m == 3 else None)
    case.fired(until=2)
    case.firing(3, (KILL, "warning"))
    case.run()


@pytest.mark.parametrize("address", ["10.0.0.7:9787", "10.0.0.99:9787"], ids=["same", "new"])
@pytest.mark.parametrize(
    ("where", "name", "severities"),
    [
        (POD | CGROUP, KILL, ["warning"]),
        (NODE | {"workload": "a.py"} | CGROUP, KILL, ["warning"]),
        (POD | SHM, FILLING, ["warning"]),
        (HOST, KILL, ["warning", "critical"]),
        (NODE | SHM, FILLING, ["warning", "critical"]),
    ],
    ids=["pod", "plain", "shm", "host", "shared-shm"],
)
def test_an_alert_stands_through_missed_scrapes_and_a_new_agent(where, name, severities, address):
    """The new agent has no state, and so no forecast for two minutes."""
    case = new_case(15)

    def left(minute):
        return None if minute in (8, 9) else 25 - minute

    domain(case, where, lambda m: 40 + m, left, missed=[3], until=5)
    domain(case, where | {"instance": address}, lambda m: 40 + m, left, missed=range(8))
    alerts = [(name, severity) for severity in severities]
    for minute in range(16):
        case.firing(minute, *alerts)
    case.fired(*alerts)
    case.run()


def test_the_fix_outlasts_the_agent():
    case = new_case(3)
    leak(case, POD | CGROUP, until=1)
    advise(case, POD, [0], fix="Look for a cache.")
    advise(case, POD, [1], ask_for=120, fix="Clear it.")
    summary = f"train.py in pod ml/bert-0 on gpu-7 {NOT_KNOWN}"
    case.says(3, KILL, (to_owner(POD), summary, f"{NO_FIGURES} Fix: Clear it. Ask for 120GiB."))
    case.run()


def test_an_estimate_that_wavers_around_half_an_hour_stays_critical():
    case = new_case(12)
    domain(case, HOST, lambda _: 70, lambda m: 33 if m % 3 else 28)
    for minute in range(13):
        case.firing(minute, (KILL, "warning"), (KILL, "critical"))
    case.run()


NO_FIGURES = "No figures: the job or its alarm has ended, or its agent cannot be reached."
FIGURES = "Cgroup /jobs/a uses 70GiB of 100GiB. Cause: none."
NOT_KNOWN = "was forecast to be OOM-killed, and is not known to be safe"


@pytest.mark.parametrize(
    ("ending", "summary", "facts"),
    [
        ("killed", "was OOM-killed, as forecast", NO_FIGURES),
        ("ended", NOT_KNOWN, NO_FIGURES),
        ("unknown", NOT_KNOWN, FIGURES),
        ("fits", "was forecast to be OOM-killed, and now fits its limit", FIGURES),
    ],
)
def test_the_last_text_before_an_alert_resolves_says_how_the_alarm_ended(ending, summary, facts):
    """A resolved notification repeats the annotations of the last evaluation that fired."""
    case = new_case(12)
    more = {"until": 5} if facts == NO_FIGURES else {"otherwise": ending}
    domain(
        case, PLAIN | CGROUP, lambda _: 70, lambda m: 90 if m <= 5 else None, cause="none", **more
    )
    if ending == "killed":
        killed(case, PLAIN, 5, range(6, 13))
    last = 6 if ending == "killed" else 9  # the kill's own alert takes over
    for minute in (6, last):
        case.says(minute, KILL, (to_owner(PLAIN), f"train.py on 10.0.0.7:9787 {summary}", facts))
    case.says(last + 2, KILL)
    case.run()


def test_a_sawtooth_whose_tops_rise_stays_a_warning_through_its_troughs():
    case = new_case(40)
    domain(case, PLAIN | CGROUP, lambda m: 10 + m % 12 * 5, lambda m: 600 - m, shape="sawtooth")
    case.fired((KILL, "warning"))
    case.expect('sum(count_over_time(ALERTS{alertstate="firing"}[1h]))', [({}, 41)])
    case.run()


def test_copy_on_write_is_told_days_ahead():
    case = new_case(10)
    domain(
        case,
        POD | CGROUP,
        lambda _: 30,
        lambda _: 3000,
        shape="saturating",
        cause="cow",
        alarm=lambda m: m > 9,
    )
    case.fired(until=9)
    case.fired((COW, "info"))
    summary = (
        "Copy-on-write takes train.py in pod ml/bert-0 on gpu-7 to its memory limit in about "
        "2d 2h 0m 0s"
    )
    facts = (
        "Cgroup /jobs/a uses 30GiB of 100GiB and runs out in 1d 21h 0m 0s to 2d 7h 0m 0s. "
        "Cause: cow (forked workers copy their parent's pages)."
    )
    case.says(10, COW, (to_owner(POD, "info"), summary, facts))
    case.run()


@everywhere
def test_growing_workers_make_one_alert(job, who):
    case = new_case(40)
    workers(case, job, lambda m: 1000 + 10 * m)
    process(case, job | {"role": "trainer", "rank": 3}, lambda m: 1000 + 5 * m)
    case.fired(until=39)
    summary = f"A process of {who} keeps growing, by 600MiB an hour"
    facts = (
        "Its own memory has only risen for 40 minutes or more. Fastest: rank 3 worker 1 (pid 431). "
        "No kill is foreseen yet."
    )
    case.says(40, RSS, (to_owner(job, "info"), summary, facts))
    case.run()


def test_a_trainer_that_grows_below_its_start_up_peak():
    case, trainer = new_case(40), POD | {"role": "trainer"}
    process(case, trainer | {"rank": 0}, lambda m: 1000 + 10 * m)
    case.add("oomcast_workload_max_rss_bytes", trainer, 50 * GIB)
    case.add("oomcast_workload_seconds_to_kill", POD, 7200)
    summary = "A process of train.py in pod ml/bert-0 on gpu-7 keeps growing, by 600MiB an hour"
    facts = (
        "Its own memory has only risen for 40 minutes or more. Fastest: rank 0 trainer (pid 439). "
        "It runs out of memory in about 2h 0m 0s."
    )
    case.says(40, RSS, (to_owner(POD, "info"), summary, facts))
    case.run()


@everywhere
def test_shm_filling_is_not_called_a_kill(job, who):
    case = new_case(55)
    leak(case, job | SHM, cause="shared_memory", alarm=lambda m: m > 20)
    domain(case, job | CGROUP, lambda _: 40, lambda m: 90 - m, alarm=lambda _: 0)
    case.fired(until=20)
    case.fired((FILLING, "warning"))
    facts = (
        "/dev/shm uses 70GiB of 100GiB and runs out in 27m 0s to 33m 0s. "
        "Cause: shared_memory (batches or other shared memory are kept)."
    )
    case.says(30, FILLING, (to_owner(job), f"/dev/shm of {who} runs out in about 30m 0s", facts))
    case.run()


def test_a_shared_shm_that_fills_is_on_calls_and_its_users_are_warned():
    case, job = new_case(10), SLURM | NODE
    leak(case, NODE | SHM, cause="tmpfs_files", at_risk=[job])
    ticket = (
        "The shared /dev/shm of gpu-7 runs out in about 50m 0s",
        "It uses 50GiB of 100GiB and runs out in 45m 0s to 55m 0s. Cause: tmpfs_files.",
    )
    warning = (
        "/dev/shm of train.py in Slurm job 4711 on gpu-7 runs out in about 50m 0s",
        "The limit is shared with other jobs on the node.",
    )
    case.says(10, FILLING, (of_node("warning", **SHM), *ticket), (to_owner(job), *warning))
    case.says(10, KILL)
    case.run()


def test_each_cause_of_growth_has_its_words_in_the_alert_and_its_row_in_the_manual():
    header = (ROOT / "agent" / "model" / "diagnosis.h").read_text()
    causes = set(re.findall(r'"(\w+)"', re.search(r"nth\(cause,(.*?)\);", header, re.S)[1]))
    worded = re.findall(r'eq \$cause "(\w+)"', (DASHBOARDS / "alerts.yaml").read_text())
    assert set(worded) == causes - {"none", "page_cache", "unknown"}
    page = (ROOT / "docs" / "causes.md").read_text()
    assert causes <= set(re.findall(r"^\| `(\w+)` \|", page, re.M))


@pytest.mark.parametrize(
    ("job", "labels", "name", "it"),
    [
        (NODE, of_node("warning", **SHM), "The shared /dev/shm of gpu-7", "It"),
        (POD, to_owner(POD), "/dev/shm of train.py in pod ml/bert-0 on gpu-7", "/dev/shm"),
    ],
    ids=["shared", "own"],
)
def test_shm_that_stays_nearly_full(job, labels, name, it):
    case = new_case(14)
    domain(case, job | SHM, lambda _: 98, shape="flat", cause="none", missed=[12])
    case.fired(until=9)
    facts = f"{it} uses 98GiB of 100GiB. Cause: none."
    case.says(10, FILLING, (labels, f"{name} is 98% full", facts))
    case.fired((FILLING, "warning"))
    case.run()


@everywhere
def test_thrashing(job, who):
    case = new_case(15)
    domain(case, job | CGROUP, lambda _: 99, cause="unknown", thrashing=lambda m: m > 2, until=8)
    summary = (
        f"{who} has been stuck at its memory limit for over a minute, "
        "and can be killed at any moment"
    )
    facts = "Cgroup /jobs/a uses 99GiB of 100GiB. Cause: unknown."
    case.fired(until=3)
    case.says(5, STUCK, (to_owner(job), summary, facts))
    case.says(9, STUCK, (to_owner(job), f"{who} was stuck at its memory limit", NO_FIGURES))
    case.says(14, STUCK)
    case.run()


def test_a_node_that_thrashes_pages_through_a_missed_scrape():
    case = new_case(8)
    domain(case, HOST, lambda _: 99, thrashing=lambda _: 1, missed=[4], at_risk=[POD])
    for minute in range(1, 9):
        case.firing(minute, (STUCK, "critical"), (STUCK, "warning"))
    case.run()


def test_a_job_that_grows_thrashes_and_dies_has_one_alert_at_a_time_and_none_twice():
    case = new_case(80)
    workers(case, POD, lambda m: 1000 + 10 * min(m, 60))
    stages = {"alarm": lambda m: m >= 45, "thrashing": lambda m: m >= 55, "until": 60}
    domain(case, POD | CGROUP, lambda _: 99, lambda m: 61 - m, cause="cow", **stages)
    killed(case, POD, 60, range(61, 81))
    for minutes, alerts in (
        (range(40, 45), [(RSS, "info")]),
        (range(45, 56), [(KILL, "warning")]),
        (range(58, 61), [(STUCK, "warning")]),
        (range(61, 75), [(KILLED, "warning")]),
        (range(75, 81), []),
    ):
        for minute in minutes:
            case.firing(minute, *alerts)
    case.run()


def sawtooth(case):
    """Workers are respawned every 35 minutes. The first epoch gets an estimate at its end."""
    domain(
        case,
        POD | CGROUP,
        lambda m: 50 + m % 35,
        lambda m: 50 - m if 27 < m < 35 else None,
        shape="sawtooth",
        cause="cow",
        alarm=lambda _: 0,
    )
    workers(case, POD, lambda m: 1000 + m % 35 * 50)


def long_epochs(case):
    """Each epoch's workers climb for an hour, as others did before Prometheus saw them."""
    role = POD | {"role": "worker"}
    process(case, role | {"rank": 0, "worker": 0}, lambda m: 1000 + m % 60 * 100)
    case.add("oomcast_workload_max_rss_bytes", role, 7000 * MIB)


def plateau(case):
    domain(case, POD | CGROUP, lambda m: 96 - 50 * 0.9**m, shape="saturating", cause="cow")
    domain(case, POD | SHM, lambda _: 90, shape="flat", cause="none")
    workers(case, POD, lambda m: 1000 + 100 * min(m, 20))


def page_cache(case):
    """A mapped dataset fills the limit, and raises RSS for as long as it is read."""
    domain(case, POD | CGROUP, lambda _: 20, shape="flat", cause="page_cache")
    workers(case, POD, lambda m: 1000 + 100 * m, anon=lambda _: 500)


def start_up(case):
    """Loads for a quarter of an hour, and has an estimate but no alarm for as long."""

    def used(minute):
        return 4.5 * min(minute, 15)

    domain(
        case,
        POD | CGROUP,
        used,
        lambda m: (100 - used(m)) / 4.5 if m < 15 else None,
        alarm=lambda _: 0,
    )
    process(case, POD | {"role": "trainer", "rank": 0}, lambda m: 1024 * used(m))


def a_moment_at_the_limit(case):
    domain(case, POD | CGROUP, lambda m: 98 if m == 9 else 60, thrashing=lambda m: m == 9)


@pytest.mark.parametrize(
    "healthy", [sawtooth, long_epochs, plateau, page_cache, start_up, a_moment_at_the_limit]
)
def test_silent_on(healthy):
    case = new_case(110)
    healthy(case)
    case.add("oomcast_oom_kills_total", POD, 0)
    case.fired()
    case.run()


def killed(case, job, minute, seen, victim="rank 0 worker 2 (pid 7)", kind="cgroup", count=1):
    """A kill at `minute`, which is in the scrapes of the minutes `seen`."""
    info = job | {"process": victim, "cause": "cow", "kind": kind}
    for m in seen:
        case.put("oomcast_oom_kills_total", job, m, count)
        case.put("oomcast_last_oom_kill_timestamp_seconds", job, m, 60 * minute)
        case.put("oomcast_last_oom_kill_info", info, m, 1)
        if "workload" in job:
            workload(case, job, m)


AT_FIVE = "Killed at 1970-01-01 00:05:00 +0000 UTC. Victim: rank 0 worker 2 (pid 7)"
REPORT = "The report is at /api/v1/kills of the agent on gpu-7"


@everywhere
def test_a_job_killed_before_its_first_scrape(job, who):
    case = new_case(30)
    killed(case, job, 5, range(6, 31))
    advise(case, job, [6, 7], ask_for=120, fix="Clear it.")  # a new agent has forgotten it
    case.expect("increase(oomcast_oom_kills_total[10m]) > 0", [], minute=10)
    facts = f"{AT_FIVE}. The cgroup ran out. Cause: cow. Fix: Clear it. Ask for 120GiB."
    alert = (to_owner(job), f"A process of {who} was OOM-killed", facts)
    case.says(6, KILLED, alert)
    case.says(19, KILLED, alert)
    case.says(20, KILLED)
    case.run()


def test_a_later_kill_alerts_again_and_outlasts_the_agent():
    case = new_case(50)
    killed(case, PLAIN, 5, range(5, 40))
    killed(case, PLAIN, 40, [40], victim="trainer")
    summary = "A process of train.py on 10.0.0.7:9787 was OOM-killed"
    case.says(39, KILLED)
    case.says(50, KILLED, (to_owner(PLAIN), summary, "Killed at 1970-01-01 00:40:00 +0000 UTC."))
    case.run()


def test_a_kill_is_one_alert_through_an_agent_at_a_new_address():
    case = new_case(10)
    for job, kind in ((POD, "cgroup"), (OTHER_POD, "host")):
        killed(case, job, 1, [1, 2], kind=kind)
        killed(case, job | {"instance": "10.0.0.99:9787"}, 1, range(4, 11), kind=kind)
    both = 'count by (audience) (count_over_time(ALERTS{alertstate="firing"}[1d]) == 10)'
    case.expect(both, [({"audience": "owner"}, 2), ({"audience": "on-call"}, 1)])
    case.expect("count(count_over_time(ALERTS[1d]))", [({}, 3)])
    case.run()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda _: POD,
        lambda n: POD | {"pod": f"bert-{n}", "node": f"gpu-{n}", "instance": f"10.0.0.{n}:9787"},
        lambda n: SLURM | {"hpc_step": n},
    ],
    ids=["same-pod", "new-pods", "new-steps"],
)
def test_a_job_that_is_killed_again_and_again_is_one_standing_alert(attempt):
    """It dies at the minutes 10, 20, 60 and 100, with an alarm before each kill but the first."""
    case, kills = new_case(165), [10, 20, 60, 100]
    for n, minute in enumerate(kills):
        job = attempt(n)
        again = [m for m in kills[n + 1 :] if attempt(n + 1) == job]
        killed(case, job, minute, range(minute, min([minute + 60, *again])), count=n + 1)
        if n:
            leak(case, job | CGROUP, missed=range(minute - 4), until=minute - 1, alarm=lambda _: 1)
    case.fired((KILLED, "warning"))
    case.expect('sum(count_over_time(ALERTS{alertstate="firing"}[1d]))', [({}, 150)])
    case.run()


def test_the_standing_alert_tells_of_the_latest_kill_and_the_next():
    case, second = new_case(8), POD | {"pod": "bert-1"}
    killed(case, POD, 2, range(2, 9))
    killed(case, second, 5, range(5, 9), count=3)
    leak(case, second | CGROUP, missed=range(7))
    advise(case, POD, range(2, 9), fix="Look for a cache.")
    advise(case, second, range(5, 9), holder="Model.kept (list)", fix="Clear it.")
    summary = "A process of train.py in pod ml/bert-1 on gpu-7 was OOM-killed"
    facts = (
        f"{AT_FIVE}. The cgroup ran out. Cause: cow. It has lost 3 processes there. "
        "The job runs out again in about 52m 0s. Holder: Model.kept (list). Fix: Clear it."
    )
    case.says(8, KILLED, (to_owner(POD), summary, facts))
    case.run()


def test_a_kill_by_a_full_node_is_told_to_the_owner_and_to_on_call():
    case = new_case(6)
    killed(case, POD, 5, [6], kind="host")
    to_them = (
        "A process of train.py in pod ml/bert-0 on gpu-7 was OOM-killed",
        f"{AT_FIVE}. The host ran out. Cause: cow.",
    )
    ticket = (
        "A process was OOM-killed because gpu-7 ran out of memory",
        f"{AT_FIVE} of train.py in pod ml/bert-0. Cause: cow. {REPORT}",
    )
    case.says(6, KILLED, (to_owner(POD), *to_them), (of_node("warning"), *ticket))
    case.run()


def test_the_kill_of_an_unwatched_process_goes_to_its_pod_or_else_is_only_information():
    case, pod = new_case(6), NODE | {"namespace": "ml", "pod": "web-0"}
    killed(case, NODE, 5, [6])
    killed(case, pod, 4, [6])
    ticket = (
        of_node("info"),
        "An unwatched process on gpu-7 was OOM-killed at a limit of its own",
        f"{AT_FIVE}. Cause: cow. {REPORT}",
    )
    warning = (
        pod
        | {"instance": "gpu-7", "audience": "owner", "severity": "warning", "subject": "ml/web-0"},
        "An unwatched process in pod ml/web-0 on gpu-7 was OOM-killed",
        f"{AT_FIVE.replace('00:05', '00:04')}. The cgroup ran out. Cause: cow.",
    )
    case.says(6, KILLED, ticket, warning)
    case.run()


def test_an_agent_that_restarts_is_not_down_and_one_that_stays_away_is():
    case = Case(20)
    case.add("up", NODE, lambda m: m not in (2, 3) and m < 10)
    case.add("up", {"job": "another"}, 0)
    case.fired(until=14)
    facts = (
        "Prometheus has not reached the agent on gpu-7 for 5 minutes. "
        "Jobs on this node get no warning of a kill."
    )
    alert = (to_on_call(NODE), "The oomcast agent on gpu-7 is down", facts)
    case.says(15, "OomcastAgentDown", alert)
    case.run()


def test_no_agent_at_all():
    case = Case(15)
    case.add("up", {"job": "another"}, 1)
    case.fired(until=14)
    case.fired(("OomcastAgentsMissing", "warning"))
    case.run()


def healthy_agent(case):
    case.add("oomcast_samples_total", NODE, lambda m: 60 * m)
    for name in ("sample_failures_total", "map_failures_total", "write_failures_total"):
        case.add(f"oomcast_{name}", NODE, lambda m: m > 3)
    for probe in ("cow", "exit"):
        case.add("oomcast_probe_attached", NODE | {"probe": probe}, 1)
    case.add("oomcast_lost_events_total", NODE | {"ring": "kill"}, lambda m: m > 3)
    case.add("oomcast_processes_over_cap", NODE, 0)
    case.add("oomcast_series_dropped", NODE, 0)
    case.add("oomcast_kubernetes_connected", NODE, lambda m: m not in (4, 5))
    case.add("oomcast_kubernetes_events_total", NODE | {"outcome": "suppressed"}, lambda m: m)


def test_single_failures_do_not_make_an_agent_degraded():
    case = new_case(30)
    healthy_agent(case)
    case.fired()
    case.run()


def rising(minute):
    return minute


NO_COW = ("probe_attached", {"probe": "cow"}, 0)
FAULTS = {
    "not_sampling": ("it has taken no sample, so its figures are stale", ("samples_total", {}, 9)),
    "samples_failing": ("some samples have failed", ("sample_failures_total", {}, rising)),
    "no_ebpf": (
        "it has run on procfs alone, without its probes",
        ("build_info", {"source": "procfs", "version": "1"}, 1),
        NO_COW,
    ),
    "probe_missing": (
        "it has lacked the figures of these probes: cow exit",
        ("probe_attached", {"probe": "exit"}, 0),
        NO_COW,
    ),
    "events_lost": (
        "it has lost kernel events to a full ring buffer",
        ("lost_events_total", {"ring": "kill"}, rising),
    ),
    "maps_failing": (
        "the kernel has refused it BPF map entries",
        ("map_failures_total", {}, rising),
    ),
    "process_cap": ("--max-processes has left processes unwatched", ("processes_over_cap", {}, 2)),
    "series_cap": ("--max-series has left series out", ("series_dropped", {}, 20)),
    "writes_failing": (
        "it has failed to write reports, history or the recording",
        ("write_failures_total", {}, rising),
    ),
    "kubernetes_unreachable": (
        "it has not reached the API server, so new pods lack labels",
        ("kubernetes_connected", {}, 0),
    ),
    "kubernetes_events_failing": (
        "a Kubernetes Event has gone unsent",
        ("kubernetes_events_total", {"outcome": "failed"}, lambda m: m > 1),
    ),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_degraded_agent_says_why(reason):
    case = new_case(15)
    healthy_agent(case)
    why, *series = FAULTS[reason]
    for name, labels, value in series:
        case.add(f"oomcast_{name}", NODE | labels, value)
    labels = to_on_call(NODE | {"reason": reason})
    text = (f"The oomcast agent on gpu-7 is degraded: {reason}", f"For 10 minutes or more, {why}.")
    case.says(15, "OomcastAgentDegraded", (labels, *text))
    case.run()


def test_a_degraded_agent_that_restarts_keeps_its_alert():
    case = new_case(20)
    case.add("oomcast_probe_attached", NODE | {"probe": "cow"}, lambda m: None if m == 14 else 0)
    for minute in range(10, 21):
        case.firing(minute, ("OomcastAgentDegraded", "warning"))
    case.run()


EXPIRING, EXPIRY = "OomcastCertificateExpiring", "oomcast_tls_certificate_expiry_timestamp_seconds"
RENEW = (
    "Prometheus cannot scrape an agent whose certificate has expired, and its jobs then get no "
    "alerts. Renew the certificate; the agent reads it again within a minute."
)


def test_a_certificate_alerts_a_week_ahead():
    case = new_case(3)
    case.add(EXPIRY, NODE, 7 * 86400 + 120)
    case.fired(until=2)
    summary = "The certificate of the oomcast agent on gpu-7 expires in 6d 23h 59m 0s"
    case.says(3, EXPIRING, (to_on_call(NODE), summary, RENEW))
    case.run()


def test_an_expired_certificate_stops_the_scrapes_and_alerts_until_it_is_renewed():
    case = Case(30)
    case.add("up", NODE, lambda m: not 5 <= m < 30)
    case.add(EXPIRY, NODE, lambda m: 300 if m < 5 else None if m < 30 else 10**8)
    summary = "The certificate of the oomcast agent on gpu-7 has expired"
    case.says(29, EXPIRING, (to_on_call(NODE), summary, RENEW))
    case.says(30, EXPIRING)
    case.run()


@pytest.mark.parametrize(
    ("name", "counter", "labels", "minutes"),
    [
        ("OomcastWebhookFailing", "webhook_posts_total", {"outcome": "failed"}, 30),
        ("OomcastReloadFailing", "reload_failures_total", {}, 60),
    ],
)
def test_one_failure_to_post_or_to_reload_alerts_for_a_while(name, counter, labels, minutes):
    case = new_case(70)
    case.add("oomcast_webhook_posts_total", NODE | {"outcome": "sent"}, rising)
    case.add(f"oomcast_{counter}", NODE | labels, lambda m: m >= 5)
    case.fired(until=4)
    case.firing(5, (name, "warning"))
    case.firing(minutes + 3, (name, "warning"))
    case.firing(minutes + 6)
    case.run()


def test_the_fleet_has_one_row_a_job_with_the_limit_behind_it():
    case = new_case(1)
    on_host, apart = NODE | {"workload": "b.py"}, NODE | {"workload": "c.py"}
    twin = POD | {"instance": "10.0.0.8:9787"}
    for job in (POD, twin):
        for cgroup in ("/pod", "/pod/container"):
            domain(case, job | CGROUP | {"cgroup": cgroup}, lambda _: 75, lambda _: 5, cause="cow")
    domain(case, POD | SHM, lambda _: 25, lambda _: 9, first=lambda _: 0)
    domain(case, NODE | {"kind": "host"}, lambda _: 50, lambda _: 20, cause="neighbour")
    domain(case, NODE | CGROUP, lambda _: 50, lambda _: 30)
    for job, seconds in ((POD, 300), (twin, 300), (on_host, 1200), (apart, 1800)):
        case.add("oomcast_workload_seconds_to_kill", job, seconds)
    killed(case, SLURM, 1, [1], victim="trainer")
    own, host = {"kind": "cgroup", "cause": "cow"}, {"kind": "host", "cause": "neighbour"}
    rows = [(POD | own, 300), (twin | own, 300), (on_host | host, 1200), (apart, 1800)]
    case.expect("1 * workload:oomcast_seconds_to_kill:min", rows)
    fullest = [(job | {"kind": "cgroup"}, 0.75) for job in (POD, twin)]
    case.expect("1 * workload:oomcast_used:max_ratio", fullest)
    kills = [(SLURM | own | {"process": "trainer"}, 60)]
    case.expect("1 * workload:oomcast_last_oom_kill:timestamp_seconds", kills)
    case.run("recording.yaml")


def test_the_agents_health_is_recorded():
    case = new_case(10)
    healthy_agent(case)
    case.add("oomcast_probe_attached", NODE | {"probe": "cow"}, 0)
    case.add("oomcast_lost_events_total", NODE | {"ring": "lifecycle"}, lambda m: 120 * m)
    case.add("oomcast_sample_duration_seconds_total", NODE, lambda m: 15 * m)
    case.expect("1 * instance:oomcast_probes_missing:count", [(NODE, 1)])
    case.expect("1 * instance:oomcast_lost_events:rate5m", [(NODE, 2)])
    case.expect("1 * instance:oomcast_sample_duration_seconds:mean5m", [(NODE, 0.25)])
    case.run("recording.yaml")


def test_the_documented_joins_find_the_gpus_at_stake():
    case = new_case(1)
    dcgm = {"job": "dcgm", "instance": "10.0.0.7:9400", "Hostname": "gpu-7"}
    pod = {name: POD[name] for name in ("namespace", "pod", "container")}
    of_pod = [dcgm | pod | {"gpu": gpu} for gpu in (0, 1)]
    of_slurm = [dcgm | {"hpc_job": "4711", "gpu": 2}]
    others = [dcgm | {"gpu": 3}, dcgm | pod | {"pod": "well", "gpu": 4}]
    for gpu in (*of_pod, *of_slurm, *others, dcgm | {"hpc_job": "9", "gpu": 5}):
        case.add("DCGM_FI_DEV_GPU_UTIL", gpu, 90)
    other_node = SLURM | {"instance": "10.0.0.8:9787"}
    for job, seconds in ((POD, 300), (SLURM, 900), (other_node, 600), (PLAIN, 60)):
        case.add("oomcast_workload_seconds_to_kill", job, seconds)
    case.expect(documented("alerts.md", "Kubernetes"), [(gpu, 300) for gpu in of_pod])
    case.expect(documented("alerts.md", "Slurm"), [(gpu, 600) for gpu in of_slurm])
    case.run()
