"""The hooks that the callbacks for `lightning` and for `pytorch_lightning` share."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from torch.utils.data import IterableDataset

from oomcast._agreement import Ranks
from oomcast._lightning_saver import LightningSaver
from oomcast._rescue import Rescuer, never_fails


def _has_stream(loaders: Any) -> bool:
    """Whether any of them may end before its stated length."""
    if isinstance(loaders, (list, tuple, Mapping)):
        return any(map(_has_stream, loaders.values() if isinstance(loaders, Mapping) else loaders))
    return isinstance(getattr(loaders, "dataset", None), IterableDataset)


class LightningHooks:
    def __init__(self, path: str | os.PathLike[str] | None = None, every_n_steps: int = 10) -> None:
        """`path` is the checkpoint. By default it is oomcast.ckpt in `default_root_dir`."""
        self._path = path
        self._rescuer = Rescuer(every_n_steps)
        self._step = self._logged_step = 0
        self._common_batches: list[float] = []  # that every rank has, for each validation loader

    @never_fails
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._step = self._logged_step = trainer.global_step
        device, is_first = trainer.strategy.root_device, trainer.is_global_zero
        ranks = Ranks(device, trainer.world_size, is_first, trainer.local_rank == 0)
        self._rescuer.start(ranks, trainer.global_step)

    @never_fails
    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        if self._rescuer.ranks is None or trainer.global_step == self._step:
            return  # gradients are being accumulated
        self._step = trainer.global_step
        self._rescuer.tick(LightningSaver(trainer, self._path), self._step)
        if self._step >= self._logged_step + self._rescuer.every_n_steps:
            self._logged_step = self._step
            for logger in trainer.loggers:
                logger.log_metrics(self._rescuer.metrics, step=self._step)

    @never_fails
    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        """Ranks may have unequal numbers of batches, and can agree only at those that all have."""
        ranks, self._common_batches = self._rescuer.ranks, []
        if ranks is None or trainer.state.fn != "fit":
            return
        counts = list(trainer.num_val_batches)
        if ranks.count > 1:
            has_stream = _has_stream(trainer.val_dataloaders)
            counts = [0 if has_stream or math.isinf(count) else count for count in counts]
        self._common_batches = [-count for count in ranks.maximum([-count for count in counts])]

    @never_fails
    def on_validation_batch_end(
        self,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._common_batches and batch_idx < self._common_batches[dataloader_idx]:
            self._rescuer.tick(LightningSaver(trainer, self._path), self._step, is_evaluating=True)
