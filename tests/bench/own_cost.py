"""What the agent itself takes: CPU, memory and scrape time."""

import contextlib
import gzip
import http.client
import statistics
import subprocess
import time
from pathlib import Path

from slowdown import LOOPS, cpu_seconds

from harness import MIB, PUPPET, Agent, eventually, free_port, status_field

SETTLING_SECONDS = 13  # the agent skips no sample for 10 s after a process starts


def status_mib(pid, field):
    return int(status_field(pid, field)) / 1024


@contextlib.contextmanager
def crowd(own, count, mib):
    with own.child(16 << 30) as cgroup:
        command = cgroup.wrap([LOOPS, "crowd", "crowd", count, mib])
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"ready\n"
        yield cgroup
    process.wait()


def cpu_per_second(agent, seconds):
    before = cpu_seconds(agent.process.pid)
    time.sleep(seconds)
    return (cpu_seconds(agent.process.pid) - before) / seconds


def scrape_as_prometheus(url, token=None):
    headers = {"Accept-Encoding": "gzip"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("GET", "/metrics", headers=headers)
        return gzip.decompress(connection.getresponse().read()).decode()


@contextlib.contextmanager
def process_exporter():
    address = f"127.0.0.1:{free_port()}"
    flags = ["-procnames=crowd", "-gather-smaps=false", f"-web.listen-address={address}"]
    with subprocess.Popen(
        ["prometheus-process-exporter", *flags], stderr=subprocess.DEVNULL
    ) as exporter:

        def scrape():
            with contextlib.suppress(OSError):
                return "crowd" in scrape_as_prometheus(f"http://{address}")

        try:
            eventually(scrape, "process-exporter")
            yield exporter.pid, scrape
        finally:
            exporter.terminate()


def workers(own, folder, _pairs):
    """Both run through the same minute, and are scraped in turns."""
    with (
        Agent(folder, interval=None, match="^crowd") as agent,
        crowd(own, 64, 4096),
        process_exporter() as (exporter, scrape_exporter),
    ):
        time.sleep(SETTLING_SECONDS)
        token = (agent.state / "token").read_text().strip()
        samples = agent.metric("samples_total")
        before = [cpu_seconds(pid) for pid in (agent.process.pid, exporter)]
        for _ in range(4):
            time.sleep(7.5)
            assert scrape_exporter()
            time.sleep(7.5)
            last = scrape_as_prometheus(agent.url, token)
        ours = cpu_seconds(agent.process.pid) - before[0]
        theirs = cpu_seconds(exporter) - before[1]
        assert last.count("oomcast_process_rss_bytes{") >= 65
        taken = agent.metric("samples_total") - samples
    what = "64 calm workers sharing 4 GiB: CPU a minute with 4 scrapes, against process-exporter"
    beside = f"{1000 * ours:.0f} ms against {1000 * theirs:.0f} ms; {taken:.0f} samples"
    yield what, "0.25", f"{ours / theirs:.2f}", beside, ours <= 0.25 * theirs


def calm_crowd(own, folder, _pairs):
    with Agent(folder, interval=None, match="^crowd") as agent, crowd(own, 999, 1):
        time.sleep(SETTLING_SECONDS)
        samples = agent.metric("samples_total")
        cpu = cpu_per_second(agent, 41)  # two samples, and the history is saved once
        beside = f"{agent.metric('samples_total') - samples:.0f} samples in 41 s"
        assert agent.metric("watched_processes") >= 1000
    yield "1,000 calm processes: CPU a second", "2 ms", f"{1000 * cpu:.1f} ms", beside, cpu <= 0.002


def scale(own, folder, _pairs):
    """With a sample each second, as while a kill is forecast."""
    with Agent(folder / "1000", interval="1s", match="^crowd") as agent, crowd(own, 999, 1):
        time.sleep(10)
        cpu = cpu_per_second(agent, 30)
        took = []
        for _ in range(200):
            began = time.monotonic()
            agent.get("/metrics")
            took.append(time.monotonic() - began)
        resident = status_mib(agent.process.pid, "VmRSS")
        maps = f"BPF maps: {agent.metric('bpf_map_bytes') / MIB:.1f} MiB"
        series = f"{agent.metric('series'):,.0f} series"
    yield "1,000 processes: CPU a sample", "", f"{1000 * cpu:.1f} ms", "", True
    yield "1,000 processes: resident", "32 MiB", f"{resident:.0f} MiB", maps, resident <= 32
    p99 = statistics.quantiles(took, n=100)[98]
    yield "1,000 processes: scrape, p99", "100 ms", f"{1000 * p99:.0f} ms", series, p99 < 0.1

    with Agent(folder / "10000", interval="1s", match="^crowd") as agent, crowd(own, 9999, 1):
        time.sleep(10)
        many = cpu_per_second(agent, 30)
        assert agent.metric("watched_processes") >= 10000
        more = status_mib(agent.process.pid, "VmRSS")
    what = "10,000 processes: {}, against 1,000"
    yield what.format("CPU"), "10x", f"{many / cpu:.1f}x", f"{1000 * many:.0f} ms", many <= 10 * cpu
    growth = more / resident
    yield what.format("resident"), "10x", f"{growth:.1f}x", f"{more:.0f} MiB", growth <= 10


def soak(own, folder, _pairs, minutes=20):
    """Short jobs of eight workers, in a new cgroup each time; some are killed."""
    script = "alloc 8 " + "fork write sleep 1500 end " * 8 + "wait " * 8
    marks, jobs = [], 0
    with Agent(folder, "--max-kill-reports", "20", interval=None) as agent:
        pid = agent.process.pid
        for minute in range(minutes):
            due, series = time.monotonic() + 60, 0
            while time.monotonic() < due:
                jobs += 1
                with own.child(128 * MIB) as cgroup:
                    subprocess.run(
                        cgroup.wrap([PUPPET, *script.split(), "alloc", jobs % 5 * 35 + 1])
                    )
                series = max(series, agent.get("/metrics").count('workload="puppet'))
            if minute >= minutes // 4:
                files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
                marks.append((status_mib(pid, "VmRSS"), files, series))
    third = len(marks) // 3
    for i, what in enumerate(("resident MiB", "descriptors", "series")):
        early, late = (max(mark[i] for mark in part) for part in (marks[:third], marks[-third:]))
        measured = f"{early:.1f}, then {late:.1f}" if i == 0 else f"{early:.0f}, then {late:.0f}"
        beside = f"{jobs} jobs; the second quarter against the last"
        yield f"{minutes} minutes of churn: {what}", "level", measured, beside, late <= 1.05 * early
