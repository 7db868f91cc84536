"""How much a capture of stacks slows an unpaced DataLoader. Usage, as root: blame.py [PAIRS]"""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "scripts")]

from slowdown import Load, compare, row  # noqa: E402

from cgroups import Cgroup  # noqa: E402
from harness import OOMCAST, TORCH_PYTHONS  # noqa: E402


def main():
    with Cgroup.own().child() as cgroup:
        load = Load(cgroup, TORCH_PYTHONS["debian"], Path(__file__).with_name("loader_job.py"))

        @contextlib.contextmanager
        def capturing():
            command = [OOMCAST, "blame", str(load.process.pid), "--duration=1h"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(command, **pipes) as blame:
                assert "Sampling 3 processes" in blame.stderr.readline()
                yield
                blame.send_signal(signal.SIGINT)
                assert blame.wait() == 0

        pairs = int(sys.argv[1]) if sys.argv[1:] else 50
        *cells, met = row("DataLoader, capturing", 0.03, compare(load, pairs, 1, capturing))
    print(" | ".join(cells))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
