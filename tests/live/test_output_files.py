"""No output replaces a file of another kind, and none is left half-written."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness import AS_NOBODY, OOMCAST, ROOT, TIMEOUT, eventually, oomcast, open_folder, replay

pytestmark = pytest.mark.host_only
RECORDING = ROOT / "tests" / "data" / "formats" / "v3" / "recording.oomcast"
GROWS = "import time\nk = [(b'1' * 2**20, time.sleep(0.01)) for _ in range(40)]; time.sleep(1.2)"


def summary(path):
    return oomcast("run", "--quiet", "--source=procfs", "--summary", path, "--", "true")


def folded(path):
    return oomcast("run", "--quiet", "--folded", path, "--", "/usr/bin/python3", "-c", GROWS)


def blamed(path):
    return oomcast("blame", str(os.getpid()), "--duration=100ms", "--folded", path)


def page(path):
    return oomcast("report", RECORDING, "--output", path)


@pytest.fixture(scope="module")
def samples(own_cgroup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for write in (summary, folded, page):
        write(folder / write.__name__)
    shutil.copy(RECORDING, folder / "recording")
    shutil.copy(next((RECORDING.parents[1] / "v1" / "kills").iterdir()), folder / "kill report")
    (folder / "status").write_text(
        oomcast("replay", "--json", RECORDING).stdout.splitlines()[0] + "\n"
    )
    (folder / "script").write_text("print('train')\n")
    (folder / "results").write_text('{"schema":1,"run":{"exit_status":0}}\n')
    (folder / "own page").write_text("<!doctype html>\n<title>Loss</title>\n<style></style>")
    (folder / "own stacks").write_text("main;train 12\n")
    assert all(file.stat().st_size for file in folder.iterdir())
    return folder


@pytest.mark.parametrize(
    ("write", "own"), [(summary, "summary"), (folded, "folded"), (blamed, "folded"), (page, "page")]
)
def test_it_replaces_its_own_kind_only_and_keeps_the_mode(samples, tmp_path, write, own):
    for sample in samples.iterdir():
        file, link = Path(shutil.copy(sample, tmp_path)), tmp_path / f"{sample.name}.link"
        if write is folded and sample.name not in (own, "script"):
            continue  # each takes two seconds, and `blamed` tries the others
        os.chown(file, 65534, 65534)
        file.chmod(0o660)
        os.utime(file, (0, 0))
        link.symlink_to(file)
        errors = write(link).stderr
        assert ("is left as it is" in errors) == (sample.name != own), sample.name
        assert (file.stat().st_mtime > 0) == (sample.name == own), sample.name
        assert sample.name == own or file.read_bytes() == sample.read_bytes()
        assert (stat.S_IMODE(file.stat().st_mode), file.stat().st_uid) == (0o660, 65534)
        assert link.is_symlink()
    assert not list(tmp_path.glob("*partial"))


def test_a_file_that_the_job_writes_under_the_same_name_is_the_jobs(tmp_path):
    file = tmp_path / "results.json"
    result = oomcast("run", "--summary", file, "--", "sh", "-c", 'echo 0.93 >"$0"', file)
    assert file.read_text() == "0.93\n" and "is left as it is" in result.stderr


@pytest.mark.parametrize("name", ["/dev/stdout", "/proc/self/fd/1", "log"])
def test_a_file_behind_a_descriptor_is_appended_to(tmp_path, name):
    (tmp_path / "log").write_text("before\n")
    with open(tmp_path / "log", "a") as log:
        command = [OOMCAST, "run", "--summary", name, "--", "echo", "job"]
        subprocess.run(command, stdout=log, cwd=tmp_path, timeout=TIMEOUT)
    before, job, text = (tmp_path / "log").read_text().splitlines()
    assert (before, job, json.loads(text)["run"]["exit_status"]) == ("before", "job", 0)


@pytest.mark.parametrize("full", ["before the run", "during the run"])
def test_a_full_disk_leaves_the_last_whole_summary(own_cgroup, tmp_path, full):
    fill = "cat /dev/zero >filler 2>/dev/null; true"
    script = f"""
        mount -t tmpfs -o size=256k none "$1" && cd "$1"
        "$0" run --quiet --summary s.json -- true
        {fill if full == "before the run" else ""}
        "$0" run --quiet --summary s.json -- sh -c 'for i in $(seq 30); do sleep 0; done; {fill}'
        cat s.json; ls >&2"""
    command = ["unshare", "--mount", "sh", "-c", script, OOMCAST, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert "No space left" in result.stderr and result.stderr.endswith("\nfiller\ns.json\n")
    status = json.loads(result.stdout)["run"]["exit_status"]
    assert status == (0 if full == "before the run" else None)


def test_a_summary_in_a_folder_that_cannot_be_written(own_cgroup):
    with open_folder(OOMCAST) as home:
        file = home / "summary.json"
        file.touch()
        os.chown(file, 65534, 65534)
        home.chmod(0o755)
        subprocess.run([*AS_NOBODY, home / "oomcast", "run", "--summary", file, "--", "false"])
        assert json.loads(file.read_text())["run"]["exit_status"] == 1


@pytest.mark.parametrize("flags", [[], ["--record-limit=1M"]], ids=["unlimited", "limited"])
@pytest.mark.parametrize("change", ["emptied", "cut", "overwritten"])
def test_a_recording_that_is_changed_under_a_run(tmp_path, change, flags):
    file = tmp_path / "job.oomcast"
    command = [OOMCAST, "run", "--interval=50ms", "--source=procfs", "--record", file, *flags]
    with subprocess.Popen(
        [*command, "--", "cat"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        eventually(lambda: file.exists() and len(replay(file, "--json")) > 5, "some samples")
        size = file.stat().st_size
        eventually(lambda: file.stat().st_size > size, "a moment between two samples")
        if change == "overwritten":
            file.write_text("notes\n")
        else:
            os.truncate(file, 0 if change == "emptied" else size - 5)
        errors = job.communicate(timeout=TIMEOUT)[1].decode()
    if change == "overwritten":
        assert file.read_text() == "notes\n" and "left alone" in errors
    else:
        samples = replay(file, "--json")
        assert "starts afresh" in errors and (len(samples) > 5) == (change == "cut")
        assert [process["comm"] for process in samples[-1]["ended_processes"]] == ["cat"]
