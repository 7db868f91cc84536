"""promtool's unit tests of what the recording rules add up by owner, on made-up series."""

import pytest
from promtool import Case

pytestmark = pytest.mark.host_only

HOUR = 3600
NODE = {"job": "oomcast", "instance": "gpu-7"}
OTHER_NODE = NODE | {"instance": "gpu-8"}
ALICE, BOB = {"user": "alice", "account": "vision"}, {"user": "bob", "account": "vision"}
TEAM_A, TEAM_B = {"namespace": "team-a"}, {"namespace": "team-b"}
TRAIN_0 = {"pod": "train-0", "container": "main"}
POD_A = NODE | TEAM_A | TRAIN_0 | {"workload": "train.py"}
POD_B = POD_A | TEAM_B
SLURM = NODE | {"workload": "train.py", "hpc_job": "4711", "hpc_step": "0"}
UID, CONTAINER = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0", "ab" * 32
SCOPE = "/system.slice/slurmstepd.scope"


def run(case):
    case.run("recording.yaml")


def limit(case, cgroup, size, labels, owner, used=None):
    """`owner` is None for a limit that several owners share. Half of it is used by default."""
    labels = {"kind": "cgroup", "cgroup": cgroup} | NODE | labels
    case.add("oomcast_domain_limit_bytes", labels, size)
    case.add("oomcast_domain_unreclaimable_bytes", labels, used or size / 2)
    if owner is not None:
        case.add("oomcast_domain_owner_info", labels | owner | {"label_team": "x"}, 1)


def asked(case, *rows):
    """`rows` are (owner, limit, use)."""
    case.expect("1 * owner:oomcast_asked_bytes:sum", [(who, size) for who, size, _ in rows])
    case.expect("1 * owner:oomcast_used_bytes:sum", [(who, used) for who, _, used in rows])
    run(case)


@pytest.mark.parametrize(
    ("top", "pod", "container"),
    [
        ("/kubepods", f"burstable/pod{UID}", CONTAINER),
        (
            "/kubepods.slice",
            f"kubepods-burstable.slice/kubepods-burstable-pod{UID.replace('-', '_')}.slice",
            f"cri-containerd-{CONTAINER}.scope",
        ),
    ],
    ids=["cgroupfs", "systemd"],
)
def test_a_pod_counts_once_and_the_limit_of_all_pods_never(top, pod, container):
    case, pod = Case(1), f"{top}/{pod}"
    limit(case, top, 900, POD_A, None)  # it has the labels of the node's only job
    limit(case, pod, 70, POD_A, {}, used=33)
    limit(case, f"{pod}/{container}", 64, POD_A, {})
    limit(case, f"{pod}/{container}/inner", 32, POD_A, {})
    sidecar = POD_A | {"container": "proxy", "workload": "envoy"}
    limit(case, f"{pod}/{container.replace('ab', 'cd')}", 6, sidecar, {})
    limit(case, "", 8, POD_A | {"kind": "shm", "device": "0:61"}, {})
    limit(case, "", 1000, {"kind": "host"}, None)
    # A pod has no limit unless each of its containers has one.
    limit(case, top, 900, POD_B | OTHER_NODE, None)
    limit(case, f"{pod}/{container}", 16, POD_B | OTHER_NODE, {})
    limit(case, top, 900, POD_B | {"instance": "gpu-9"}, None)
    asked(case, (TEAM_A, 70, 33), (TEAM_B, 16, 8))


@pytest.mark.parametrize(
    ("top", "job"),
    [("/slurm", "uid_1000/job_4711"), (SCOPE, "job_4711"), (SCOPE, "sEKNKTV3WPV500")],
    ids=["v1", "v2", "sluid"],
)
def test_a_slurm_job_counts_once_on_each_node(top, job):
    case, job = Case(1), f"{top}/{job}"
    for node in (NODE, OTHER_NODE):
        limit(case, top, 900, SLURM | node, None)
        limit(case, job, 100, node | {"hpc_job": "4711"}, ALICE, used=45)
        limit(case, "", 100, node | {"hpc_job": "4711", "kind": "job", "device": "4711"}, ALICE)
        for step in ("0", "1", "batch"):
            limit(case, f"{job}/step_{step}/user", 40, SLURM | node | {"hpc_step": step}, ALICE)
    limit(case, top, 900, SLURM | {"instance": "gpu-9"}, None)  # this job has no limit
    asked(case, (ALICE, 200, 90))


