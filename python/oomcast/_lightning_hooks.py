"""The hooks that the callbacks for `lightning` and for `pytorch_lightning` share."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from torch.utils.data import IterableDataset

from oomcast._agreement import Ranks
from oomcast._lightning_resume import before_next_call, resume_from
from oomcast._lightning_saver import LightningSaver
from oomcast._rescue import Rescuer, Then, never_fails


def _has_stream(loaders: Any) -> bool:
    """Whether any of them may end before its stated length."""
    if isinstance(loaders, (list, tuple, Mapping)):
        return any(map(_has_stream, loaders.values() if isinstance(loaders, Mapping) else loaders))
    return isinstance(getattr(loaders, "dataset", None), IterableDataset)


def _ranks_of(trainer: Any) -> Ranks:
    device, is_first = trainer.strategy.root_device, trainer.is_global_zero
    return Ranks(device, trainer.world_size, is_first, trainer.local_rank == 0)


class LightningHooks:
    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        every_n_steps: int = 10,
        then: Then = "continue",
    ) -> None:
        """`path` is the checkpoint. By default it is oomcast.ckpt in `default_root_dir`.

        With `then="stop"`, all ranks exit with status 75 after the last save before the kill, and
        the same command resumes from it when it is run again.
        """
        self._path = path
        self._rescuer = Rescuer(every_n_steps, then)
        self._step = self._logged_step = 0
        self._common_batches: list[float] = []  # that every rank has, for each validation loader

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit" or not self._rescuer.may_stop:
            return
        # As a ModelCheckpoint does, it then saves what the other callbacks have made of a step.
        trainer.callbacks = sorted(trainer.callbacks, key=lambda callback: callback is self)
        note = LightningSaver(trainer, self._path).destination() + ".resume"
        if path := self._rescuer.checkpoint_to_resume(_ranks_of(trainer), note):
            resume_from(trainer, path)

    @never_fails
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._step = self._logged_step = trainer.global_step
        self._rescuer.start(_ranks_of(trainer), trainer.global_step)

    @never_fails
    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        vars(trainer.fit_loop.epoch_loop).pop("advance", None)
        self._rescuer.finish()

    @never_fails
    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """Lightning's teardown copies the model and the optimizers from the GPU to the host. A job
        that stops for lack of memory would be killed by that."""
        strategy = trainer.strategy

        def only_finish_saves() -> None:
            del strategy.teardown
            strategy.checkpoint_io.teardown()

        if self._rescuer.stops and isinstance(exception, SystemExit):
            strategy.teardown = only_finish_saves

    @never_fails
    def _note_trainers_saves(self, trainer: Any) -> None:
        for callback in trainer.checkpoint_callbacks if self._rescuer.checkpoints else []:
            path = getattr(callback, "_last_checkpoint_saved", "")
            if path and not callback.save_weights_only:
                self._rescuer.note_trainers_save(callback._last_global_step_saved, path)

    @never_fails
    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        if self._rescuer.ranks is None or trainer.global_step == self._step:
            return  # gradients are being accumulated
        self._step = trainer.global_step
        self._note_trainers_saves(trainer)
        saver = LightningSaver(trainer, self._path)
        self._rescuer.tick(saver, self._step, ends_epoch=trainer.is_last_batch)
        if self._rescuer.stops:  # the hooks that follow this one are part of the step
            loop = trainer.fit_loop.epoch_loop
            before_next_call(loop, "advance", lambda: self._rescuer.exit(self._step))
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
