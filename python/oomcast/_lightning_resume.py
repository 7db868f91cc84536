"""Makes `Trainer.fit` resume from a checkpoint, at the batch at which that was saved."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, Callable

from torch.utils.data import DataLoader, IterableDataset


def before_next_call(instance: Any, method: str, action: Callable[[], None]) -> None:
    def once(*args: Any, **kwargs: Any) -> Any:
        del vars(instance)[method]
        action()
        return getattr(instance, method)(*args, **kwargs)

    vars(instance)[method] = once


class _Skipping:
    """A sampler that leaves out the start of its first pass."""

    def __init__(self, sampler: Any, count: int) -> None:
        self._sampler, self._count = sampler, count

    def __iter__(self) -> Iterator[Any]:
        count, self._count = self._count, 0
        yield from itertools.islice(self._sampler, count, None)

    def __len__(self) -> int:
        return len(self._sampler)


def _is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, IterableDataset)


def _skip_trained_batches(trainer: Any, undo: contextlib.ExitStack) -> None:
    """Lightning would give the epoch's first batches again and never its last ones, and in the
    order of epoch 0. A loader with a state of its own is left to that."""
    loop = trainer.fit_loop
    batches, epochs = loop.epoch_loop.batch_progress, loop.epoch_progress.current
    has_ended = batches.is_last_batch or epochs.processed == epochs.started
    loaders = loop._combined_loader.flattened
    if all(isinstance(one, DataLoader) and not _is_stream(one) for one in loaders):
        warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before")
    for loader in loaders:
        if not isinstance(loader, DataLoader) or hasattr(loader, "load_state_dict"):
            continue
        for sampler in (loader.sampler, getattr(loader.batch_sampler, "sampler", None)):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epochs.started if has_ended else epochs.processed)
        name = "sampler" if loader.batch_sampler is None else "batch_sampler"
        indices = getattr(loader, name)
        if has_ended or _is_stream(loader):
            continue
        length = len(indices) if hasattr(indices, "__len__") else 0
        count = batches.current.processed % length if length else batches.current.processed
        vars(loader)[name] = _Skipping(indices, count)
        undo.callback(vars(loader).update, {name: indices})


def resume_from(trainer: Any, path: str) -> None:
    """Call in the `setup` hook, when `fit` has taken its own `ckpt_path` and not yet loaded it."""
    connector = trainer._checkpoint_connector

    def resume_start(_: Any = None, *args: Any, **options: Any) -> None:
        del vars(connector)["resume_start"]
        connector.resume_start(path, *args, **options)

    vars(connector)["resume_start"] = resume_start
    # Lightning makes the loaders' first iterators between these two calls.
    loop, undo = trainer.fit_loop, contextlib.ExitStack()
    before_next_call(
        loop, "_load_combined_loader_states", lambda: _skip_trained_batches(trainer, undo)
    )
    before_next_call(loop, "reset", undo.close)
