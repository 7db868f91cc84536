"""`from oomcast.data import DataLoader` in place of PyTorch's keeps leaking workers from a kill."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import sys
import traceback
from typing import Any, TypeVar

import torch.utils.data

from oomcast._handover import why_not_resumable
from oomcast._iterator import ReplacingIterator
from oomcast._requests import say_once
from oomcast._run import is_under_run

__all__ = ["DataLoader"]

_Item_co = TypeVar("_Item_co", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Item_co]):  # type: ignore[misc]
    """Takes the arguments of PyTorch's loader, and gives the same batches.

    Under `oomcast run`, when its workers are about to run the job out of memory, it lets them
    finish and starts new ones, in the middle of an epoch.
    """

    def _get_iterator(self) -> Any:
        if self.num_workers == 0 or not is_under_run():
            return super()._get_iterator()
        if reason := why_not_resumable(self.dataset):
            if os.environ.get("LOCAL_RANK", "0") == "0":
                say_once(f"this DataLoader's workers will not be replaced, because {reason}")
            return super()._get_iterator()
        self.check_worker_number_rationality()
        return ReplacingIterator(self)

    def _read_context(self) -> Any:
        _follow_accelerate()
        return super().multiprocessing_context

    # Accelerate reads this just before it rebuilds a loader, however late it was imported.
    multiprocessing_context = torch.utils.data.DataLoader.multiprocessing_context.getter(
        _read_context
    )


def adopt(loader: Any) -> Any:
    """Makes a plain loader of PyTorch's one that replaces its workers."""
    if type(loader) is torch.utils.data.DataLoader:
        loader.__class__ = DataLoader
    return loader


def _follow_accelerate() -> None:
    adapter = getattr(sys.modules.get("accelerate.data_loader"), "DataLoaderAdapter", None)
    if adapter is not None:
        _adopt_copies_in(adapter)


@functools.lru_cache(maxsize=None)
def _adopt_copies_in(adapter: Any) -> None:
    """Accelerate builds a plain loader from the settings of the one that it is given, and does not
    pass that one on. Its functions that do so all call it `dataloader`."""
    build = adapter.__init__

    @functools.wraps(build)
    def build_and_adopt(self: Any, *args: Any, **kwargs: Any) -> None:
        build(self, *args, **kwargs)
        callers = itertools.islice(traceback.walk_stack(inspect.currentframe()), 4)
        if any(isinstance(frame.f_locals.get("dataloader"), DataLoader) for frame, _ in callers):
            adopt(self.base_dataloader)

    adapter.__init__ = build_and_adopt
