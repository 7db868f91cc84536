"""The outlook and the alarm of real jobs, in the API, the metrics, the log, `top` and a summary."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import (
    MIB,
    OOMCAST,
    PUPPET,
    TIMEOUT,
    Agent,
    Puppet,
    eventually,
    first_message,
    oomcast,
    replay,
)

pytestmark = pytest.mark.host_only

LEAK = 20  # MiB a second
ALL_CLEAR = "no longer expected"


@pytest.fixture
def agent(own_cgroup, tmp_path):
    with Agent(tmp_path, "--record", tmp_path / "samples", interval="50ms") as running:
        yield running


def await_forecast(agent, cgroup, **expected):
    def found():
        forecast = (agent.domain_of(cgroup) or {}).get("forecast", {})
        return expected.items() <= forecast.items()

    eventually(found, expected)


def logged(agent, cgroup):
    return [line for line in agent.log().splitlines() if f"cgroup {cgroup.path} " in line]


def recorded(folder, cgroup):
    """(seconds, domain) at each sample."""
    return [
        (status["monotonic_seconds"], domain)
        for status in replay(folder / "samples", "--json")
        for domain in status["domains"]
        if domain["cgroup"] == cgroup.path
    ]


def assert_shown(agent, cgroup, outlook, alarm, in_top):
    await_forecast(agent, cgroup, outlook=outlook, alarm=alarm)
    ((labels, one),) = agent.metrics("domain_outlook_info", cgroup=cgroup.path)
    assert (labels["outlook"], one) == (outlook, 1)
    assert agent.metric("domain_alarm", cgroup=cgroup.path) == alarm
    assert agent.metric("workload_alarm", workload=labels["workload"]) == alarm
    assert len(agent.metrics("domain_seconds_to_kill", cgroup=cgroup.path)) == (outlook == "kill")
    text = oomcast("top", "--agent", agent.url, "--filter", cgroup.path).stdout
    assert re.search(rf"^{labels['workload']}  {in_top}, ", text, re.MULTILINE), text
    assert bool(logged(agent, cgroup)) == alarm


def test_a_few_level_samples_are_no_evidence_that_a_job_fits(own_cgroup, tmp_path):
    with own_cgroup.child(100 * MIB) as cgroup:
        Puppet(cgroup, "name puppet-new alloc 10 pause").paused()
        with Agent(tmp_path, interval="250ms") as agent:
            await_forecast(agent, cgroup, shape="flat")
            assert_shown(agent, cgroup, "unknown", False, "no forecast yet")
            assert "too early" in agent.domain_of(cgroup)["diagnosis"]["remedy"]


def test_a_job_fits_then_has_an_estimate_then_an_alarm(agent, own_cgroup):
    with own_cgroup.child(600 * MIB) as cgroup:
        puppet = Puppet(cgroup, f"name puppet-turns alloc 10 pause leak {LEAK}")
        puppet.paused()
        assert_shown(agent, cgroup, "fits", False, "fits")
        puppet.resume()
        assert_shown(agent, cgroup, "kill", False, r"OOM kill in \S+ s if this goes on")
        eventually(lambda: cgroup.usage() > 3 * LEAK * MIB, "more growth")
        cgroup.set_limit(cgroup.usage() + 3 * LEAK * MIB)
        await_forecast(agent, cgroup, alarm=True)
        puppet.process.send_signal(signal.SIGSTOP)  # so that the kill does not come meanwhile
        assert_shown(agent, cgroup, "kill", True, r"OOM kill in \S+ s")


def test_a_dip_and_a_spike_do_not_break_the_alarm(agent, own_cgroup, tmp_path):
    dip, spike = "free sleep 200 alloc 16", "alloc 16 sleep 200 free"
    with own_cgroup.child(160 * MIB) as cgroup:
        puppet = Puppet(cgroup, f"alloc 16 leak {LEAK} {dip} sleep 100 {spike} pause leak {LEAK}")
        await_forecast(agent, cgroup, alarm=True)
        puppet.resume(puppet.advance())
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    agent.stop()
    samples = recorded(tmp_path, cgroup)
    began = next(t for t, domain in samples if domain["forecast"]["alarm"])
    # The kill ends the alarm, and a sample may still find the victim. The report's history, which
    # is compared below, shows that no sample from before the kill is dropped here.
    while not samples[-1][1]["forecast"]["alarm"]:
        samples.pop()
    assert all(domain["forecast"]["alarm"] for t, domain in samples if t >= began)
    until_last_sample = report["warning_seconds"] - report["history"][-1]["seconds_before_kill"]
    assert until_last_sample == pytest.approx(samples[-1][0] - began, abs=0.02)
    warning, kill = logged(agent, cgroup)
    assert "runs out in" in warning and "Cause: main_growth" in warning
    ahead = float(re.search(r"OOM kill.*forecast (\S+) s ahead", kill)[1])
    assert ahead == pytest.approx(report["warning_seconds"], abs=0.06)


def test_a_leak_that_stops_is_cleared_after_a_long_level_stretch(agent, own_cgroup, tmp_path):
    with own_cgroup.child(100 * MIB) as cgroup:
        puppet = Puppet(cgroup, f"leak {LEAK} pause")
        await_forecast(agent, cgroup, alarm=True)
        puppet.advance()
        eventually(lambda: ALL_CLEAR in logged(agent, cgroup)[-1], "the all-clear")
        agent.stop()
    samples = recorded(tmp_path, cgroup)
    level = samples[-1][1]["unreclaimable_bytes"]
    stopped = next(t for t, domain in samples if domain["unreclaimable_bytes"] > level - MIB)
    cleared = next(t for t, d in samples if t > stopped and d["forecast"]["outlook"] == "fits")
    assert cleared - stopped > 0.75 * (stopped - samples[0][0])
    # The alarm outlasts a short pause and then ends for good, before the all-clear.
    ended = next(t for t, d in samples if t >= stopped and not d["forecast"]["alarm"])
    assert 0.1 * (stopped - samples[0][0]) < ended - stopped <= cleared - stopped
    assert not any(d["forecast"]["alarm"] for t, d in samples if t >= ended)
    assert sum(ALL_CLEAR in line for line in logged(agent, cgroup)) == 1


def run_command(cgroup, folder, script, interval="50ms"):
    files = ["--summary", folder / "summary.json", "--record", folder / "samples"]
    return cgroup.wrap([OOMCAST, "run", "--interval", interval, *files, "--", *script])


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())["run"]


@pytest.mark.parametrize("verdict", ["growing", "killed"])
def test_a_job_that_ends_under_an_alarm_gets_no_all_clear(agent, own_cgroup, tmp_path, verdict):
    """Nor does the all-clear come when the next job in the same cgroup fits."""
    folder = tmp_path / "run"
    folder.mkdir()
    with own_cgroup.child(120 * MIB) as cgroup:
        command = run_command(cgroup, folder, [PUPPET, "pause", "leak", LEAK])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        job = subprocess.Popen(command, **pipes)
        pid = int(job.stdout.readline())
        os.kill(pid, signal.SIGUSR1)
        assert "runs out in" in first_message(job.stderr)
        await_forecast(agent, cgroup, alarm=True)
        if verdict == "growing":
            os.kill(pid, signal.SIGUSR1)
        text = job.communicate(timeout=TIMEOUT)[1]
        Puppet(cgroup, "pause").paused()
        await_forecast(agent, cgroup, outlook="fits")
    assert summary_in(folder)["verdict"] == verdict
    assert summary_in(folder)["diagnosis"]["cause"] == "main_growth"
    for said in (text, "\n".join(logged(agent, cgroup))):
        assert ALL_CLEAR not in said and "None needed" not in said


def test_a_file_mapped_between_samples_is_no_peak(own_cgroup, tmp_path, disk_file):
    file = disk_file(32 * MIB, holes=True)
    script = "alloc 8 sleep 700 " + f"map-file {file} read free sleep 700 " * 3
    with own_cgroup.child(64 * MIB) as cgroup:
        command = run_command(cgroup, tmp_path, [PUPPET, *script.split()], interval="300ms")
        text = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT).stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["processes"][0]["max_rss_bytes"] > 38 * MIB
    assert summary["run"]["peak_bytes"] < 24 * MIB
    assert summary["run"]["verdict"] == "healthy" and "runs out in" not in text
    assert not any(domain["forecast"]["alarm"] for _, domain in recorded(tmp_path, cgroup))


def test_the_log_in_json_has_a_line_for_each_event(own_cgroup, tmp_path):
    with Agent(tmp_path, "--log-format=json") as agent, own_cgroup.child(100 * MIB) as cgroup:
        Puppet(cgroup, f"leak {LEAK}")
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    lines = [json.loads(line) for line in agent.log().splitlines()]
    assert all({"time", "level", "message"} <= set(line) for line in lines)
    alarm, *_, kill = (line for line in lines if cgroup.path in line["message"])
    assert (alarm["event"], alarm["domain"]["diagnosis"]["cause"]) == ("alarm", "main_growth")
    assert (kill["event"], kill["report"]) == ("kill", report["id"])
