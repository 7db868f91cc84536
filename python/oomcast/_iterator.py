"""PyTorch's iterator over a DataLoader with workers, which can also replace them."""

from __future__ import annotations

import collections
import threading
import time
import types
import weakref
from typing import Any

import torch
import torch.utils.data
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from oomcast._handover import Handover, HandoverError, WorkerState
from oomcast._run import report, status

_SECONDS_BETWEEN_LOOKS = 0.05

_iterators: weakref.WeakSet[ReplacingIterator] = weakref.WeakSet()


def _settings_of(loader: Any) -> dict[str, Any]:
    """They do not refer to the loader, which may hold the iterator and must be able to free it."""
    properties = ("_index_sampler", "_auto_collation", "multiprocessing_context")
    names = [name for name in (*vars(loader), *properties) if name != "_iterator"]
    return {name: getattr(loader, name) for name in names}


class ReplacingIterator(_MultiProcessingDataLoaderIter):  # type: ignore[misc]
    """To replace the workers, it holds the sampler's indices back until every batch that they were
    given has been used. The sampler is read at the same moments as ever, each batch goes to the
    worker of the same number, and the main process draws no random number.
    """

    _workers_status: list[bool]
    _persistent_workers: bool

    def __init__(self, loader: Any) -> None:
        self._settings = _settings_of(loader)
        self._is_stream = isinstance(loader.dataset, torch.utils.data.IterableDataset)
        self._held_back: collections.deque[Any] = collections.deque()
        self._holds_back = self._is_replacing = self._must_stay = False
        self._is_replaceable = True
        self._states: list[WorkerState | None] | None = None  # while there are no workers
        self._generations = 0
        self._seeds_state = (loader.generator or torch.default_generator).get_state()
        self._next_look, self._thread = 0.0, threading.get_ident()
        self._start([None] * loader.num_workers)
        _iterators.add(self)

    def _start(self, states: list[WorkerState | None], **changes: Any) -> None:
        loader = types.SimpleNamespace(**{**self._settings, **changes})
        self._handover = Handover(loader, states)
        loader.worker_init_fn = self._handover.worker_side.initialise
        if self._is_stream:
            loader.collate_fn = self._handover.worker_side.collate
        self._started_at = time.monotonic()
        self._generations += 1
        super().__init__(loader)
        self._handover.note_started()
        report("workers", "ready", detail=" ".join(str(worker.pid) for worker in self._workers))

    def _next_index(self) -> Any:
        if self._held_back and not self._holds_back:
            return self._held_back.popleft()
        index = super()._next_index()
        if not self._holds_back:
            return index
        self._held_back.append(index)
        raise StopIteration

    def _next_data(self) -> Any:
        if (now := time.monotonic()) > self._next_look:
            self._next_look, self._thread = now + _SECONDS_BETWEEN_LOOKS, threading.get_ident()
            self._look_for_request()
        if not self._is_replacing:
            return super()._next_data()
        self._must_stay = True  # PyTorch ends the workers when they have nothing left to do
        try:
            return super()._next_data()
        except StopIteration:
            pass
        finally:
            self._must_stay = False
        return self._replace()

    def _look_for_request(self) -> None:
        outdated_at = getattr(status(), "workers_outdated_at", 0.0)
        if self._is_replacing or not self._is_outdated(outdated_at):
            return
        self._is_replacing = self._holds_back = True
        report("workers", "told")
        # Another loader's persistent workers, such as those for training during a validation.
        for other in list(_iterators):
            is_idle = not (other._task_info or other._is_replacing or other._is_stream)
            if is_idle and other._thread == self._thread and other._is_outdated(outdated_at):
                other._end_workers()

    def _is_outdated(self, outdated_at: float) -> bool:
        return self._started_at < outdated_at and self._is_replaceable and not self._shutdown

    def _replace(self) -> Any:
        """Returns the next batch, as `_next_data` does."""
        began = time.monotonic()
        self._is_replacing = self._holds_back = False
        report("workers", "begun")
        go_on = list(self._workers_status)
        problem = self._end_workers()
        try:
            if self._states is not None:
                for worker, state in enumerate(self._states if self._is_stream else []):
                    go_on[worker] &= state is not None and state.stream is not None
                if not self._held_back or not any(go_on):
                    raise StopIteration
                self._start_again(self._states)
                self._workers_status = go_on
            for _ in range(len(self._held_back)):
                self._try_put_index()
            return super()._next_data()
        finally:
            cost = time.monotonic() - began
            report("workers", "failed" if problem else "done", detail=problem, cost=cost)

    def _end_workers(self) -> str:
        """They must have nothing to do. Returns why they were kept, if they were."""
        try:
            have_ended = [not goes_on for goes_on in self._workers_status]
            self._states = self._handover.collect(self._workers, have_ended)
        except HandoverError as error:
            self._is_replaceable = False
            return str(error)
        self._shutdown_workers()
        return ""

    def _start_again(self, states: list[WorkerState | None]) -> None:
        """Starts workers with nothing to do, and keeps the place in the epoch."""
        kept = ("_index_sampler", "_sampler_iter", "_num_yielded", "_worker_queue_idx_cycle")
        place = {name: getattr(self, name) for name in kept}
        held_back, self._held_back, self._states = self._held_back, collections.deque(), None
        seeds = torch.Generator().manual_seed(self._base_seed)
        if self._is_stream:  # its order may follow from the seed, which therefore stays
            seeds.set_state(self._seeds_state)
        self._start(states, _index_sampler=[], generator=seeds)
        self.__dict__.update(place, _held_back=held_back)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        if first_iter:
            return super()._reset(loader, first_iter)  # type: ignore[no-any-return]
        self._held_back.clear()
        if self._states is not None:
            self._start_again(self._states)
        # The state of a stream is that of this epoch only once a batch has been read from it.
        self._holds_back = self._is_replacing and not self._is_stream
        super()._reset(loader)
        self._holds_back = self._is_replacing
        return None

    def _shutdown_workers(self) -> None:
        if self._must_stay:
            return
        # PyTorch takes a worker whose stream has ended to have exited, unless it is persistent.
        is_persistent = self._persistent_workers
        self._persistent_workers = is_persistent or self._generations > 1
        super()._shutdown_workers()
        self._persistent_workers = is_persistent
        if self._is_replacing:  # the epoch was given up
            self._is_replacing = self._holds_back = False
            report("workers", "done")
