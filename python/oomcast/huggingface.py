"""For the Hugging Face Trainer: `oomcast.huggingface.add_to(trainer)`."""

from __future__ import annotations

import functools
import inspect
import os
import traceback
from typing import Any

from transformers import Trainer, TrainerCallback

from oomcast._agreement import Ranks
from oomcast._huggingface_saver import TrainerSaver
from oomcast._rescue import Rescuer, Then, never_fails
from oomcast.data import adopt


def _calling_trainer() -> Any:
    """The Trainer does not pass itself to its callbacks."""
    callers = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    selves = (frame.f_locals.get("self") for frame in callers)
    return next(caller for caller in selves if isinstance(caller, Trainer))


def _ranks_of(trainer: Any) -> Ranks:
    is_first, is_first_on_node = trainer.is_world_process_zero(), trainer.is_local_process_zero()
    return Ranks(trainer.args.device, trainer.args.world_size, is_first, is_first_on_node)


class OomcastCallback(TrainerCallback):  # type: ignore[misc]
    """Logs the headroom and the time left, and saves a checkpoint on all ranks at an alarm."""

    def __init__(
        self,
        every_n_steps: int = 10,
        then: Then = "continue",
        replace_workers: bool | None = None,
    ) -> None:
        """With `then="stop"`, all ranks exit with status 75 after the last save before the kill,
        and the same command resumes from it when it is run again.

        With `replace_workers`, the Trainer's loaders act as `oomcast.data.DataLoader` does. That is
        the default with `then="stop"`.
        """
        if replace_workers not in (None, True, False):
            raise ValueError(f"replace_workers must be True or False, not {replace_workers!r}")
        self._rescuer = Rescuer(every_n_steps, then)
        self._replaces = self._rescuer.may_stop if replace_workers is None else replace_workers
        self._trainer: Any = None  # while a watched training is on
        self._is_attached = self._is_saving = False

    def attach(self, trainer: Any) -> None:
        """The Trainer has made its loader and read its checkpoint before any hook of a training."""
        self._is_attached = True
        train, prepare = trainer.train, trainer.accelerator.prepare_data_loader

        @functools.wraps(train)
        def resume_and_train(resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
            note = os.path.join(os.path.realpath(trainer.args.output_dir), "oomcast.resume")
            path = self._rescuer.checkpoint_to_resume(_ranks_of(trainer), note)
            return train(path or resume_from_checkpoint, *args, **kwargs)

        @functools.wraps(prepare)
        def adopt_and_prepare(data_loader: Any, *args: Any, **kwargs: Any) -> Any:
            return prepare(adopt(data_loader), *args, **kwargs)

        if self._rescuer.may_stop:
            trainer.train = resume_and_train
        if self._replaces:
            trainer.accelerator.prepare_data_loader = adopt_and_prepare

    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.attach(_calling_trainer())

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if (self._rescuer.may_stop or self._replaces) and not self._is_attached:
            raise ValueError(
                "add_callback() is too late for then= and replace_workers=; use "
                "oomcast.huggingface.add_to(trainer, ...), or pass the callback to Trainer()"
            )
        self._start(state.global_step)

    @never_fails
    def _start(self, step: int) -> None:
        trainer = _calling_trainer()
        self._rescuer.start(_ranks_of(trainer), step)
        self._trainer = trainer if self._rescuer.ranks else None

    @never_fails
    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._trainer = None
        self._rescuer.finish()

    def _saver(self) -> TrainerSaver:
        rescues = [one.path for one in self._rescuer.checkpoints if one.is_rescue]
        return TrainerSaver(self._trainer, rescues[0] if rescues else "")

    @never_fails
    def _tick(self, step: int, is_evaluating: bool) -> None:
        if self._trainer is None:
            return
        self._is_saving = True
        try:
            self._rescuer.tick(self._saver(), step, is_evaluating)
        finally:
            self._is_saving = False

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """The logging, evaluation and saving that were due after the last step are done by now."""
        if self._rescuer.stops:
            self._rescuer.exit(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._tick(state.global_step, is_evaluating=False)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """The ranks gather their results after each batch, so they all get here equally often."""
        self._tick(state.global_step, is_evaluating=True)

    @never_fails
    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """A checkpoint that the Trainer has made too is the user's to keep."""
        if self._trainer is not None and not self._is_saving:
            self._rescuer.note_trainers_save(state.global_step, self._saver().destination())

    @never_fails
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if logs is not None and "loss" in logs:
            logs.update(self._rescuer.metrics)
            state.log_history[-1].update(self._rescuer.metrics)


def add_to(
    trainer: Any,
    every_n_steps: int = 10,
    then: Then = "continue",
    replace_workers: bool | None = None,
) -> None:
    """Adds the callback ahead of those that report to W&B, TensorBoard and MLflow.

    The Trainer runs those before any that is passed as `callbacks`, so they would miss its figures.
    """
    callback = OomcastCallback(every_n_steps, then, replace_workers)
    callback.attach(trainer)
    trainer.callback_handler.callbacks.insert(0, callback)
