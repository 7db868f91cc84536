"""What the callbacks share: when all ranks save or stop, and how that is kept from doing harm."""

from __future__ import annotations

import functools
import math
import time
from typing import Any, Callable, Literal, Protocol, SupportsFloat, TypeVar, cast

from oomcast._agreement import Ranks
from oomcast._requests import MIB, SaveRequests, fits, say, say_once
from oomcast._resume import Checkpoint, ResumeNote
from oomcast._run import report, status

_OVERHEAD = 16 * MIB  # of any save
_SECONDS_BETWEEN_CHECKS = 1  # where steps are slow, in place of `every_n_steps`
_SECONDS_BETWEEN_SIZINGS = 10
_SECONDS_BETWEEN_TRIES = 30  # after a save has failed, as on a full disk

_RESTART_STATUS = 75

Then = Literal["continue", "stop"]
_Hook = TypeVar("_Hook", bound=Callable[..., None])


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def never_fails(hook: _Hook) -> _Hook:
    """A fault in oomcast must not end a training."""

    @functools.wraps(hook)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            hook(*args, **kwargs)
        except Exception as error:
            say_once(f"the callback failed, and training goes on: {_describe(error)}")

    return cast(_Hook, guarded)


class Saver(Protocol):
    """One framework's way to save. All ranks call each method, in this order."""

    def need(self) -> int:
        """The memory that a save takes on this rank's node, in bytes. It is no collective call."""

    def prepare(self) -> str:
        """Clears what an earlier try has left, and returns where the checkpoint will be."""

    def write(self) -> None:
        """Writes it under a temporary name."""

    def commit(self) -> None:
        """Gives it its name. The first rank does so, and then the first of each other node."""

    def finish(self, is_saved: bool) -> None: ...


