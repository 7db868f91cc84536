"""Runs jobs with the Python that has Lightning and Transformers, each under a limit.

PYTEST_DONT_REWRITE: tests import it before pytest loads it as a plugin, for its fixtures.
"""

import re
import subprocess

import pytest

from conftest import unavailable
from harness import MIB, ROOT, TOOLS

PYTHON = TOOLS / "trainers" / "bin" / "python"
TWO_RANKS = [PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2"]
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/bin",
    "PYTHONPATH": str(ROOT / "python"),
    "PYTHONPYCACHEPREFIX": str(TOOLS / "bytecode"),
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}
ON_LOOPBACK = ["unshare", "--net", "sh", "-c", 'busybox ip link set lo up && exec "$@"', "sh"]


@pytest.fixture(scope="module")
def cached_libraries():
    """Code that is first read inside a job's limit can be evicted there, so that the job thrashes
    for minutes in place of being killed."""
    if not PYTHON.exists():
        unavailable(f"{PYTHON} is missing; scripts/install-deps.sh test installs it")
    script = (
        "import lightning; from transformers import Trainer; print(open('/proc/self/maps').read())"
    )
    maps = subprocess.check_output([PYTHON, "-c", script], env=ENVIRONMENT, text=True)
    libraries = set(re.findall(r" (/\S+\.so\S*)\n", maps))
    subprocess.run(["cat", *libraries], stdout=subprocess.DEVNULL, check=True)


@pytest.fixture
def output_of(own_cgroup, cached_libraries, tmp_path):
    def run(*command, room_mib=0, limit_mib=2000, **variables):
        with own_cgroup.child(limit_mib * MIB) as cgroup:
            output = subprocess.run(
                cgroup.wrap([*ON_LOOPBACK, *command]),
                cwd=tmp_path,
                env=ENVIRONMENT | {"HOME": str(tmp_path), "ROOM_MIB": str(room_mib)} | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=300,
            ).stdout
        print(output)
        return output

    return run