def test_a_slurm_job_without_a_cgroup_limit_counts_with_its_mem():
    case = Case(1)
    limit(case, "", 100, SLURM | {"kind": "job", "device": "4711"}, ALICE)
    limit(case, "/system.slice/slurmd.service", 900, SLURM, ALICE)
    asked(case, (ALICE, 100, 50))


def test_elsewhere_each_innermost_limit_with_one_owner_counts_once():
    case, alice, bob = Case(1), {"user": "alice"}, {"user": "bob"}
    session = "/user.slice/user-1000.slice/user@1000.service"
    limit(case, "/user.slice/user-1000.slice", 900, {}, alice)
    limit(case, session, 800, {}, alice)
    limit(case, f"{session}/app.slice/a.scope", 10, {"workload": "a.py"}, alice)
    limit(case, f"{session}/app.slice/b.scope", 20, {}, alice)  # several workloads
    limit(case, f"{session}/app.slice/c.scope", 40, {}, alice)
    limit(case, f"/docker/{CONTAINER}", 6, {"container": CONTAINER[:12]}, bob)
    limit(case, "/user.slice/user-1001.slice", 900, {"workload": "b.py"}, bob)
    limit(case, "/shared", 500, {}, None)
    asked(case, (alice, 70, 35), (bob, 6, 3))


def test_a_pod_whose_owner_is_not_known_counts_for_nobody():
    case = Case(1)
    limit(case, f"/kubepods/pod{UID}", 70, {"workload": "train.py"}, None)
    limit(case, f"/kubepods/pod{UID}/{CONTAINER}", 64, {"workload": "train.py"}, {})
    asked(case, ({}, 70, 35))


def workload(case, labels, kills, owner=None, scraped=None, resets=()):
    """`kills` maps a minute to (processes killed, seconds of the run that this ended).

    The workload has series in the minutes `scraped`, and its counters go to 0 in those of `resets`.
    """
    count, seconds, last = 0, 0, None
    for minute in range(min([0, *kills]), case.minutes + 1):
        if minute in resets:
            count, seconds, last = 0, 0, None
        if minute in kills:
            count, seconds = count + kills[minute][0], seconds + kills[minute][1]
            last = 60 * minute
        if minute not in (scraped or range(case.minutes + 1)):
            continue
        case.put("oomcast_oom_kills_total", labels, minute, count)
        if "workload" in labels:
            case.put("oomcast_workload_info", labels | (owner or {}), minute, 1)
            case.put("oomcast_workload_killed_run_seconds_total", labels, minute, seconds)
        if last is not None:
            case.put("oomcast_last_oom_kill_timestamp_seconds", labels, minute, last)


def total(case, series, *rows):
    """In thousandths, since promtool compares floats exactly."""
    summed = f"sum by (namespace, user, account) (sum_over_time(workload:oomcast_{series}:new[1d]))"
    case.expect(f"round(1000 * {summed})", [(who, round(1000 * value)) for who, value in rows])


def test_each_workload_has_one_owner_and_a_title_of_its_own():
    case, plain = Case(1), NODE | {"workload": "a b.py"}
    workload(case, POD_A, {}, {"owner_kind": "Job", "label_team": "x"})
    workload(case, SLURM, {}, ALICE)
    workload(case, plain, {}, {"user": "bob"})
    workload(case, NODE, {})
    rows = [("team-a", "train-0/main train.py"), ("alice", "4711.0 train.py"), ("bob", "a b.py")]
    named = [({"owner": owner, "title": title}, 1) for owner, title in rows]
    named.append(({"owner": "unknown"}, 1))
    case.expect("count by (owner, title) (workload:oomcast_owner:info)", named)
    run(case)


