"""What the tests of the census share."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, status_field

KEEPERS = Path(__file__).with_name("keepers.py")
TAKE_CENSUS = BUILD / "tests" / "take_census"


@contextmanager
def talking(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def censuses(job, count, pid=None, field="holders", allowed=1 << 40):
    """The holders after each of the job's next pauses, which count as a second apart."""
    with talking(TAKE_CENSUS, str(pid or job.pid)) as taker:
        for _ in range(count):
            assert job.stdout.readline() == "waiting\n"
            print(int(status_field(pid or job.pid, "RssAnon")) << 10, allowed, file=taker.stdin)
            yield json.loads(taker.stdout.readline())[field]
            print(file=job.stdin)
