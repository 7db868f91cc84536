"""Saves an ordinary checkpoint of the Hugging Face Trainer, at once and whole."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import safetensors.torch

from oomcast import _checkpoint as checkpoints


@contextlib.contextmanager
def _overridden(instance: Any, **methods: Any) -> Iterator[None]:
    before = {name: value for name, value in vars(instance).items() if name in methods}
    vars(instance).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(instance)[name]
        vars(instance).update(before)


class TrainerSaver:
    """`control.should_save` would not do: the Trainer evaluates before it looks at that, clears it
    under save_strategy="best", and writes in place, where a kill leaves a folder that it then
    fails to resume from."""

    def __init__(self, trainer: Any, last_rescue: str) -> None:
        """The next save removes `last_rescue`."""
        self._trainer = trainer
        self._path = self._partial = ""
        self._last_rescue = last_rescue

    def destination(self) -> str:
        """Of a checkpoint of the present step."""
        folder = os.path.realpath(self._trainer._get_output_dir(trial=self._trainer._trial))
        return os.path.join(folder, f"checkpoint-{self._trainer.state.global_step}")

    def need(self) -> int:
        trainer = self._trainer
        weights = checkpoints.weights_size(trainer.model)
        states = checkpoints.optimizers_size([trainer.optimizer])
        size = weights.total + states.total
        # From 0.8, safetensors writes from the tensors themselves. It still holds all of a GPU's.
        writes_in_place = hasattr(safetensors.torch, "_flatten_as_ptr")
        copies = weights.on_devices if writes_in_place else weights.total
        copies = max(copies, states.largest_on_device)
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            plugin = getattr(trainer.accelerator.state, "fsdp_plugin", None)
            gathers = "FULL" in str(getattr(plugin, "state_dict_type", ""))
            on_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            ranks = trainer.args.world_size if gathers and trainer.args.should_save else on_node
            copies = size = size * ranks
        elif not trainer.args.should_save:
            return 0
        return copies + (size if checkpoints.is_in_memory(trainer.args.output_dir) else 0)

    def prepare(self) -> str:
        self._path = self.destination()
        self._partial = os.path.join(os.path.dirname(self._path), checkpoints.PARTIAL)
        checkpoints.check_replaceable(self._path)
        self.finish(False)
        return self._path

    def write(self) -> None:
        trainer, errors = self._trainer, []
        save_model = trainer.save_model

        def save_model_and_go_on(*args: Any, **kwargs: Any) -> None:
            """A barrier may follow, which the rank that writes must reach too."""
            try:
                save_model(*args, **kwargs)
            except Exception as error:
                errors.append(error)

        with _overridden(
            trainer,
            _get_output_dir=lambda trial: self._partial,
            _push_from_checkpoint=lambda folder: None,
            save_model=save_model_and_go_on,
        ):
            trainer._save_checkpoint(trainer.model_wrapped, trainer._trial)
        if errors:
            raise errors[0]

    def commit(self) -> None:
        written = os.path.join(self._partial, os.path.basename(self._path))
        is_first = self._trainer.is_world_process_zero()
        checkpoints.put_in_place(written, self._path, may_be_gone=not is_first)

    def finish(self, is_saved: bool) -> None:
        trainer = self._trainer
        if trainer.is_local_process_zero() and self._partial:
            checkpoints.remove(self._partial)
            if is_saved and self._last_rescue not in ("", self._path):
                checkpoints.remove(self._last_rescue)
        if not is_saved:
            return
        # Other callbacks add files of their own. The Trainer's own save must still follow.
        should_save = trainer.control.should_save
        try:
            trainer.callback_handler.on_save(trainer.args, trainer.state, trainer.control)
        finally:
            trainer.control.should_save = should_save