AROUND_A_GAP = [*range(4), *range(12, 21)]
HISTORIES = {
    "two kills": ({2: (1, HOUR), 9: (17, HOUR)}, {}, 18, 2),
    "dead before its first scrape": ({5: (2, HOUR)}, {"scraped": range(5, 21)}, 2, 1),
    "agent away": ({2: (1, HOUR)}, {"scraped": AROUND_A_GAP}, 1, 1),
    "killed in a gap": ({2: (1, HOUR), 8: (1, HOUR)}, {"scraped": AROUND_A_GAP}, 2, 2),
    "agent loses its state": ({2: (1, HOUR), 9: (3, 2 * HOUR)}, {"resets": [5]}, 4, 3),
    "name used again": (
        {2: (1, HOUR), 12: (1, HOUR)},
        {"scraped": AROUND_A_GAP, "resets": [5]},
        2,
        2,
    ),
    "a straggler adds no run": ({2: (1, HOUR), 3: (1, 0)}, {}, 2, 1),
    "killed long before the rules ran": ({-90: (5, HOUR), 9: (1, HOUR)}, {}, 1, 1),
}


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("evaluation", [15, 120])
def test_each_kill_counts_once(history, evaluation):
    kills, how, processes, hours = HISTORIES[history]
    case = Case(20, evaluation=evaluation)
    workload(case, SLURM, kills, ALICE, **how)
    total(case, "oom_kills", (ALICE, processes))
    seconds = 'sum(sum_over_time(workload:oomcast_kill_counters:new{counter="run_seconds"}[1d]))'
    case.expect(seconds, [({}, hours * HOUR)])
    run(case)


def test_kills_go_to_their_owners():
    case = Case(5)
    workload(case, POD_A, {2: (3, 60)})
    workload(case, POD_B, {})
    workload(case, SLURM, {2: (1, 60)}, ALICE)
    workload(case, SLURM | OTHER_NODE, {2: (1, 60)}, ALICE)
    workload(case, NODE, {3: (4, 0)})  # unwatched
    total(case, "oom_kills", (TEAM_A, 3), (ALICE, 2), ({}, 4))
    run(case)


DCGM = {"job": "dcgm", "instance": "10.0.0.7:9400"}
DCGM_POD = {"namespace": "gpu-operator", "pod": "dcgm-exporter-x", "container": "exporter"}
KILLED_AT = 5


def gpus(case, names, held_by, target=DCGM, until=KILLED_AT - 1, **more):
    """As dcgm-exporter reports them: the job's labels are there `until` this minute."""
    case.add("up", target, 1)
    for name in names:
        idle = target | {"UUID": f"GPU-{name}", "hostname": "gpu-7"} | more
        for minute in range(case.minutes + 1):
            case.put("DCGM_FI_DEV_FB_USED", idle | (held_by if minute <= until else {}), minute, 0)


@pytest.mark.parametrize("prefix", ["", "exported_"], ids=["honor_labels", "exported"])
def test_a_pod_loses_the_gpus_of_its_killed_container(prefix):
    case, target = Case(10), DCGM | DCGM_POD
    for names, tenant in (("01", TEAM_A), ("234", TEAM_B), ("5", {"namespace": "team-c"})):
        gpus(case, names, {prefix + k: v for k, v in (tenant | TRAIN_0).items()}, target)
    gpus(case, "67", {}, target)
    workload(case, POD_A, {KILLED_AT: (9, 10 * HOUR)})
    workload(case, POD_A | {"workload": "tensorboard"}, {KILLED_AT: (1, 9 * HOUR)})
    workload(case, POD_B, {KILLED_AT + 2: (1, HOUR)})
    sidecar = POD_A | {"namespace": "team-c", "container": "proxy"}
    workload(case, sidecar, {KILLED_AT: (1, HOUR)})
    workload(case, NODE | DCGM_POD | {"workload": "dcgm-exporter"}, {KILLED_AT: (1, HOUR)})
    total(case, "lost_gpu_hours", (TEAM_A, 20), (TEAM_B, 3))
    run(case)


