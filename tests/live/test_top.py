"""`oomcast top` on a terminal and in a pipe: from an agent, from a stand-in, and standalone."""

import copy
import json
import re
import signal
import socket
import subprocess
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from terminal import Terminal

from harness import MIB, OOMCAST, ROOT, TIMEOUT, Puppet, eventually, oomcast, replay

pytestmark = pytest.mark.host_only

RECORDING = ROOT / "tests" / "data" / "recordings" / "04-torchrun-seed-101.oomcast"
GIVEN_BACK = b"\x1b[?7h\x1b[?25h\x1b[?1049l"


class StandIn(ThreadingHTTPServer):
    """Serves `status` and `kills`: as JSON, as they are if bytes, or as an HTTP status."""

    def __init__(self, status):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.asked += 1
                server.answering.wait()
                body = server.kills if self.path == "/api/v1/kills" else server.status
                if body is not None:
                    self.send_response(body if isinstance(body, int) else 200)
                    self.end_headers()
                    self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        server = self
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.kills, self.asked = status, [], 0
        self.answering = threading.Event()
        self.answering.set()
        self.address = f"127.0.0.1:{self.server_port}"
        self.command = [OOMCAST, "top", "--agent", self.address, "--interval", "50ms"]

    def handle_error(self, *_):
        """A client may hang up."""

    def once(self, *flags, **variables):
        result = top("--agent", self.address, *flags, **variables)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout


@pytest.fixture(scope="module")
def statuses():
    """Three ranks of four leaking workers, from the first sample with a countdown and a cause."""
    found = [s for s in replay(RECORDING, "--json") if s["domains"]]
    found = [s for s in found if s["domains"][0]["forecast"]["seconds_to_kill"]]
    return [s for s in found if s["domains"][0]["diagnosis"]["cause"] == "worker_growth"]


@pytest.fixture
def server(statuses):
    with StandIn(copy.deepcopy(statuses[0])) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.answering.set()
        running.shutdown()


def top(*flags, **variables):
    return subprocess.run(
        [OOMCAST, "top", *flags],
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT,
        env={"LANG": "C.UTF-8", "TERM": "xterm", **variables},
    )


def cells(line):
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in line)
    return len(line) + wide - sum(bool(unicodedata.combining(c)) for c in line)


def squeezed(text):
    return " ".join(text.split())


def row_of(text, pid):
    (row,) = [line for line in text.splitlines() if re.search(rf" {pid} ", line)]
    return row


def with_128_workers(status):
    trainer, worker = (
        next(p for p in status["processes"] if p["role"] == role) for role in ("trainer", "worker")
    )
    processes = []
    for rank in range(8):
        pid = 100_000 + 100 * rank
        processes.append(trainer | {"pid": pid, "rank": rank})
        ids = [{"pid": pid + 1 + n, "worker": n, "parent_pid": pid} for n in range(16)]
        processes += [worker | each | {"rank": rank} for each in ids]
    status["domains"][0]["forecast"]["victim"] = processes[40]
    return status | {"processes": processes[::-1]}


def test_a_pipe_gets_the_tree_the_countdown_and_the_remedy(server):
    text = server.once()
    assert text == server.once("--once") and "\x1b" not in text
    assert f"agent {server.address}" in text.splitlines()[0]
    domain = server.status["domains"][0]
    forecast, diagnosis = domain["forecast"], domain["diagnosis"]
    assert f"job.py: OOM kill in {forecast['seconds_to_kill']:.0f} s" in text
    assert f"{domain['headroom_bytes'] / MIB:.0f} MiB headroom, worker_growth" in text
    assert diagnosis["evidence"] in squeezed(text) and diagnosis["remedy"] in squeezed(text)
    assert "victim" in row_of(text, forecast["victim_pid"])
    names = re.findall(r"^[│ ]*[├└] (launcher|rank \d|worker \d) ", text, re.MULTILINE)
    workers = [f"worker {n}" for n in range(4)]
    assert names == ["launcher"] + [x for r in range(3) for x in (f"rank {r}", *workers)]
    for process in server.status["processes"]:
        assert f" {process['rss_bytes'] / MIB:.0f} MiB" in row_of(text, process["pid"])


def test_json_is_the_status_on_one_line(server):
    server.status["processes"][0]["comm"] = "\x1b[2J\x9b\x7f\u202e数"
    served = server.status
    server.status = json.dumps(served, indent=1, ensure_ascii=False).encode()
    (line,) = server.once("--json").splitlines()
    assert json.loads(line) == served and line.isascii() and line.isprintable()


