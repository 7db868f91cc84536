"""`%load_ext oomcast` in a real ipykernel."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from harness import BUILD, MIB, ROOT, TIMEOUT, eventually, unwrapped

pytestmark = pytest.mark.host_only
LEAK = "import time\nframes = []\nwhile True:\n    frames.append(b'1' * 2**20); time.sleep(0.05)"


class Notebook:
    def __init__(self, manager):
        self.manager, self.client, self.outputs = manager, manager.blocking_client(), {}
        self.idle = set()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT)

    def read_until(self, done):
        while not done():
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            cell, content = message["parent_header"].get("msg_id"), message["content"]
            self.outputs[cell] = self.outputs.get(cell, "") + content.get("text", "")
            if content.get("execution_state") == "idle":
                self.idle.add(cell)

    def under(self, cell):
        return unwrapped(self.outputs.get(cell, ""))

    def run(self, code, until=None):
        """What is shown under the cell when it has ended, or once that holds `until`."""
        cell = self.client.execute(code)
        self.read_until(lambda: until in self.under(cell) if until else cell in self.idle)
        return cell


@contextlib.contextmanager
def notebook_in(cgroup, folder):
    python = os.environ.get("OOMCAST_KERNEL_PYTHON", sys.executable)
    argv = cgroup.wrap([python, "-B", "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    (folder / "limited").mkdir()
    (folder / "limited" / "kernel.json").write_text(
        json.dumps({"argv": argv, "language": "python"})
    )
    manager = KernelManager(
        kernel_name="limited",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(folder)]),
        connection_file=str(folder / "connection.json"),
    )
    found = {"PYTHONPATH": str(ROOT / "python"), "PATH": f"{BUILD}:{os.environ['PATH']}"}
    own = {"JPY_SESSION_NAME": "work/plots.ipynb", "IPYTHONDIR": str(folder)}
    manager.start_kernel(env=os.environ | found | own, cwd=folder)
    notebook = Notebook(manager)
    try:
        yield notebook
    finally:
        notebook.client.stop_channels()
        manager.shutdown_kernel(now=True)


def watchers_in(cgroup):
    def name_of(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/comm").read_text()

    return [pid for pid in cgroup.pids() if name_of(pid) == "oomcast\n"]


def test_the_warning_comes_under_the_running_cell_and_outlasts_an_interrupt(own_cgroup, tmp_path):
    with own_cgroup.child(560 * MIB) as cgroup, notebook_in(cgroup, tmp_path) as notebook:
        loading = notebook.run("%load_ext oomcast", until="Next:")
        assert "watching plots.ipynb" in notebook.under(loading)
        leaking = notebook.run(LEAK, until="Bound frames")
        notebook.manager.interrupt_kernel()
        notebook.read_until(lambda: leaking in notebook.idle)
        assert "the memory limit (560 MiB) runs out in" in notebook.under(leaking)
        assert "runs out" not in notebook.under(loading)
        summary = notebook.under(notebook.run("%unload_ext oomcast", until="Next time"))
        assert "the job still runs" in summary and "frames (list)" in summary
        eventually(lambda: not watchers_in(cgroup), "the watcher to end")
        assert cgroup.oom_kills() == 0


def test_the_watcher_ends_with_the_kernel(own_cgroup, tmp_path):
    with own_cgroup.child(560 * MIB) as cgroup, notebook_in(cgroup, tmp_path) as notebook:
        notebook.run("%load_ext oomcast")
        notebook.run("%reload_ext oomcast")
        assert len(watchers_in(cgroup)) == 1
        notebook.client.execute("import os; os._exit(1)")
        eventually(lambda: not cgroup.pids(), "the watcher to end")
