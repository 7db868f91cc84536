"""What the tests of blame share."""

import json
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import MIB, OOMCAST, PAGE, TIMEOUT, eventually

LEAKS = Path(__file__).with_name("leaks.py")
DEBIAN = Path("/usr/bin/python3")


def line_with(text, file=LEAKS):
    lines = file.read_text().splitlines()
    (number,) = [i for i, line in enumerate(lines, 1) if line.endswith(text)]
    return file.name, number


def tagged(tag):
    return line_with(f"# tag: {tag}")


def place(entry):
    return Path(entry.get("file", "")).name, entry.get("line")


def undisturbed(capture):
    """Compaction moves pages, and a capture loses those: see docs/holders.md. The kernel starts it
    at any time, so a capture during which it moved 4 MiB or more is made again."""

    def moved():
        return PAGE * int(Path("/proc/vmstat").read_text().split("pgmigrate_success")[1].split()[0])

    for _ in range(4):
        before = moved()
        result = capture()
        if moved() - before < 4 * MIB:
            break
    return result


def run_stacks(folder, *command, flags=(), **more):
    """One with flags may append to a recording, so it is never made again."""
    if flags:
        return run_stacks_once(folder, *command, flags=flags, **more)
    return undisturbed(lambda: run_stacks_once(folder, *command, **more))


def run_stacks_once(folder, *command, flags=(), prefix=(), until=lambda: True):
    """The summary, and what was printed. The command's input ends once `until` is true."""
    summary = folder / "summary.json"
    whole = [*prefix, OOMCAST, "run", "--stacks", "--summary", summary, *flags, "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    run = subprocess.Popen(list(map(str, whole)), text=True, **pipes)
    try:
        eventually(lambda: until() or run.poll() is not None, until.__name__)
        text = run.communicate(timeout=TIMEOUT)[1]
    finally:
        run.terminate()
    return json.loads(summary.read_text()), text


@contextmanager
def running(cgroup, *command):
    """A job that has said that it is ready."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(cgroup.wrap(command), bufsize=0, **pipes) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def blame_all_steps(cgroup, *command):
    """What `blame --json` finds from before the first step of a job in leaks.py until after its
    last, however late either process is given the CPU."""

    def capture():
        with running(cgroup, *command, "paced") as job:
            blame = [OOMCAST, "blame", str(job.pid), "--duration=1h", "--json"]
            with subprocess.Popen(blame, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
                try:
                    assert b"Sampling 1 process" in run.stderr.readline()
                    job.stdin.write(b"\n")
                    assert job.stdout.readline() == b"done\n"
                finally:
                    run.send_signal(signal.SIGINT)
                return json.loads(run.communicate(timeout=TIMEOUT)[0])

    return undisturbed(capture)