@pytest.mark.parametrize("later", [0, 1])
def test_a_slurm_job_loses_the_gpus_of_all_its_nodes_once(later):
    case = Case(10)
    gpus(case, "01", {"hpc_job": "4711"})
    gpus(case, "23", {"hpc_job": "4711"}, DCGM | {"instance": "10.0.0.8:9400"}, KILLED_AT - 2)
    gpus(case, "4", {"hpc_job": "9"})
    workload(case, SLURM, {KILLED_AT: (1, 10 * HOUR)}, ALICE)
    workload(case, SLURM | OTHER_NODE, {KILLED_AT + later: (1, 10 * HOUR + 60 * later)}, ALICE)
    total(case, "lost_gpu_hours", (ALICE, 4 * (10 + later / 60)))
    run(case)


@pytest.mark.parametrize(
    ("main", "helper", "minutes"),
    [
        ({3: (1, 120), 6: (1, 120), 9: (1, 180)}, {}, 7),
        ({9: (1, 10 * HOUR)}, {7: (1, 60)}, 600),
        ({9: (1, 10 * HOUR)}, {7: (1, 10 * HOUR - 120)}, 600),
    ],
    ids=["killed again and again", "after a short workload's kill", "after a long one's"],
)
def test_no_gpu_hour_is_lost_twice(main, helper, minutes):
    case = Case(10)
    gpus(case, "0", TEAM_A | TRAIN_0, until=10)
    workload(case, POD_A, main)
    workload(case, POD_A | {"workload": "helper.py"}, helper)
    total(case, "lost_gpu_hours", (TEAM_A, minutes / 60))
    run(case)


def test_a_kill_just_before_prometheus_stopped_is_not_repeated():
    class WithoutStaleMarks(Case):
        def _values(self, samples):
            return super()._values(samples).replace("stale", "_")

    case = WithoutStaleMarks(4)
    gpus(case, "0", {"hpc_job": "4711"})
    workload(case, SLURM, {}, ALICE)
    for counter, gain in (("kills", 1), ("run_seconds", HOUR)):
        labels = SLURM | {"counter": counter, "allocation": "4711"}
        case.put("workload:oomcast_kill_counters:new", labels, 1, gain)
    total(case, "oom_kills", (ALICE, 1))
    total(case, "lost_gpu_hours", (ALICE, 1))
    run(case)


def test_a_part_of_a_gpu_counts_as_that_part():
    case = Case(10)
    gpus(case, "0", TEAM_A | TRAIN_0, GPU_I_PROFILE="2g.20gb", GPU_I_ID="3")
    gpus(case, "0", {}, GPU_I_PROFILE="4g.40gb", GPU_I_ID="1")
    gpus(case, "0", {}, GPU_I_PROFILE="1g.10gb", GPU_I_ID="13")
    for job in ("4711", "9"):
        gpus(case, "1", {"hpc_job": job})
    workload(case, POD_A, {KILLED_AT: (1, 7 * HOUR)})
    workload(case, SLURM, {KILLED_AT: (1, 7 * HOUR)}, ALICE)
    total(case, "lost_gpu_hours", (TEAM_A, 2), (ALICE, 3.5))
    run(case)


def test_a_kill_that_is_scraped_late_still_finds_its_gpus():
    case = Case(30)
    gpus(case, "01", {"hpc_job": "4711"})
    workload(case, SLURM, {KILLED_AT: (1, HOUR)}, ALICE, scraped=[0, 1, 29, 30])
    total(case, "lost_gpu_hours", (ALICE, 2))
    run(case)


@pytest.mark.parametrize("dcgm", ["absent", "maps no jobs"])
def test_without_a_jobs_gpus_there_is_no_figure(dcgm):
    case = Case(10)
    if dcgm != "absent":
        gpus(case, "01", {})
    for labels in (POD_A, SLURM, NODE | {"workload": "plain.py"}):
        workload(case, labels, {KILLED_AT: (1, HOUR)})
    total(case, "oom_kills", (TEAM_A, 1), ({}, 2))
    total(case, "lost_gpu_hours")
    run(case)
