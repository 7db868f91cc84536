"""Lets a job under `oomcast run` ask how near it is to an OOM kill.

    if oomcast.should_save():
        save_checkpoint(path)
        oomcast.saved(path)

Without `oomcast run` around the job, `status()` is None and `should_save()` is False.
"""

from __future__ import annotations

import os

from oomcast._requests import SaveRequests, fits
from oomcast._run import Status, report, status

__all__ = ["Status", "saved", "should_save", "status"]

_pending = SaveRequests()


def should_save(needs_bytes: int = 0) -> bool:
    """True once when an alarm is raised, and once more when the kill is within `--save-before`.

    `needs_bytes` is the memory that your save takes. It is then also true just before that no
    longer fits, and never while it does not.

    Each process answers for itself, and other nodes may have no alarm. Ranks that save together
    must agree first, as the callbacks in `oomcast.lightning` and `oomcast.huggingface` do.
    """
    now = status()
    if not _pending.is_pending(now, needs_bytes):
        return False
    if now is not None and not fits(now, needs_bytes):
        _pending.refuse(None, needs_bytes, now.room_bytes or 0)
        return False
    _pending.answer()
    report("told", detail="should_save() was true")
    return True


def saved(path: str | os.PathLike[str], step: int | None = None) -> None:
    """Names a whole checkpoint in the summary of `oomcast run`."""
    report("saved", step, str(path))
