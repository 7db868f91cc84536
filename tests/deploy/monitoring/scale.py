"""Measures what a cluster costs Prometheus, and prints the table in docs/metrics.md.

Usage, as root: /usr/bin/python3 tests/deploy/monitoring/scale.py. It takes 4 minutes and 6 GiB.
One real job runs under one agent, which a real Prometheus scrapes under many names.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / folder) for folder in ("scripts", "tests", "tests/evaluation")]

import stack  # noqa: E402

from cgroups import Cgroup  # noqa: E402
from harness import MIB, TORCH_PYTHONS, Agent, eventually, fetch  # noqa: E402
from runner import JOB, job_environment, torchrun  # noqa: E402

NODES, RANKS, WORKERS = 1000, 8, 16
INTERVAL, WARM_UP, WINDOW = 15, 35, 30
# With every worker's series, a tenth of the nodes is scraped and the figures are scaled.
SCRAPED = {"all": 100, "trainers": 1000, "none": 1000}
NAME = "pretrain.py"
PARAMETERS = {
    **{"seed": 1, "seconds": 3600, "step": 0.5, "jitter": 0.05, "batch": 8, "leak": 8192},
    **{"workers": WORKERS, "start_method": "fork", "rank_skew": 0},
    **{"epoch_samples": 10**7, "first": 0, "last": 10**7},
}


def own_metric(prometheus, name):
    lines = fetch(f"http://{prometheus.address}/metrics").splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.split("{")[0].split()[0] == name)


def measure(agent, folder, scraped):
    address = agent.url.removeprefix("http://")
    names = [
        {"instance": f"10.0.{i // 250}.{i % 250}:9787", "node": f"gpu-{i}"} for i in range(scraped)
    ]
    with stack.prometheus(folder, [{"targets": [address], "labels": n} for n in names]) as server:
        time.sleep(WARM_UP)
        before = own_metric(server, "process_cpu_seconds_total")
        time.sleep(WINDOW)
        cpu = own_metric(server, "process_cpu_seconds_total") - before
        memory = own_metric(server, "process_resident_memory_bytes")

        def one(expression):
            return float(server.query(expression)[0]["value"][1])

        assert one("sum(up)") == scraped, "some scrapes failed"
        assert {rule["health"] for rule in server.rules()} == {"ok"}
        ours = f'node="gpu-0", workload=~"{NAME}|"'  # the machine may run other jobs
        per_node = one(f'count({{__name__=~"oomcast_.+", {ours}}})')
    scale, samples = NODES / scraped, per_node * NODES / INTERVAL
    return {
        "series a node": f"{per_node:,.0f}",
        "series in all": f"{per_node * NODES:,.0f}",
        "samples a second": f"{samples:,.0f}",
        "disk a day, at 2 bytes a sample": f"{samples * 86400 * 2 / 1e9:.1f} GB",
        "Prometheus's memory": f"{memory * scale / 2**30:.1f} GiB",
        "its CPU, in cores": f"{cpu * scale / WINDOW:.1f}",
    }


def all_started(agent):
    return len(agent.metrics("process_info", workload=NAME, role="worker")) == RANKS * WORKERS


def main(folder):
    (folder / NAME).symlink_to(JOB)
    command = torchrun(TORCH_PYTHONS["debian"], RANKS)
    command += [folder / NAME, "cache", json.dumps(PARAMETERS)]
    env, columns = job_environment() | {"SLURM_JOB_ID": "4711"}, {}
    with Cgroup.own().child(5120 * MIB) as cgroup, open(os.devnull, "w") as nowhere:
        for setting, scraped in SCRAPED.items():
            with Agent(folder, "--process-series", setting, interval=None, match=None) as agent:
                if setting == "all":
                    subprocess.Popen(cgroup.wrap(command), stdout=nowhere, stderr=nowhere, env=env)
                    eventually(lambda: all_started(agent), "the workers", timeout=300)
                (folder / setting).mkdir()
                columns[setting] = measure(agent, folder / setting, scraped)
        assert not cgroup.oom_kills()
    print("| `--process-series` | " + " | ".join(f"`{setting}`" for setting in columns) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for row in columns["all"]:
        print(f"| {row} | " + " | ".join(column[row] for column in columns.values()) + " |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
