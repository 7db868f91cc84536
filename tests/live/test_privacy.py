"""With its default settings, the agent shows nobody another user's jobs."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
from urllib.parse import urlsplit

import pytest

from harness import MIB, OOMCAST, PUPPET, ROOT, TIMEOUT, Agent, eventually, open_folder

pytestmark = pytest.mark.host_only
ADA, BOB, EVE = 61001, 61002, 61003
ROUTES = ("/api/v1/status", "/api/v1/kills", "/api/v1/jobs")


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def curl(prefix, url, *flags):
    command = [*prefix, "curl", "-qsS", "--noproxy", "*", "-w", "%{http_code}", *flags, url]
    text = subprocess.check_output(command, text=True, timeout=TIMEOUT)
    return int(text[-3:]), text[:-3]


@pytest.fixture(scope="module")
def home():
    with open_folder(OOMCAST, PUPPET) as folder:
        yield folder


def start(home, uid, cgroup, script, **variables):
    command = cgroup.wrap([*as_user(uid), home / "puppet", *script.split()])
    job = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables)
    job.stdout.readline()
    return job


@pytest.mark.parametrize("source", ["ebpf", "procfs"])
def test_a_user_gets_that_users_jobs_and_no_word_of_anothers(own_cgroup, home, tmp_path, source):
    """Bob's job fills a limit that the two share, and the kernel kills Ada's, which is larger."""
    with (
        Agent(tmp_path, "--source", source) as agent,
        own_cgroup.child(300 * MIB) as shared,
        shared.child(280 * MIB, name="of-ada") as adas,
        shared.child(280 * MIB, name="of-bob") as bobs,
    ):

        def served(uid):
            return "".join(curl(as_user(uid), agent.url + route)[1] for route in ROUTES)

        def tool(uid, *words):
            command = [*as_user(uid), home / "oomcast", *words, "--agent", agent.url]
            return subprocess.check_output(command, text=True)

        ada = start(home, ADA, adas, "name puppet-ada alloc 190 pause", SLURM_JOB_ID="710001")
        bob = start(home, BOB, bobs, "name puppet-bob pause leak 20", SLURM_JOB_ID="710002")
        agent.fresh()
        bob.send_signal(signal.SIGUSR1)
        eventually(lambda: agent.domain_of(shared)["forecast"]["seconds_to_kill"], "a forecast")
        during = {uid: served(uid) + tool(uid, "top", "--once") for uid in (ADA, BOB, EVE)}
        ada.wait(TIMEOUT)
        bob.terminate()
        eventually(lambda: agent.kills(shared), "the report")
        eventually(lambda: "710002" in agent.get("/api/v1/jobs"), "Bob's record")
        eventually(lambda: "710001" in agent.get("/api/v1/jobs"), "Ada's record")
        after = {uid: served(uid) + tool(uid, "jobs") for uid in (ADA, BOB, EVE)}

        for uid, name, job in ((ADA, "ada", "710001"), (BOB, "bob", "710002")):
            for seen in (during, after):
                for word in (f"puppet-{name}", f"of-{name}", f'"{job}"', f'"uid":{uid}'):
                    assert [user for user in seen if word in seen[user]] == [uid], word
        (kill,) = json.loads(curl(as_user(ADA), agent.url + "/api/v1/kills")[1])
        assert kill["victim"]["pid"] == ada.pid and kill["culprit"] is None
        assert kill["domain"]["diagnosis"]["cause"] == "neighbour"
        assert agent.kills(shared)[0]["culprit"]["pid"] == bob.pid
        stored = [OOMCAST, "jobs", "--state-dir", agent.state, "--job", "710001"]
        eventually(
            lambda: (
                subprocess.run(stored, capture_output=True).stdout.decode()
                == tool(ADA, "jobs", "--job", "710001")
            ),
            "the stored record to match the served one",
        )


def test_a_users_own_kill_report_is_whole(agent, own_cgroup, home):
    with own_cgroup.child(100 * MIB) as cgroup:
        job = start(home, EVE, cgroup, "pause leak 25")
        job.send_signal(signal.SIGUSR1)
        (report,) = eventually(lambda: agent.kills(cgroup), "the report")
    assert json.loads(curl(as_user(EVE), agent.url + "/api/v1/kills")[1]) == [report]


def test_metrics_need_the_token_which_lasts_through_a_restart(own_cgroup, tmp_path):
    with Agent(tmp_path) as agent:
        status, refusal = curl(as_user(ADA), agent.url + "/metrics")
        assert status == 401 and f"{agent.state}/token" in refusal and "Bearer" in refusal
        bearer = ["-H", "Authorization: Bearer " + (agent.state / "token").read_text().strip()]
    with Agent(tmp_path) as agent:
        assert curl(as_user(ADA), agent.url + "/metrics", *bearer)[0] == 200
    with Agent(tmp_path, "--open-to-all") as agent:
        assert curl(as_user(ADA), agent.url + "/metrics")[0] == 200


def test_a_full_disk_neither_stops_the_agent_nor_opens_its_port(own_cgroup, tmp_path):
    (tmp_path / "state").mkdir()
    script = 'mount -t tmpfs -o size=4k none "$0" && echo >"$0/filler" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, tmp_path / "state"]
    with Agent(tmp_path, prefix=prefix) as agent:
        assert "No space left" in agent.log()
        assert curl(as_user(ADA), agent.url + "/metrics", "-H", "Authorization: Bearer ")[0] == 401


def test_every_address_but_loopback_needs_the_token(own_cgroup, tmp_path):
    """The agent has a network namespace of its own, with an address beside loopback."""
    script = 'busybox ip link set lo up && busybox ip addr add 192.0.2.1/32 dev lo && exec "$@"'
    with Agent(
        tmp_path, listen=":0", prefix=["unshare", "--net", "sh", "-c", script, "sh"]
    ) as agent:
        inside, port = (
            ["nsenter", f"--target={agent.process.pid}", "--net"],
            urlsplit(agent.url).port,
        )
        bearer = ["-H", "Authorization: Bearer " + (agent.state / "token").read_text().strip()]
        for route in ("/metrics", *ROUTES):
            assert curl(inside, f"http://192.0.2.1:{port}{route}")[0] == 401
            assert curl(inside, f"http://192.0.2.1:{port}{route}", *bearer)[0] == 200
        assert curl(inside, f"http://192.0.2.1:{port}/readyz")[0] == 200
        for host in ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"):
            assert curl(inside, f"http://{host}:{port}/metrics")[0] == 200, host
            assert curl([*inside, *as_user(ADA)], f"http://{host}:{port}/metrics")[0] == 401, host


def test_a_caller_that_has_closed_its_half_is_still_known(agent):
    with socket.create_connection(("127.0.0.1", urlsplit(agent.url).port)) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        assert b" 200 " in connection.recv(20)


def others_can_use(folder):
    paths = [folder, *folder.rglob("*")]
    return [path.name for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]


def test_its_files_are_private_and_an_earlier_releases_become_so(own_cgroup, tmp_path):
    formats, state = ROOT / "tests" / "data" / "formats", tmp_path / "state"
    shutil.copytree(formats / "v1" / "kills", state / "kills")
    shutil.copy(formats / "jobs-v1" / "jobs.state", state)
    (tmp_path / "samples").mkdir(0o700)
    recording = shutil.copy(formats / "v3" / "recording.oomcast", tmp_path / "samples")
    subprocess.run(["chmod", "-R", "a+rX", state, recording], check=True)
    usual = ["sh", "-c", 'umask 022 && exec "$@"', "sh"]
    for flags in ([], ["--record-limit=1M"]):
        with Agent(tmp_path, "--record", recording, *flags, prefix=usual) as agent:
            assert json.loads(curl(as_user(65534), agent.url + "/api/v1/jobs")[1]) == []
    page = tmp_path / "samples" / "page.html"
    subprocess.run([*usual, OOMCAST, "report", recording, "-o", page], check=True)
    assert others_can_use(state) == others_can_use(tmp_path / "samples") == []


def test_a_shared_folder_and_a_services_group_keep_their_access(own_cgroup, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    (state / "notes").touch()
    subprocess.run(["chmod", "-R", "a+rX", state], check=True)
    with Agent(tmp_path, prefix=["sh", "-c", 'umask 027 && exec "$@"', "sh"]):
        pass
    modes = [stat.S_IMODE((state / name).stat().st_mode) for name in (".", "notes", "jobs.state")]
    assert modes == [0o755, 0o644, 0o640]


@pytest.mark.parametrize("impostor", ["in a pod", "outside Slurm", "in its own job", "in a copy"])
def test_a_job_cannot_claim_to_be_another(agent, own_cgroup, home, impostor):
    number = str(720_000 + len(impostor))
    claim = {"SLURM_JOB_ID": number, "SLURM_JOB_USER": "root", "SLURM_JOB_ACCOUNT": "forged"}
    levels = {
        "in a pod": ["kubepods", "pod0f5e3c1a-2b4d-4e6f-8a9b-0c1d2e3f4a5b", "a" * 64],
        "outside Slurm": ["user.slice", "session", "shell"],
        "in its own job": ["slurm", "job_9", "step_0"],
        "in a copy": [f"user@{EVE}.service", "slurm", f"job_{number}"],
    }[impostor]
    with (
        own_cgroup.child() as top,
        top.child(name=levels[0]) as first,
        first.child(name=levels[1]) as second,
        second.child(48 * MIB, name=levels[2]) as theirs,
        top.child(name="slurm_node") as slurm,
        slurm.child(200 * MIB, name=f"job_{number}") as ours,
    ):
        forger = start(home, EVE, theirs, "pause alloc 100", **claim)
        real = start(home, 65534, ours, "alloc 20 pause", **claim | {"SLURM_JOB_ACCOUNT": "lab"})
        assert agent.process_of(real.pid)["hpc_job"] == number
        forger.send_signal(signal.SIGUSR1)
        (kill,) = eventually(lambda: agent.kills(theirs), "the report")
        assert kill["victim"]["hpc_job"] == ("9" if impostor == "in its own job" else None)
        assert {count for _, count in agent.metrics("oom_kills_total", hpc_job=number)} == {0}
        real.terminate()
        (job,) = eventually(
            lambda: [j for j in json.loads(agent.get("/api/v1/jobs")) if j["hpc_job"] == number],
            "the record",
        )
    assert (job["verdict"], job["user"], job["account"]) == ("healthy", "nobody", "lab")


def test_without_slurms_cgroups_a_job_is_its_users(agent, cgroup, home):
    task = {"SLURM_JOB_ID": "730001", "OMPI_COMM_WORLD_RANK": "0"}
    jobs = [start(home, uid, cgroup, "pause", **task) for uid in (ADA, ADA, EVE)]
    assert [agent.process_of(job.pid)["hpc_job"] for job in jobs] == ["730001", "730001", None]
    ranks = [
        start(home, uid, cgroup, "name puppet-mpi pause", OMPI_COMM_WORLD_RANK="0")
        for uid in (ADA, EVE)
    ]
    assert len({agent.process_of(rank.pid)["workload"] for rank in ranks}) == 2


def test_slurmstepd_outranks_the_environment(agent, cgroup, home):
    """A copy of bash stands in for the daemon, with its name and its title."""
    daemon = shutil.copy("/bin/bash", home / "slurmstepd")
    task = " ".join(["env", "SLURM_JOB_ID=740002", *as_user(EVE), str(home / "puppet"), "pause"])
    script = f"exec -a 'slurmstepd: [740001.0]' {daemon} -c '{task}; true'"
    step = subprocess.Popen(cgroup.wrap(["bash", "-c", script]), stdout=subprocess.PIPE)
    assert agent.process_of(int(step.stdout.readline()))["hpc_job"] == "740001"
