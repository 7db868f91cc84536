"""Lets a job under `oomcast run` ask how near it is to an OOM kill.

    if oomcast.should_save():
        save_checkpoint(path)
        oomcast.saved(path)

Without `oomcast run` around the job, `status()` is None and `should_save()` is False.

In a notebook, `%load_ext oomcast` watches the kernel and shows warnings under the running cell.
"""

from __future__ import annotations

import atexit
import multiprocessing
import os
import sys
import time

from oomcast._notebook import load_ipython_extension, unload_ipython_extension
from oomcast._requests import SaveRequests, fits
from oomcast._run import Status, report, status

__all__ = [
    "Status",
    "load_ipython_extension",
    "saved",
    "should_save",
    "status",
    "unload_ipython_extension",
]

_pending = SaveRequests()
_has_asked = False
_told_at: float | None = None  # when the last call of should_save() was true


@atexit.register
def _report_exit_after_save() -> None:
    """A launcher hides the exit status of a rank, and Python does not give it to this hook."""
    has_launcher = "LOCAL_RANK" in os.environ or multiprocessing.parent_process() is not None
    if _told_at is not None and has_launcher and not hasattr(sys, "last_value"):
        report("restart", "unanswered")


def should_save(needs_bytes: int = 0) -> bool:
    """True once when an alarm is raised, and once more when the kill is within `--save-before`.
    If you call `saved()`, it is also true at the last moment at which a save still ends in time.

    `needs_bytes` is the memory that your save takes. It is then also true just before that no
    longer fits, and never while it does not.

    Each process answers for itself, and other nodes may have no alarm. Ranks that save together
    must agree first, as the callbacks in `oomcast.lightning` and `oomcast.huggingface` do.
    """
    global _has_asked, _told_at
    if not _has_asked:
        report("restart", "done")
    _has_asked, _told_at = True, None
    now = status()
    if not _pending.is_pending(now, needs_bytes):
        return False
    if now is not None and not fits(now, needs_bytes):
        _pending.refuse(None, needs_bytes, now.room_bytes or 0)
        return False
    _pending.answer()
    _told_at = time.monotonic()
    report("save", "told", detail="should_save() was true")
    return True


def saved(path: str | os.PathLike[str], step: int | None = None) -> None:
    """Names a whole checkpoint in the summary of `oomcast run`.

    Count `step` over the whole training, since `--restart` goes on only while it rises.
    """
    cost = None if _told_at is None else time.monotonic() - _told_at
    report("save", "done", step, str(path), cost=cost)