def test_follow_prints_each_sample_once_and_outlasts_the_agent(server, statuses):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*server.command, "--json", "--follow"], **pipes) as process:
        try:
            assert json.loads(process.stdout.readline()) == statuses[0]
            server.status = 503
            assert b"HTTP status 503" in process.stderr.readline()
            server.status = statuses[1]
            assert json.loads(process.stdout.readline()) == statuses[1]
            process.stdout.close()
            server.status = statuses[2]
            assert process.wait(TIMEOUT) == -signal.SIGPIPE
        finally:
            process.kill()


def test_estimates_bounds_unknowns_and_advisory_limits_are_marked(server):
    estimated, bounded, unknown = server.status["processes"][:3]
    estimated |= {"cow_copied_bytes": 77 * MIB, "cow_estimated": True, "counted_from_start": True}
    bounded |= {"cow_copied_bytes": 77 * MIB, "counted_from_start": False}
    unknown |= {"cow_copied_bytes": None, "rss_growth_bytes_per_second": None}
    server.status["domains"][0] |= {"limit_enforced": False, "limit_bytes": 900 * MIB}
    server.kills = 404
    text = server.once()
    assert "~77 MiB" in row_of(text, estimated["pid"]) and "~ estimated" in squeezed(text)
    assert ">77 MiB" in row_of(text, bounded["pid"])
    assert row_of(text, unknown["pid"]).count("?") == 2
    assert "900 MiB*" in text and "over the advisory limit in" in text
    assert "OOM kill" not in text and "victim" not in text
    assert "Past kills are unknown" in text


def test_two_jobs_of_one_script_keep_their_own_limits(server):
    status = server.status
    calm = [p | {"pid": p["pid"] + 500, "cgroup": "/job2"} for p in status["processes"]]
    status["processes"] += [p | {"hpc_job": "17"} for p in calm]
    quiet = {"forecast": {"outlook": "fits"}, "diagnosis": {}, "headroom_bytes": 5 * MIB}
    status["domains"].insert(0, status["domains"][0] | {"cgroup": "/job2"} | quiet)
    first, second = re.findall(r"^job\.py.*headroom.*", server.once(), re.MULTILINE)
    assert first.startswith("job.py  OOM kill in")
    assert second == "job.py in job 17  fits, 5.0 MiB headroom"
    assert "OOM kill" not in server.once("--filter", "job 17")
    assert "No workload matches 'bert'" in server.once("--filter", "bert")


@pytest.mark.parametrize(
    ("outlook", "words"),
    [("fits", "fits"), ("unknown", "no forecast yet")],
)
def test_growth_with_no_kill_in_sight_is_still_told(server, outlook, words):
    forecast = {"seconds_to_kill": None, "growth_bytes_per_second": 30 * MIB, "outlook": outlook}
    server.status["domains"][0]["forecast"] |= forecast | {"plateau_bytes": 900 * MIB}
    assert f": {words}; growing 30 MiB/s, to level off at 900 MiB" in server.once()


def test_a_kill_is_news_for_ten_minutes_and_then_only_listed(server):
    (kill,) = replay(RECORDING, "--kills")
    server.kills = [kill | {"time": f"2026-01-01T00:0{n}:00.000Z"} for n in range(5)]
    server.kills[-1] |= {"witness": "counter", "victims": [{}] * 3}
    server.status["time"] = "2026-01-01T00:04:30.000Z"
    above, below = server.once().split("PROCESS")
    assert "Killed 30 s ago: most likely rank" in above
    assert "KILLS, the last 3 of 5" in below and "of job.py and 2 more" in squeezed(below)
    assert re.findall(r"00:0(\d):00 UTC", below) == ["4", "3", "2"]
    server.status["time"] = "2026-01-01T00:15:00.000Z"
    assert "Killed" not in server.once()


def with_leaves(value, change):
    if isinstance(value, dict):
        return {k: v if k == "schema" else with_leaves(v, change) for k, v in value.items()}
    return [with_leaves(v, change) for v in value] if isinstance(value, list) else change(value)


