"""A real Prometheus with the recording rules, which scrapes made-up agents and a dcgm-exporter.

Two tenants each have a pod train-0 on gpu-7, beside a Slurm job that has been killed. gpu-8 has
only a copy of the first tenant's pod, and gpu-9 of the second's.
"""

import contextlib
import http.server
import threading
import time

import stack
import yaml
from promtool import selector

from harness import eventually

GIB = 1 << 30
TRAIN_0 = {"workload": "train.py", "pod": "train-0", "container": "main"}
TEAM_A, TEAM_B = TRAIN_0 | {"namespace": "team-a"}, TRAIN_0 | {"namespace": "team-b"}
SLURM = {"workload": "c++(1).py", "hpc_job": "4711", "hpc_step": "0"}
ALICE = {"user": "alice", "account": "vision"}
FIX = (
    "Keep .item() or .detach().clone() of what you need, or clear <b>Model.kept</b> each epoch. "
    "Unchanged, the job needs more than this node's memory, so no limit is enough."
)
SLURM_FIX = "Make the buffer smaller if the job can do with less of it."


def domain(labels, limit, used, cause="none", left=None):
    figures = {"limit": limit, "unreclaimable": used, "headroom": limit - used}
    for name, size in (figures | {"page_cache": 2, "swap": 0, "swap_limit": 0}).items():
        yield f"domain_{name}_bytes", labels, size * GIB
    yield "domain_info", labels | {"shape": "linear" if left else "flat", "cause": cause}, 1
    yield "domain_outlook_info", labels | {"outlook": "kill" if left else "fits"}, 1
    yield "domain_alarm", labels, int(bool(left))
    yield "domain_thrashing", labels, 0
    if left:
        yield "domain_runs_out_first", labels, 1
        yield "domain_seconds_to_kill", labels, left
        yield "domain_earliest_kill_seconds", labels, 0.9 * left
        yield "domain_latest_kill_seconds", labels, 1.2 * left
        process = "rank 0 trainer (pid 29176) of train.py in pod team-a/train-0"
        yield "domain_culprit_info", labels | {"process": process}, 1
        yield "domain_victim_info", labels | {"process": process}, 1


def job(labels, owner, cgroup, limit, used, busy=False, **forecast):
    """Only a `busy` job's counters rise."""
    yield "workload_info", labels | owner, 1
    yield "workload_alarm", labels, int(bool(forecast))
    for path in (cgroup, f"{cgroup}/inner"):
        place = labels | {"kind": "cgroup", "cgroup": path}
        yield from domain(place, limit + (path == cgroup), used, **forecast)
        yield "domain_owner_info", place | owner, 1
    count = time.time() * 1000 if busy else 5
    for role in ({"role": "trainer"}, {"role": "worker", "worker": 0}):
        process, size = labels | role | {"rank": 0}, used * GIB / (1 + len(role))
        yield "workload_max_rss_bytes", labels | {"role": role["role"]}, size
        for name in ("max_rss_bytes", "rss_bytes", "cow_copied_bytes_total"):
            yield f"process_{name}", process, size
        yield "process_rss_growth_bytes_per_second", process, used * 1024
        yield "process_page_faults_total", process | {"type": "minor"}, count
        yield "process_mapping_bytes_total", process | {"call": "mmap"}, count


def kills(labels, count, at, run_seconds):
    yield "oom_kills_total", labels, count
    yield "workload_killed_run_seconds_total", labels, run_seconds
    if count:
        yield "last_oom_kill_timestamp_seconds", labels, at
        facts = {"process": "rank 0 trainer (pid 7)", "cause": "cow", "kind": "cgroup"}
        yield "last_oom_kill_info", labels | facts, 1


def agent(node, started, killed):
    yield "build_info", {"version": "0.3.0", "source": "ebpf"}, 1
    yield "probe_attached", {"probe": "cow"}, 1
    yield "lost_events_total", {"ring": "kill"}, 0
    yield "last_sample_timestamp_seconds", {}, started + 90
    yield "samples_total", {}, time.time()
    yield "sample_duration_seconds_total", {}, time.time() / 500
    for name, value in (("series", 240), ("series_dropped", 0), ("watched_processes", 6)):
        yield name, {}, value
    yield from domain({"kind": "host"}, 512, 128)
    if node in ("gpu-7", "gpu-8"):
        pod = f"/kubepods/pod{'a' * 32}"
        yield from job(TEAM_A, {}, pod, 63, 48, busy=True, cause="trainer_growth", left=300)
        yield from kills(TEAM_A, 0, None, 0)
        yield "workload_seconds_to_kill", TEAM_A, 300
        yield "workload_advice_info", TEAM_A | {"holder": "Model.kept (list)", "fix": FIX}, 1
    if node in ("gpu-7", "gpu-9"):
        yield from job(TEAM_B, {}, f"/kubepods/pod{'b' * 32}", 31, 8)
        yield from kills(TEAM_B, 2 * killed, started, 3600 * killed)
    if node == "gpu-7":
        yield from job(SLURM, ALICE, "/slurm/uid_1000/job_4711", 15, 4)
        yield from kills(SLURM, 3 * killed, started, 9000 * killed)
        yield "workload_advice_info", SLURM | {"fix": SLURM_FIX}, 1
        yield "workload_ask_for_bytes", SLURM, 20 * GIB


@contextlib.contextmanager
def prometheus(folder):
    started, killed = time.time(), False

    class Targets(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/dcgm":
                gpus = [{"UUID": n} | ({} if killed else {"hpc_job": "4711"}) for n in range(4)]
                series = [("DCGM_FI_DEV_FB_USED", gpu, 0) for gpu in gpus]
            else:
                series = [(f"oomcast_{n}", *s) for n, *s in agent(self.path[1:], started, killed)]
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write("".join(f"{selector(n, k)} {v}\n" for n, k, v in series).encode())

        def log_message(self, *_):
            pass

    rules = yaml.safe_load((stack.DASHBOARDS / "recording.yaml").read_text())
    for group in rules["groups"]:
        group["interval"] = "2s"
    (folder / "recording.yaml").write_text(yaml.safe_dump(rules))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Targets) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def scrape(job_name, *names):
            address = [f"127.0.0.1:{server.server_port}"]
            labels = [{"instance": n, "node": n, "__metrics_path__": f"/{n}"} for n in names]
            targets = [{"targets": address, "labels": one} for one in labels]
            return {"job_name": job_name, "scrape_interval": "2s", "static_configs": targets}

        scrapes = [scrape("oomcast", "gpu-7", "gpu-8", "gpu-9"), scrape("dcgm", "dcgm")]
        config = {"rule_files": ["recording.yaml"], "scrape_configs": scrapes}
        try:
            with stack._server(
                "prometheus", folder, config, "--storage.tsdb.path=series"
            ) as address:
                fleet = stack.Prometheus(address)

                def wait_for(expression):
                    eventually(lambda: fleet.query(expression), expression)

                wait_for("allocation:oomcast_gpus:sum")
                killed = True
                wait_for("count(workload:oomcast_last_oom_kill_with_owner:timestamp_seconds) == 3")
                wait_for("count(last_over_time(workload:oomcast_oom_kills:new[1h])) == 3")
                wait_for("count(count_over_time(domain:oomcast_asked_bytes:used[1h]) > 2) == 5")
                wait_for("count(instance:oomcast_sample_duration_seconds:mean5m) == 3")
                yield fleet
        finally:
            server.shutdown()
