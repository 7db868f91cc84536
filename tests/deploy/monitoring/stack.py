"""Real Prometheus and Alertmanager on loopback, set up as the docs say, and their receivers."""

import contextlib
import email.policy
import http.server
import itertools
import json
import re
import shutil
import socketserver
import subprocess
import threading
import urllib.error
import urllib.parse
from types import SimpleNamespace

import yaml

from conftest import unavailable
from harness import ROOT, eventually, fetch, free_port

DASHBOARDS = ROOT / "dashboards"


def program(name):
    hint = "install Debian's prometheus and prometheus-alertmanager"
    return shutil.which(name) or unavailable(f"{name} is missing: {hint}")


def documented(page, title):
    """The code block of docs/PAGE whose first line is the comment `title`."""
    text = (ROOT / "docs" / page).read_text()
    (block,) = re.findall(rf"```\w+\n# {re.escape(title)}\n(.*?)```", text, re.DOTALL)
    return block


@contextlib.contextmanager
def _server(name, folder, config, *flags):
    """Yields the address."""
    address, log_path = f"127.0.0.1:{free_port()}", folder / f"{name}.log"
    (folder / f"{name}.yml").write_text(json.dumps(config))
    command = [program(name), f"--config.file={name}.yml", f"--web.listen-address={address}"]

    def ready():
        assert process.poll() is None, log_path.read_text()
        with contextlib.suppress(urllib.error.URLError):
            return fetch(f"http://{address}/-/ready")

    with (
        open(log_path, "w") as log,
        subprocess.Popen([*command, *flags], cwd=folder, stderr=log) as process,
    ):
        try:
            eventually(ready, f"{name} to start")
            yield address
        finally:
            process.kill()


class Prometheus:
    def __init__(self, address):
        self.address = address

    def api(self, route, **parameters):
        url = f"http://{self.address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}"
        try:
            return json.loads(fetch(url))["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from error

    def query(self, expression, **more):
        return self.api("query", query=expression, **more)["result"]

    def rules(self):
        return [rule for group in self.api("rules")["groups"] for rule in group["rules"]]


@contextlib.contextmanager
def prometheus(folder, targets, alertmanager=None, **scrape):
    """The documented configuration, with these static targets and further scrape settings."""
    config = yaml.safe_load(documented("alerts.md", "prometheus.yml"))
    config["rule_files"] = [str(DASHBOARDS / file.split("/")[-1]) for file in config["rule_files"]]
    del config["scrape_configs"][0]["authorization"]  # root on loopback needs no token
    config["scrape_configs"][0] |= {"static_configs": targets, **scrape}
    receivers = [alertmanager] if alertmanager else []
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": receivers}]
    with _server("prometheus", folder, config, "--storage.tsdb.path=series") as address:
        yield Prometheus(address)


def alertmanager(folder, receivers, **waits):
    """The shipped example, with the addresses of `receivers` and these waits on every route."""
    config = yaml.safe_load((DASHBOARDS / "alertmanager.yaml").read_text())
    config["global"] |= {"smtp_smarthost": receivers.smtp, "smtp_require_tls": False}
    for receiver in config["receivers"]:
        for hook in receiver.get("webhook_configs", []):
            hook["url"] = receivers.url + receiver["name"]
    for route in (config["route"], *config["route"]["routes"]):
        route |= waits
    flags = ["--storage.path=notifications", "--cluster.listen-address="]
    return _server("prometheus-alertmanager", folder, config, *flags)


@contextlib.contextmanager
def receivers(on_message):
    """Yields the `url` of a webhook and the `smtp` address of a mail server.

    `on_message` gets a post's path and its JSON, or a mail's recipient and the mail.
    """

    class Webhook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            on_message(self.path.removeprefix("/"), body)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Mailbox(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.startswith(b"RCPT"):
                    recipient = re.search("<(.*)>", line.decode())[1]
                elif line.startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    text = b"".join(itertools.takewhile(b".\r\n".__ne__, self.rfile))
                    on_message(recipient, email.message_from_bytes(text, policy=email.policy.SMTP))
                self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")

    with (
        http.server.HTTPServer(("127.0.0.1", 0), Webhook) as web,
        socketserver.TCPServer(("127.0.0.1", 0), Mailbox) as mail,
        contextlib.ExitStack() as serving,
    ):
        for server in (web, mail):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            serving.callback(server.shutdown)
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{web.server_port}/", smtp=f"127.0.0.1:{mail.server_address[1]}"
        )
