"""What the HTTP routes serve, and a real Prometheus reading it."""

import json
import os
import shutil
import subprocess
import urllib.error
import urllib.parse

import pytest

from conftest import unavailable
from harness import MIB, ROOT, Agent, Puppet, eventually, fetch, free_port

pytestmark = pytest.mark.host_only

HOSTILE = os.fsdecode(b'a"\\\n\xff\x1b[2J}')


def program(name):
    return shutil.which(name) or unavailable(f"{name} is missing: install Debian's prometheus")


def check_with_promtool(agent):
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"],
        input=agent.get("/metrics"),
        capture_output=True,
        text=True,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_routes(agent):
    assert agent.get("/healthz") == agent.get("/readyz") == "ok\n"
    assert (agent.status()["schema"], agent.status()["source"]) == (1, "ebpf")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        agent.get("/api/v1/nothing")


def test_a_hostile_name_stays_text_and_secrets_stay_out(own_cgroup, tmp_path):
    environment = {"PATH": os.environ["PATH"], "HF_TOKEN": "s3cr3t-in-env", "SLURM_JOB_ID": "77"}
    recording = tmp_path / "samples"
    with (
        Agent(tmp_path, "--record", recording) as agent,
        own_cgroup.child(32 * MIB, name=f'oomcast-{os.getpid()}-"\udcfe') as cgroup,
    ):
        script = ["name", HOSTILE, "pause", "alloc", "64", "s3cr3t-in-argv"]
        puppet = Puppet(cgroup, "", *script, env=environment)
        process = agent.process_of(puppet.paused())
        assert process["comm"] == process["workload"] == 'a"\\\\x0a\\xff\\x1b[2J}'
        assert process["hpc_job"] == "77"
        served = agent.get("/metrics") + agent.get("/api/v1/status")
        check_with_promtool(agent)
        puppet.resume()
        eventually(
            lambda: [r for r in agent.kills() if r["victim"]["pid"] == puppet.pid], "the report"
        )
        served += agent.get("/api/v1/kills") + agent.log()
    assert "s3cr3t" not in served and "\x1b" not in served


def test_twin_jobs_get_distinct_series_that_expire(cgroup, tmp_path):
    with Agent(tmp_path, "--keep-ended", "2s") as agent:
        job = str(os.getpid())  # tells these series from others on the machine
        script = "fork pause end fork pause end wait wait"
        twins = [Puppet(cgroup, script, env={"SLURM_JOB_ID": job}) for _ in range(2)]
        children = [twin.paused() for twin in twins for _ in range(2)]
        agent.fresh()
        series = agent.metrics("process_rss_bytes", hpc_job=job)
        label_sets = [frozenset(labels.items()) for labels, _ in series]
        assert len(label_sets) == len(set(label_sets)) == 6
        assert not any({"pid", "job", "instance"} & dict(labels).keys() for labels in label_sets)
        for child in children:
            twins[0].resume(child)
        ended = {"state": "ended", "cgroup": cgroup.path}
        eventually(lambda: len(agent.metrics("process_info", **ended)) == 6, "ended series")
        assert not agent.metrics("process_rss_bytes", hpc_job=job)
        eventually(lambda: f'hpc_job="{job}"' not in agent.get("/metrics"), "the series to expire")


def test_the_series_cap_is_kept_and_visible(cgroup, tmp_path):
    with Agent(tmp_path, "--max-series", "100") as agent:
        puppet = Puppet(cgroup, "fork pause end " * 10 + "wait")
        for _ in range(10):
            puppet.paused()
        agent.fresh()
        capped = agent.metrics(r"(?:process|domain|workload|oom)_\w+")
        assert len(capped) == agent.metric("series") <= agent.metric("series_limit") == 100
        assert agent.metric("series_dropped") > 100
        assert agent.metrics("domain_limit_bytes", kind="host")


def test_prometheus_sees_the_forecast_and_the_first_kill(agent, own_cgroup, tmp_path):
    target = {"targets": [agent.url.removeprefix("http://")]}
    scrape = {"job_name": "oomcast", "scrape_interval": "250ms", "static_configs": [target]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"

    def query(text):
        url = f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"
        try:
            return json.loads(fetch(url))["data"]["result"]
        except urllib.error.URLError:
            return []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]
    server = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: query("up == 1"), "the first scrape")
        with own_cgroup.child(150 * MIB) as cgroup:
            Puppet(cgroup, "name puppet-leak leak 25")
            countdown = f'oomcast_domain_seconds_to_kill{{cgroup="{cgroup.path}"}}'
            eventually(lambda: query(countdown), "the forecast")
            check_with_promtool(agent)
            eventually(cgroup.oom_kills, "the kill")
        kills = 'increase(oomcast_oom_kills_total{workload="puppet-leak"}[5m]) > 0'
        eventually(lambda: query(kills), "the kill counter")
        eventually(lambda: not query(countdown), "the forecast to go")
        joined = query(
            "max_over_time(oomcast_process_max_rss_bytes[5m]) * on(workload, rank, role, worker)"
            " group_left(pid)"
            ' max_over_time(oomcast_process_info{state="running", workload="puppet-leak"}[5m])'
        )
        assert float(joined[0]["value"][1]) > 140 * MIB
        documented = (ROOT / "docs" / "metrics.md").read_text()
        names = json.loads(fetch(f"http://{address}/api/v1/label/__name__/values"))["data"]
        ours = [name.removeprefix("oomcast_") for name in names if name.startswith("oomcast_")]
        assert len(ours) > 30
        assert [name for name in ours if f"`{name}`" not in documented] == []
    finally:
        server.terminate()
        server.wait()
