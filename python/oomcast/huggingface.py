"""For the Hugging Face Trainer: `oomcast.huggingface.add_to(trainer)`."""

from __future__ import annotations

import inspect
import traceback
from typing import Any

from transformers import Trainer, TrainerCallback

from oomcast._agreement import Ranks
from oomcast._huggingface_saver import TrainerSaver
from oomcast._rescue import Rescuer, never_fails


def _calling_trainer() -> Any:
    """The Trainer does not pass itself to its callbacks."""
    callers = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    selves = (frame.f_locals.get("self") for frame in callers)
    return next(caller for caller in selves if isinstance(caller, Trainer))


class OomcastCallback(TrainerCallback):  # type: ignore[misc]
    """Logs the headroom and the time left, and saves a checkpoint on all ranks at an alarm."""

    def __init__(self, every_n_steps: int = 10) -> None:
        self._rescuer = Rescuer(every_n_steps)
        self._saver: TrainerSaver | None = None  # while a training is on

    @never_fails
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        is_first, is_first_on_node = state.is_world_process_zero, state.is_local_process_zero
        ranks = Ranks(args.device, args.world_size, is_first, is_first_on_node)
        self._rescuer.start(ranks, state.global_step)
        self._saver = TrainerSaver(_calling_trainer()) if self._rescuer.ranks else None

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._saver = None

    @never_fails
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._saver:
            self._rescuer.tick(self._saver, state.global_step)

    @never_fails
    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """The ranks gather their results after each batch, so they all get here equally often."""
        if self._saver:
            self._rescuer.tick(self._saver, state.global_step, is_evaluating=True)

    @never_fails
    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._saver:
            self._saver.note_trainers_save()

    @never_fails
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if logs is not None and "loss" in logs:
            logs.update(self._rescuer.metrics)
            state.log_history[-1].update(self._rescuer.metrics)


def add_to(trainer: Any, every_n_steps: int = 10) -> None:
    """Adds the callback ahead of those that report to W&B, TensorBoard and MLflow.

    The Trainer runs those before any that is passed as `callbacks`, so they would miss its figures.
    """
    trainer.callback_handler.callbacks.insert(0, OomcastCallback(every_n_steps))