@pytest.mark.parametrize("locale", ["C.UTF-8", "C", "xx_XX.UTF-8"])
def test_foreign_text_stays_text_at_any_width(server, locale):
    odd = "\x1b]0;x\x07\r\n\x9b2J\u202e训练e\u0301{}"
    server.kills = replay(RECORDING, "--kills")
    server.status, server.kills = with_leaves(
        [server.status, server.kills], lambda v: odd + v if isinstance(v, str) else v
    )
    for columns in (2, 13, 40, 79, 80, 200):
        text = server.once(LANG=locale, COLUMNS=str(columns))
        assert all(line.isprintable() and cells(line) <= columns for line in text.split("\n"))
    assert r"\x1b]0;x\x07\x0d\x0a" in text
    assert text.isascii() if locale == "C" else "训练" in text


@pytest.mark.parametrize("leaf", [None, "x", -1e300, -5, True, [], {}])
def test_fields_of_any_type_are_survived(server, leaf):
    server.kills = replay(RECORDING, "--kills")
    server.status, server.kills = with_leaves([server.status, server.kills], lambda _: leaf)
    assert "PROCESS" in server.once()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (404, "HTTP status 404"),
        (None, "returned nothing"),
        (b"<html>\x1b[2J", "not JSON"),
        (b'{"schema": 1, "processes": [', "not JSON"),
        (b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
        ({"status": "success"}, "not an oomcast status"),
        ({"schema": 2}, "schema 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_something_other_than_an_agent_is_named(server, reply, cause):
    server.status = reply
    result = top("--agent", server.address)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(
        rf"oomcast: no status from {server.address}: .*{cause}.*; .*\n", result.stderr
    )


def test_a_closed_port_and_bad_flags():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        refused = top("--agent", f"http://me:secret@{address}/")
        assert refused.returncode == 1 and f"no status from {address}: " in refused.stderr
        assert top("--agent", address, "--standalone").returncode == 2
    for flags in (["--agent", "a b"], ["--match", "(("], ["--standalone", "--interval", "1"]):
        result = top(*flags)
        assert result.returncode == 2 and flags[-1] in result.stderr


def test_sparklines_rise_and_columns_follow_the_width(server, statuses):
    pid = statuses[0]["domains"][0]["diagnosis"]["culprit"]["pid"]
    with Terminal(server.command, rows=40) as terminal:
        for status in statuses[:20:2]:
            server.status = status
            terminal.shows(f"{status['domains'][0]['headroom_bytes'] / MIB:.0f} MiB headroom")
        text = terminal.shows("MAXRSS", "q quit")
        spark = row_of(text, pid).split()[-1]
        assert list(spark) == sorted(spark) and spark[0] + spark[-1] == "▁█"
        assert "red" in {
            cell.fg for row in terminal.screen.buffer.values() for cell in row.values()
        }
        terminal.resize(40, 60)
        narrow = terminal.until(lambda text: text.endswith("a advice"), "taller screen")
        assert "HEADROOM" in narrow and "KILL IN" in narrow and "MAXRSS" not in narrow
        for size in (1, 1), (5, 3), (140, 50):
            terminal.resize(*size)
        terminal.shows("COMMAND", "python3")


def test_every_one_of_128_workers_can_be_scrolled_to(server):
    server.status = with_128_workers(server.status)
    with Terminal(server.command) as terminal:
        seen, text = set(), terminal.shows("q quit")
        while True:
            seen |= {int(pid) for pid in re.findall(r" (10\d{4}) ", text)}
            first, last, total = re.search(r"(\d+)-(\d+) of (\d+)", text).groups()
            if last == total:
                break
            terminal.type("\x1b[6~")
            text = terminal.until(lambda now, old=f" {first}-": old not in now, "next page")
            assert "MAXRSS" in text.splitlines()[1] and "OOM kill in" in text.splitlines()[-1]
        assert seen == {p["pid"] for p in server.status["processes"]}
        terminal.type("\x1b[A")
        terminal.shows(f"-{int(total) - 1} of")
        terminal.type("gwa")
        text = terminal.shows("16 workers folded", "15 workers folded", "worker 5 victim")
        assert "remedy" not in text


def test_the_last_figures_stay_while_the_agent_is_away(server, statuses):
    with Terminal(server.command, 120) as terminal:
        terminal.shows("OOM kill in")
        for reply, cause in (None, "no status from"), (b"hello", "not JSON"):
            server.status = reply
            terminal.shows("These figures are", cause, "OOM kill in")
        server.status = statuses[1]
        terminal.until(lambda text: "These figures" not in text, "recovery")
        server.answering.clear()
        asked = server.asked
        eventually(lambda: server.asked > asked, "a request that hangs")
        terminal.type("q")
        assert terminal.exit_status() == 0


@pytest.mark.parametrize(("how", "status"), [("q", 0), ("\x03", 0), (signal.SIGTERM, 143)])
def test_the_terminal_is_given_back(server, how, status):
    with Terminal(server.command) as terminal:
        terminal.shows("q quit")
        assert terminal.modes() != terminal.first_modes
        terminal.type(how) if isinstance(how, str) else terminal.process.send_signal(how)
        assert terminal.exit_status() == status
        assert terminal.modes() == terminal.first_modes and terminal.output.endswith(GIVEN_BACK)


def test_it_ends_with_its_terminal(server):
    with Terminal(server.command) as terminal:
        terminal.shows("q quit")
    assert terminal.process.returncode == 128 + signal.SIGHUP


def test_ctrl_z_gives_the_terminal_back_until_fg(server):
    # Unlike bash, dash does not repair the modes that a stopped job leaves.
    with Terminal(["dash", "-i"]) as terminal:
        terminal.type(" ".join(map(str, server.command)) + "\n")
        terminal.shows("q quit")
        terminal.type("\x1a")
        terminal.shows("Stopped")
        assert terminal.modes() == terminal.first_modes and GIVEN_BACK in terminal.output
        terminal.type("fg\n")
        terminal.shows("q quit", "DOMAIN")
        terminal.type("\x1a")
        terminal.until(lambda _: terminal.output.count(b"Stopped") == 2, "second stop")
        drawn = len(terminal.output)
        terminal.type("bg; kill %1; wait %1; echo status $?\n")
        terminal.shows("status 143")
        assert b"\x1b" not in terminal.output[drawn:] and terminal.modes() == terminal.first_modes


def test_no_color_and_a_dumb_terminal(server):
    with Terminal(server.command, NO_COLOR="1", LANG="C") as terminal:
        terminal.shows("OOM kill in", "| rank 0", "q quit")
        assert terminal.output.isascii() and not re.search(rb"\x1b\[[\d;]*m", terminal.output)
    with Terminal(server.command, TERM="dumb") as terminal:
        assert terminal.exit_status() == 0
        assert b"OOM kill in" in terminal.output and b"\x1b" not in terminal.output


@pytest.mark.parametrize("standalone", [False, True])
def test_a_real_leak_is_counted_down_and_its_kill_listed(agent, own_cgroup, standalone):
    source = ["--standalone", "--match", "^puppet"] if standalone else ["--agent", agent.url]
    with own_cgroup.child(100 * MIB) as cgroup:
        command = [OOMCAST, "top", *source, "--interval", "100ms", "--filter", cgroup.path]
        with Terminal(command, 120, 50) as terminal:
            puppet = Puppet(cgroup, "alloc 30 pause leak 25")
            puppet.paused()
            terminal.shows("standalone" if standalone else "agent 127.0.0.1", f" {puppet.pid} ")
            puppet.resume()
            terminal.shows("KILLS", f"(pid {puppet.pid}) of puppet", "No workload matches")
        assert puppet.process.wait(TIMEOUT) == -signal.SIGKILL
    assert all(word in terminal.output for word in (b"OOM kill in", b" victim", b"main_growth"))


def test_once_without_root_samples_long_enough_for_a_forecast(own_cgroup):
    with own_cgroup.child(400 * MIB) as cgroup:
        puppet = Puppet(cgroup, "pause leak 15")
        puppet.resume(puppet.paused())
        flags = ["--standalone", "--match", "^puppet", "--sample-for", "2s", "--json"]
        powerless = ["setpriv", "--bounding-set=-all"]
        status = json.loads(oomcast("top", *flags, prefix=powerless).stdout)
    assert status["source"] == "procfs"
    (domain,) = [d for d in status["domains"] if d["cgroup"] == cgroup.path]
    assert domain["forecast"]["victim_pid"] == puppet.pid and domain["forecast"]["seconds_to_kill"]
    assert domain["diagnosis"]["cause"] == "main_growth"


def test_standalone_it_names_the_holder(own_cgroup):
    job = "import time\nkept = []\nwhile True: kept.append(b'1' * 2**20); time.sleep(0.05)"
    with own_cgroup.child(400 * MIB) as cgroup:
        subprocess.Popen(cgroup.wrap(["/usr/bin/python3", "-c", job]))
        eventually(lambda: cgroup.usage() > 30 * MIB, "growth")
        text = oomcast("top", "--once", "--match", "^python3$").stdout
    assert re.search(r"holder +python3: kept \(list\) has \d+ bytes objects", text), text
    assert "Bound kept" in text
