"""When one process should save, given the memory that its save takes."""

from __future__ import annotations

import contextlib
import functools
import sys

from oomcast._run import Status, report

MIB = 2**20
# A save that takes more than this is asked for while it still fits, with or without an alarm.
_LARGE_SAVE = 64 * MIB
# That is when the room to spare is under this share of its need, or this many seconds of growth.
_SPARE_SHARE = 0.25
_SPARE_SECONDS = 5


def say(text: str) -> None:
    """The line is one write, so that another rank's output cannot land inside it."""
    with contextlib.suppress(OSError, ValueError):
        print(f"\noomcast: {text}\n", end="", file=sys.stderr, flush=True)


@functools.lru_cache(maxsize=64)
def say_once(text: str) -> None:
    say(text)


def fits(now: Status | None, need: float) -> bool:
    return now is None or now.room_bytes is None or need <= now.room_bytes


def _last_chance(now: Status, need: float) -> int:
    """1 if the save will soon stop fitting at the forecast rate, 2 if it nearly has, and else 0."""
    if need < _LARGE_SAVE or not now.seconds_to_kill or now.room_bytes is None:
        return 0
    spare = now.room_bytes - need
    if now.replaces_workers or spare < 0:
        return 0
    growth = now.headroom_bytes / now.seconds_to_kill
    return 2 if spare < _SPARE_SHARE * need else int(spare < _SPARE_SECONDS * growth)


class SaveRequests:
    """A request stands until `answer` is called."""

    def __init__(self) -> None:
        self._seen: int | None = None
        self._answered = 0
        self._chance = self._chance_taken = 0  # as `_last_chance` counts them
        self._room = self._room_when_taken = 0
        self._refused: int | None = None
        self._has_had_room = False

    def is_last(self, now: Status | None) -> bool:
        """Whether no later save can be counted on. Call `is_pending` first."""
        return now is not None and (now.is_last_save or (self._chance > 0 and self._has_had_room))

    def is_pending(self, now: Status | None, need: float) -> bool:
        if now is not None:
            if self._seen is None and not (now.alarm or now.is_last_save):
                self._answered = now.save_requests  # those were for an earlier process
            self._seen = now.save_requests
            self._chance, self._room = _last_chance(now, need), now.room_bytes or 0
            self._has_had_room |= fits(now, (1 + 2 * _SPARE_SHARE) * need)
            if self._room > self._room_when_taken + need:  # memory has been freed
                self._chance_taken = 0
        if self._chance > self._chance_taken:
            return True
        return self._seen is not None and self._seen > self._answered

    def answer(self, now: Status | None = None) -> None:
        """With the status after a save, it also answers the requests that have come meanwhile."""
        self._answered = now.save_requests if now else self._seen or 0
        if self._chance > self._chance_taken:
            self._chance_taken, self._room_when_taken = self._chance, self._room

    def refuse(self, step: int | None, need: float, room: float) -> None:
        """Reports once for each request that the save does not fit. The request still stands."""
        if self._refused == (self._seen or 0):
            return
        self._refused = self._seen or 0
        detail = f"it needed about {need / MIB:,.0f} MiB, and {room / MIB:,.0f} MiB were left"
        report("save", "failed", step, detail=detail)