class Rescuer:
    """Every rank must make the same calls at the same steps."""

    def __init__(self, every_n_steps: int, then: Then) -> None:
        if not isinstance(every_n_steps, SupportsFloat) or every_n_steps < 1:
            raise ValueError(f"every_n_steps must be 1 or more, not {every_n_steps!r}")
        if then not in ("continue", "stop"):
            raise ValueError(f'then must be "continue" or "stop", not {then!r}')
        self.every_n_steps = every_n_steps
        self.may_stop = then == "stop"
        self.ranks: Ranks | None = None
        """None unless a training is on, and some node of it is watched."""
        self.metrics: dict[str, float] = {}
        """The lowest figures of any rank, from the last check."""
        self.checkpoints: list[Checkpoint] = []
        """The newest first: the last rescue, and a later one of the trainer's own."""
        self.stops = False
        """Once it is true, call `exit` before the next step."""
        self._note: ResumeNote | None = None
        self._requests = SaveRequests()
        self._need, self._sized_at = 0, -math.inf
        self._ticks, self._ticks_to_check, self._checked_at = 0, 1, 0.0
        self._is_evaluating = self._is_first = False
        self._retry_at = 0.0
        self._first_step = 0
        self._trainers_path = ""  # of its latest checkpoint, which a rescue of that step shares
        self._headroom_when_due: float | None = None  # when a stop was first put off

    def checkpoint_to_resume(self, ranks: Ranks, note_path: str) -> str | None:
        """Call before each training that may stop. Its faults are raised, since the training would
        otherwise begin afresh and overwrite its checkpoints."""
        self._note = ResumeNote(note_path)
        whole = [one for one in self._note.read() if one.is_whole()] if ranks.is_first else []
        self.checkpoints = ranks.firsts(whole)
        if not self.checkpoints:
            return None
        newest = self.checkpoints[0]
        if ranks.is_first:
            say(
                f"resuming from {newest.path}, at step {newest.step}. "
                f"To start afresh instead, remove {note_path}"
            )
        return newest.path

    def start(self, ranks: Ranks, step: int) -> None:
        self.ranks, self.stops, self._headroom_when_due = None, False, None
        self._ticks, self._ticks_to_check, self._checked_at = 0, 1, time.monotonic()
        self._first_step, self._sized_at, self._is_first = step, -math.inf, ranks.is_first
        if self._note is None:
            self.checkpoints = []
        report("restart", "done", step)
        if ranks.maximum([status() is not None])[0] > 0:
            self.ranks = ranks

    def note_trainers_save(self, step: int, path: str) -> None:
        own = Checkpoint(path, step, is_rescue=False)
        self._trainers_path = path
        if not self.checkpoints:
            return
        is_newer = step > self.checkpoints[0].step
        if not is_newer and self.checkpoints[0] != Checkpoint(path, step, is_rescue=True):
            return
        self.checkpoints = [own, *(c for c in self.checkpoints if c.is_rescue and c.path != path)]
        if is_newer:
            report("save", "done", step, path, "the trainer's own, which is newer than the rescue")
        self._write_note(self.checkpoints)

    def finish(self) -> None:
        """The training is complete, so the next start is a new one."""
        if self._note and self._is_first and self._note.read():
            self._note.remove()
        self._note = None

    def tick(
        self, saver: Saver, step: int, is_evaluating: bool = False, ends_epoch: bool = False
    ) -> None:
        """Call after each step of training, and after each batch of an evaluation."""
        self._ticks += 1
        is_due = self._ticks >= self._ticks_to_check or is_evaluating != self._is_evaluating
        self._is_evaluating = is_evaluating
        if (ranks := self.ranks) is None or not is_due:
            return
        self.ranks = None  # and stays so if the ranks cannot communicate
        wanted, is_last, too_large, need, room, tick_seconds, alarm, headroom, seconds = (
            ranks.maximum(self._observe(saver))
        )
        figures = {"alarm": alarm, "headroom_gib": -headroom, "seconds_to_kill": -seconds}
        self.metrics = {f"oomcast/{k}": v for k, v in figures.items() if math.isfinite(v)}
        stops = bool(is_last) and not self._can_wait(-headroom, is_evaluating or ends_epoch)
        newest = self.checkpoints[0] if self.checkpoints else None
        if (wanted or stops) and newest and step == newest.step:
            self._requests.answer()
            if wanted and newest.is_rescue:
                report("save", "done", step, newest.path)
        elif (wanted or stops) and too_large:
            self._requests.refuse(step, need, -room)
        elif (wanted or stops) and step != self._first_step:  # else the request stands
            self._save(saver, ranks, step)
        in_time = int(_SECONDS_BETWEEN_CHECKS / max(tick_seconds, 1e-6))
        self._ticks, self._checked_at = 0, time.monotonic()
        self._ticks_to_check = 1 if is_last else max(min(in_time, self.every_n_steps), 1)
        self.ranks = ranks
        self.stops = self.stops or (stops and bool(self.checkpoints))
        if self.stops and stops and is_evaluating:
            self.exit(step)

    def _can_wait(self, headroom: float, is_bad_moment: bool) -> bool:
        """Trainers do not resume well in an evaluation or just before one. A stop waits for the
        next step of training, unless half of the memory that was left goes meanwhile."""
        if self._headroom_when_due is None or not is_bad_moment:
            self._headroom_when_due = headroom
        return is_bad_moment and headroom > self._headroom_when_due / 2

    def exit(self, step: int) -> None:
        newest = self.checkpoints[0]
        problem = f"memory ran out again before a step after {newest.step} could be saved"
        has_advanced = newest.step > self._first_step
        report(
            "restart", "told" if has_advanced else "failed", detail="" if has_advanced else problem
        )
        if self._is_first and has_advanced:
            lost = f"; the steps up to {step} will be repeated" if step > newest.step else ""
            say(f"stopping with status 75, to be resumed from {newest.path}{lost}")
        if self.ranks:
            self.ranks.maximum([0])  # a launcher ends all ranks when the first one exits
        raise SystemExit(_RESTART_STATUS if has_advanced else f"oomcast: no progress: {problem}")

    def _write_note(self, checkpoints: list[Checkpoint]) -> None:
        if self._note and self._is_first:
            self._note.write(checkpoints)

    def _observe(self, saver: Saver) -> list[float]:
        """This rank's part of the agreement. A figure whose minimum counts is negated."""
        self._measure_need(saver)
        now = status()
        too_large = not fits(now, self._need)
        may_try = time.monotonic() > self._retry_at
        return [
            self._requests.is_pending(now, self._need) and may_try,
            self._note is not None
            and self._requests.is_last(now)
            and (may_try or bool(self.checkpoints)),
            too_large,
            self._need if too_large else 0,
            -(now.room_bytes or 0) if now and too_large else -math.inf,
            (time.monotonic() - self._checked_at) / self._ticks,
            bool(now and now.alarm),
            -now.headroom_bytes / 2**30 if now else -math.inf,
            -now.seconds_to_kill if now and now.seconds_to_kill is not None else -math.inf,
        ]

    @never_fails
    def _measure_need(self, saver: Saver) -> None:
        if time.monotonic() > self._sized_at + _SECONDS_BETWEEN_SIZINGS:
            self._sized_at = time.monotonic()
            self._need = saver.need() + _OVERHEAD

    def _save(self, saver: Saver, ranks: Ranks, step: int) -> None:
        path, problem, began = "", "", time.monotonic()
        saved: list[Checkpoint] = []

        def on_all(action: Callable[[], None], takes_part: bool = True) -> bool:
            """Waits for every rank, and returns whether the action has worked on all."""
            nonlocal problem
            try:
                if takes_part:
                    action()
            except Exception as error:
                problem = _describe(error)
            return not ranks.maximum([bool(problem)])[0]

        def prepare() -> None:
            nonlocal path
            path = saver.prepare()
            saved.append(Checkpoint(path, step, is_rescue=path != self._trainers_path))
            report("save", "begun", step, path)

        is_saved = (
            on_all(prepare)
            and on_all(saver.write)
            and on_all(saver.commit, ranks.is_first)
            and on_all(saver.commit, ranks.is_first_on_node and not ranks.is_first)
            and on_all(lambda: self._write_note(saved))
        )
        self._retry_at = 0 if is_saved else time.monotonic() + _SECONDS_BETWEEN_TRIES
        if is_saved:
            self._requests.answer(status())  # another rank may have seen the request first
            self.checkpoints = saved
            report("save", "done", step, path, cost=time.monotonic() - began)
        else:
            report("save", "failed", step, path, problem and f"of {problem}")
            if problem:
                say_once(f"the rescue save failed, and training goes on: {problem}")
        never_fails(saver.finish)(is_saved)
