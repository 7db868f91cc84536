"""What the callbacks share: when all ranks save, and how a save is kept from doing harm."""

from __future__ import annotations

import functools
import math
import time
from typing import Any, Callable, Protocol, TypeVar, cast

from oomcast._agreement import Ranks
from oomcast._requests import MIB, SaveRequests, fits, say
from oomcast._run import report, status

_OVERHEAD = 16 * MIB  # of any save
_SECONDS_BETWEEN_CHECKS = 1  # where steps are slow, in place of `every_n_steps`
_SECONDS_BETWEEN_SIZINGS = 10
_SECONDS_BETWEEN_TRIES = 30  # after a save has failed, as on a full disk

_Hook = TypeVar("_Hook", bound=Callable[..., None])


@functools.lru_cache(maxsize=64)
def _say_once(text: str) -> None:
    say(text)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def never_fails(hook: _Hook) -> _Hook:
    """A fault in oomcast must not end a training."""

    @functools.wraps(hook)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            hook(*args, **kwargs)
        except Exception as error:
            _say_once(f"the callback failed, and training goes on: {_describe(error)}")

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
    """Every rank must call `start` and `tick` at the same steps."""

    def __init__(self, every_n_steps: int) -> None:
        if every_n_steps < 1:
            raise ValueError(f"every_n_steps must be 1 or more, not {every_n_steps}")
        self.every_n_steps = every_n_steps
        self.ranks: Ranks | None = None
        """None unless a training is on, and some node of it is watched."""
        self.metrics: dict[str, float] = {}
        """The lowest figures of any rank, from the last check."""
        self._requests = SaveRequests()
        self._need, self._sized_at = 0, -math.inf
        self._ticks, self._ticks_to_check, self._checked_at = 0, 1, 0.0
        self._is_evaluating = False
        self._retry_at = 0.0
        self._saved_step, self._saved_path = 0, ""

    def start(self, ranks: Ranks, step: int) -> None:
        self.ranks = None
        self._ticks, self._ticks_to_check, self._checked_at = 0, 1, time.monotonic()
        self._saved_step, self._saved_path, self._sized_at = step, "", -math.inf
        if ranks.maximum([status() is not None])[0] > 0:
            self.ranks = ranks

    def tick(self, saver: Saver, step: int, is_evaluating: bool = False) -> None:
        """Call after each step of training, and after each batch of an evaluation."""
        self._ticks += 1
        is_due = self._ticks >= self._ticks_to_check or is_evaluating != self._is_evaluating
        self._is_evaluating = is_evaluating
        if (ranks := self.ranks) is None or not is_due:
            return
        self.ranks = None  # and stays so if the ranks cannot communicate
        wanted, too_large, need, room, tick_seconds, alarm, headroom, seconds = ranks.maximum(
            self._observe(saver)
        )
        figures = {"alarm": alarm, "headroom_gib": -headroom, "seconds_to_kill": -seconds}
        self.metrics = {f"oomcast/{k}": v for k, v in figures.items() if math.isfinite(v)}
        if wanted and step == self._saved_step:
            if self._saved_path:  # else nothing has been trained yet, and the request stands
                self._requests.answer()
                report("saved", step, self._saved_path)
        elif wanted and too_large:
            self._requests.refuse(step, need, -room, aloud=ranks.is_first)
        elif wanted:
            self._save(saver, ranks, step)
        in_time = int(_SECONDS_BETWEEN_CHECKS / max(tick_seconds, 1e-6))
        self._ticks, self._checked_at = 0, time.monotonic()
        self._ticks_to_check = max(min(in_time, self.every_n_steps), 1)
        self.ranks = ranks

    def _observe(self, saver: Saver) -> list[float]:
        """This rank's part of the agreement. A figure whose minimum counts is negated."""
        self._measure_need(saver)
        now = status()
        too_large = not fits(now, self._need)
        return [
            self._requests.is_pending(now, self._need) and time.monotonic() > self._retry_at,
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
        path, problem = "", ""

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
            report("begun", step, path)

        is_saved = (
            on_all(prepare)
            and on_all(saver.write)
            and on_all(saver.commit, ranks.is_first)
            and on_all(saver.commit, ranks.is_first_on_node and not ranks.is_first)
        )
        self._retry_at = 0 if is_saved else time.monotonic() + _SECONDS_BETWEEN_TRIES
        if is_saved:
            self._requests.is_pending(status(), self._need)  # another rank may have seen it first
            self._requests.answer()
            self._saved_step, self._saved_path = step, path
            report("saved", step, path)
            if ranks.is_first:
                say(f"memory is running out, so {path} was saved at step {step}")
        else:
            report("failed", step, path, problem and f"of {problem}")
            if problem:
                _say_once(f"the rescue save failed, and training goes on: {problem}")
        never_fails(saver.finish)(is_saved)
