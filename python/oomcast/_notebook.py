"""The IPython extension: runs `oomcast watch` on the kernel, and shows what that prints."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from typing import Any

_PR_SET_PTRACER = 0x59616D61
# Leaves time to allow the watcher to read this process, before it tries to.
_AFTER_INPUT_ENDS = ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh"]
_SECONDS_TO_START = 10


def _program() -> str:
    """A kernel's PATH need not have the folder into which pip has put the program."""
    import sysconfig

    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
    found = shutil.which("oomcast", path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if found is None:
        raise FileNotFoundError("the oomcast program is not installed; pip install its wheel")
    return found


def _allow_reading(pid: int) -> None:
    """Under Yama's default, a child may not read its parent's memory unless the parent says so."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


class _KernelWatch:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._has_printed = threading.Event()
        self._note_cell()
        # In a session of its own, so that interrupting a cell does not end the watching.
        self._process = subprocess.Popen(
            [*_AFTER_INPUT_ENDS, _program(), "watch", "--pid", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        _allow_reading(self._process.pid)
        assert self._process.stdin is not None
        self._process.stdin.close()
        shell.events.register("pre_run_cell", self._note_cell)
        self._reader = threading.Thread(target=self._show_all, name="oomcast", daemon=True)
        self._reader.start()
        self._has_printed.wait(_SECONDS_TO_START)

    def stop(self) -> None:
        """Returns once the summary has been shown."""
        self._shell.events.unregister("pre_run_cell", self._note_cell)
        self._process.terminate()
        self._reader.join()

    def _note_cell(self, *_: object) -> None:
        self._cell = getattr(self._shell, "parent_header", None)

    def _show_all(self) -> None:
        assert self._process.stderr is not None
        with self._process:
            for line in self._process.stderr:
                self._show(line.decode(errors="replace"))
                if line.strip():
                    self._has_printed.set()
        self._has_printed.set()

    def _show(self, text: str) -> None:
        """What a thread prints would go under the cell that started the thread."""
        kernel = getattr(self._shell, "kernel", None)
        if kernel is None:  # IPython in a terminal
            print(text, end="", file=sys.stderr, flush=True)
        else:
            content = {"name": "stderr", "text": text}
            kernel.session.send(kernel.iopub_socket, "stream", content, parent=self._cell)


_watches: list[_KernelWatch] = []


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext oomcast` calls this."""
    _watches.append(_KernelWatch(shell))


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext oomcast` calls this. It shows the summary."""
    while _watches:
        _watches.pop().stop()
