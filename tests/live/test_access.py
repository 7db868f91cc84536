"""TLS, a token of the operator's and compression. test_privacy.py has the defaults."""

import contextlib
import gzip
import http.client
import json
import re
import signal
import ssl
import subprocess
import time
from types import SimpleNamespace
from urllib.request import Request

import pytest
from certificates import make_certificate

from harness import Agent, eventually, fetch, free_port, oomcast

pytestmark = pytest.mark.host_only
TOKEN = "a-token"


@pytest.fixture(scope="module")
def guarded(own_cgroup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    certificate, key = make_certificate(folder, "agent")
    (folder / "token").write_text(TOKEN + "\r\n")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", folder / "token"]
    with Agent(folder, *flags) as agent:
        address = agent.url.removeprefix("https://")

        def get(path, **headers):
            trust = ssl.create_default_context(cafile=certificate)
            connection = http.client.HTTPSConnection(address, context=trust)
            connection.request(
                "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
            )
            return connection.getresponse()

        yield SimpleNamespace(get=get, address=address, folder=folder, certificate=certificate)


def test_only_the_health_checks_take_a_wrong_token(guarded):
    for path in ("/metrics", "/api/v1/status", "/api/v1/kills", "/api/v1/jobs", "/"):
        for wrong in ("Bearer", "Bearer a-tokem", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
            assert guarded.get(path, Authorization=wrong).status == 401
        assert guarded.get(path, Authorization=f"Bearer {TOKEN}").status == 200
    assert [guarded.get(path).status for path in ("/healthz", "/readyz")] == [200, 200]
    with pytest.raises((OSError, http.client.HTTPException)):
        fetch(f"http://{guarded.address}/healthz")


def test_a_scrape_is_compressed_only_if_it_asks(guarded):
    def scrape(accepted):
        return guarded.get("/metrics", Authorization=f"Bearer {TOKEN}", Accept_Encoding=accepted)

    packed, plain = scrape("br, gzip;q=0.5").read(), scrape("gzip;q=0").read()
    assert b"oomcast_build_info" in plain and b"oomcast_build_info" in gzip.decompress(packed)
    assert len(packed) < len(plain) / 2


def test_prometheus_scrapes_it(guarded, tmp_path):
    scrape = {
        "job_name": "oomcast",
        "scrape_interval": "1s",
        "scheme": "https",
        "tls_config": {"ca_file": str(guarded.certificate)},
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [guarded.address]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", f"--web.listen-address={address}", "--config.file=prometheus.yml"]

    def scraped():
        try:
            return "version" in fetch(f"http://{address}/api/v1/query?query=oomcast_build_info")
        except OSError:
            return False

    with subprocess.Popen([*command, "--storage.tsdb.path=series"], cwd=tmp_path) as prometheus:
        try:
            assert eventually(scraped, "a scrape")
        finally:
            prometheus.kill()


def test_top_reads_it(guarded):
    top = [
        "top",
        "--json",
        "--agent",
        f"https://{guarded.address}",
        "--ca-file",
        guarded.certificate,
    ]
    (guarded.folder / "wrong").write_text("wrong")
    assert "token is wrong" in oomcast(*top, "--token-file", guarded.folder / "wrong").stderr
    assert json.loads(oomcast(*top, "--token-file", guarded.folder / "token").stdout)["schema"] == 1


def test_a_mistake_stops_the_agent_and_leaves_no_open_port(guarded, tmp_path):
    (tmp_path / "empty").write_text("\n")
    _, other_key = make_certificate(tmp_path, "other")
    for flags, words in (
        (["--token-file", tmp_path / "empty"], "is empty"),
        (["--tls-cert", guarded.certificate], "give both"),
        (["--token-file", guarded.folder / "token", "--open-to-all"], "one of the two"),
        (["--tls-cert", guarded.certificate, "--tls-key", other_key], "belongs to the certificate"),
    ):
        result = oomcast("agent", "--listen=127.0.0.1:0", "--state-dir", tmp_path / "state", *flags)
        assert result.returncode != 0 and words in result.stderr


def test_sighup_renews_the_secrets_and_a_bad_file_changes_nothing(own_cgroup, tmp_path):
    certificate, key = make_certificate(tmp_path, "agent", days=-1)
    token = tmp_path / "token"
    token.write_text("old")
    with Agent(
        tmp_path, "--tls-cert", certificate, "--tls-key", key, "--token-file", token
    ) as agent:
        assert "the certificate expired at" in agent.log()

        def reload(words):
            before = agent.log().count(words)
            agent.process.send_signal(signal.SIGHUP)
            eventually(lambda: agent.log().count(words) > before, words)

        def scrape(secret):
            connection = http.client.HTTPSConnection(
                agent.url.removeprefix("https://"), context=trust
            )
            connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {secret}"})
            with contextlib.closing(connection):
                reply = connection.getresponse()
                return reply.status, reply.read().decode()

        def figure(name):
            return float(re.search(rf"^oomcast_{name} (\S+)$", scrape("new")[1], re.MULTILINE)[1])

        make_certificate(tmp_path, "agent", days=10)
        trust = ssl.create_default_context(cafile=certificate)
        token.write_text("new")
        reload("were read again")
        assert [scrape("old")[0], scrape("new")[0]] == [401, 200]
        expiry = "tls_certificate_expiry_timestamp_seconds"
        eventually(lambda: round((figure(expiry) - time.time()) / 86400) == 10, "the new expiry")

        key.write_text(make_certificate(tmp_path, "other")[1].read_text())
        reload("belongs to the certificate")
        token.unlink()
        reload("--token-file")
        eventually(lambda: figure("reload_failures_total") >= 2, "the count of failures")


def test_sighup_takes_a_new_token_from_the_state_directory(own_cgroup, tmp_path):
    with Agent(tmp_path) as agent:
        (agent.state / "token").write_text("renewed\n")
        agent.process.send_signal(signal.SIGHUP)
        eventually(lambda: "were read again" in agent.log(), "the reload")
        assert fetch(Request(agent.url + "/metrics", headers={"Authorization": "Bearer renewed"}))
