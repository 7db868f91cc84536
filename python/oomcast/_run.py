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
    state: Literal["told", "begun", "saved", "failed"],
    step: int | None = None,
    path: str = "",
    detail: str = "",
) -> None:
    """Tells `oomcast run` about a save, for its summary."""
    file = _shared_file()
    if file is None:
        return
    texts = (state, "" if step is None else str(step), path, detail)
    fields = (text.encode(errors="replace").replace(b"\0", b"") for text in texts)
    with contextlib.suppress(OSError), file.open("ab", buffering=0) as shared:
        shared.write(b"".join(field[:_LONGEST_FIELD] + b"\0" for field in fields))
