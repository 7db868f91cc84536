"""--notify, against a loopback server."""

import signal
import subprocess

import pytest
from certificates import make_certificate
from webhook import SECRET, chat_server

from harness import BUILD, MIB, OOMCAST, PUPPET, TIMEOUT, Agent, Puppet, eventually, oomcast

pytestmark = pytest.mark.host_only


@pytest.mark.parametrize("program", [OOMCAST, BUILD / "oomcast-static"], ids=["usual", "static"])
def test_run_tells_of_the_alarm_and_the_kill_through_failures(own_cgroup, tmp_path, program):
    flags = ["--interval=100ms", "--memory-limit=100M", "--record", tmp_path / "r"]
    job = [PUPPET, "name", "<!here> @all", "leak", "20"]
    with chat_server(429, 503) as chat:
        result = subprocess.run(
            [program, "run", *flags, "--summary", tmp_path / "s", "--", *job],
            env={"OOMCAST_NOTIFY": chat.url, "PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
    assert result.returncode == -9
    assert "runs out in" in chat.texts[0] and "OOM kill" in chat.texts[-1]
    assert all("Cause: main_growth" in text for text in (chat.texts[0], chat.texts[-1]))
    assert "&lt;!here&gt;" in chat.texts[-1] and "@all" not in "".join(chat.texts)
    replayed = oomcast("replay", "--json", tmp_path / "r").stdout
    assert SECRET not in result.stderr + replayed + (tmp_path / "s").read_text()


def test_the_agent_reads_the_url_from_a_file_and_never_logs_it(own_cgroup, tmp_path):
    with chat_server(404) as chat, own_cgroup.child(100 * MIB) as cgroup:
        (tmp_path / "url").write_text(f"\ufeff{chat.url}\r\n")
        with Agent(tmp_path, "--notify-file", tmp_path / "url") as agent:
            Puppet(cgroup, "leak 20").process.wait()
            eventually(lambda: any("OOM kill" in text for text in chat.texts), "the kill's post")
            eventually(lambda: agent.metric("webhook_posts_total", outcome="sent"), "its count")
            assert agent.metric("webhook_posts_total", outcome="failed") == 1
    assert "was not told: HTTP status 404" in agent.log() and SECRET not in agent.log()


@pytest.mark.parametrize("program", [OOMCAST, BUILD / "oomcast-static"], ids=["usual", "static"])
def test_plain_json_reaches_a_server_with_a_private_authority(own_cgroup, tmp_path, program):
    certificate, key = make_certificate(tmp_path, "chat")
    flags = ["--interval=100ms", "--memory-limit=100M", "--notify-format=json"]
    with chat_server(tls=(certificate, key)) as chat:
        subprocess.run(
            [program, "run", *flags, "--notify-ca", certificate, "--", PUPPET, "leak", "20"],
            env={"OOMCAST_NOTIFY": chat.url, "PATH": "/usr/bin:/bin"},
            timeout=TIMEOUT,
        )
    alarm, *_, kill = chat.notices
    assert (alarm["kind"], kill["kind"]) == ("alarm", "kill") and alarm["seconds_to_kill"] > 0
    for notice in (alarm, kill):
        assert (notice["workload"], notice["cause"]) == ("puppet", "main_growth")
        assert notice["fix"] and notice["fix"] in notice["text"]


def test_a_job_that_is_killed_again_and_again_is_folded(own_cgroup, tmp_path):
    """The URL is changed by SIGHUP, too."""
    (tmp_path / "url").write_text("http://127.0.0.1:1/gone")
    flags = ["--notify-file", tmp_path / "url", "--notify-format=json"]
    with (
        chat_server() as chat,
        own_cgroup.child(50 * MIB) as cgroup,
        Agent(tmp_path, *flags) as agent,
    ):
        (tmp_path / "url").write_text(chat.url)
        agent.process.send_signal(signal.SIGHUP)
        eventually(lambda: "were read again" in agent.log(), "the reload")
        for count in range(1, 11):
            puppet = Puppet(cgroup, "pause alloc 100")
            agent.process_of(puppet.paused())
            puppet.resume()
            eventually(lambda count=count: len(agent.kills(cgroup)) == count, "the kill")
    kills = [n for n in chat.notices if n["kind"] == "kill" and n["workload"] == "puppet"]
    assert [(n["repeats"], n["user"]) for n in kills] == [(0, "root"), (1, "root"), (9, "root")]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--notify", f"hooks.example/{SECRET}"],
        ["--notfy", f"https://hooks.example/{SECRET}"],
        ["--notify-file", f"https://hooks.example/{SECRET}"],
    ],
)
def test_a_mistake_does_not_print_the_url(arguments):
    result = oomcast("run", *arguments, "--", "true")
    assert result.returncode == 2 and arguments[0] in result.stderr and SECRET not in result.stderr
