"""The file in memory that `oomcast run` shares with its job: a status, then the job's reports."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import time
from pathlib import Path
from typing import Literal

_STATUS_BYTES = 1024
_LONGEST_FIELD = 4096


@dataclasses.dataclass(frozen=True)
class Status:
    """The job's memory, under the limit that is nearest to running out."""

    outlook: Literal["kill", "fits", "unknown"]
    alarm: bool
    seconds_to_kill: float | None
    earliest_seconds: float | None
    latest_seconds: float | None
    limit_bytes: int
    used_bytes: int
    headroom_bytes: int
    cause: str
    save_requests: int
    """How many times oomcast has asked the job to save."""
    room_bytes: int | None = None
    """What a save may take: the least that is left under any memory limit that is enforced."""
    is_last_save: bool = False
    """The kill is so near that a job which can be restarted should stop after its next save."""
    replaces_workers: bool = False
    """New DataLoader workers are expected to prevent the kill, so no save is asked for."""
    workers_outdated_at: float = 0.0
    """Workers that were started before this `time.monotonic()` are to be replaced."""


def _parent_of(process: Path) -> Path:
    return Path("/proc", (process / "stat").read_bytes().rpartition(b")")[2].split()[1].decode())


@functools.lru_cache(maxsize=None)
def _shared_file() -> Path | None:
    """That of the nearest `oomcast run` above this process. /proc may be another namespace's, so
    every PID is taken from it."""
    with contextlib.suppress(OSError, IndexError):
        process = Path("/proc/self")
        while True:  # until /proc/0, which does not exist
            process = _parent_of(process)
            with contextlib.suppress(OSError):
                for descriptor in (process / "fd").iterdir():
                    with contextlib.suppress(OSError):
                        if os.readlink(descriptor).startswith("/memfd:oomcast-status"):
                            return descriptor
    return None


def is_under_run() -> bool:
    return _shared_file() is not None


def status() -> Status | None:
    """The latest figures, or None if oomcast is not watching this job."""
    file = _shared_file()
    if file is None:
        return None
    for _ in range(3):  # a read can overlap a write
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            with file.open("rb", buffering=0) as shared:
                fields = json.loads(shared.read(_STATUS_BYTES))
            if time.monotonic() > fields["expires_monotonic_seconds"]:
                return None
            return Status(
                **{field.name: fields[field.name] for field in dataclasses.fields(Status)}
            )
    return None


def report(
    kind: Literal["save", "workers", "restart"],
    state: Literal["unanswered", "told", "begun", "done", "failed", "ready"],
    step: int | None = None,
    path: str = "",
    detail: str = "",
    cost: float | None = None,
) -> None:
    """Tells `oomcast run` how far a rescue has got. agent/model/rescue.h explains the fields.

    Two reports are of no rescue. That of `ready` workers lists their PIDs in `detail`. That of an
    `unanswered` restart says that this process exits after a save, with a status it does not know.
    """
    file = _shared_file()
    if file is None:
        return
    values = (kind, state, time.monotonic(), cost, step, path, detail)
    texts = ("" if value is None else str(value) for value in values)
    fields = (text.encode(errors="replace").replace(b"\0", b"") for text in texts)
    with contextlib.suppress(OSError), file.open("ab", buffering=0) as shared:
        shared.write(b"".join(field[:_LONGEST_FIELD] + b"\0" for field in fields))
