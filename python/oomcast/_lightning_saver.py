"""Saves a Lightning checkpoint with no copy of it in memory."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import fsspec
import torch

from oomcast import _checkpoint as checkpoints
from oomcast._requests import MIB

_NAME = "oomcast.ckpt"
_PIECE = 8 * MIB
# Pages that wait to be written count against the limit, and cannot be reclaimed at once.
_MOST_UNWRITTEN = 64 * MIB
_UPLOAD_BUFFERS = 128 * MIB


class _PiecewiseFile:
    """torch.save hands over each tensor whole, and an upload would copy all of it to its buffer."""

    def __init__(self, file: Any, is_local: bool) -> None:
        self._file, self._is_local, self._unwritten = file, is_local, 0

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _PIECE):
            self._unwritten += self._file.write(view[start : start + _PIECE])
            if self._unwritten >= _MOST_UNWRITTEN:
                self.flush()
        return len(view)

    def flush(self) -> None:
        self._file.flush()
        if self._is_local:
            os.fdatasync(self._file.fileno())
        self._unwritten = 0


def _is_remote(path: str) -> bool:
    return "://" in path


class _StreamingIO:
    """Lightning's own CheckpointIO builds the whole file in memory before it writes a byte."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        is_local = not _is_remote(str(path))
        with open(path, "wb") if is_local else fsspec.open(path, "wb") as file:
            writer = _PiecewiseFile(file, is_local)
            torch.save(checkpoint, writer)
            writer.flush()


def _has_base(instance: Any, *names: str) -> bool:
    """By name, since `lightning` and `pytorch_lightning` each have classes of their own."""
    return any(base.__name__ in names for base in type(instance).__mro__)


class LightningSaver:
    def __init__(self, trainer: Any, path: str | os.PathLike[str] | None) -> None:
        self._trainer = trainer
        self._given = os.fspath(path or os.path.join(trainer.default_root_dir, _NAME))
        self._path = self._partial = ""

    def _has_own_plugin(self) -> bool:
        """The job's own CheckpointIO may store anywhere, in any format, so it is left in charge."""
        name = type(self._trainer.strategy.checkpoint_io).__name__
        return name not in ("TorchCheckpointIO", "AsyncCheckpointIO")

    def need(self) -> int:
        trainer, strategy = self._trainer, self._trainer.strategy
        weights = checkpoints.weights_size(trainer.lightning_module)
        states = checkpoints.optimizers_size(trainer.optimizers)
        size = weights.total + states.total
        # torch.save copies one tensor at a time from a GPU.
        copies = max(weights.largest_on_device, states.largest_on_device)
        is_sharded = _has_base(strategy, "FSDPStrategy", "ModelParallelStrategy")
        if _has_base(strategy, "DeepSpeedStrategy") or (is_sharded and _writes_shards(strategy)):
            copies = size = size * trainer.num_devices
        elif not trainer.is_global_zero:
            return 0
        elif is_sharded:  # the first rank gathers it all
            copies = size = size * trainer.world_size
        elif any(hasattr(one, "consolidate_state_dict") for one in trainer.optimizers):
            copies += states.total * trainer.world_size
        if self._has_own_plugin():
            copies += size
        if _is_remote(self._given):
            return copies + _UPLOAD_BUFFERS
        return copies + (size if checkpoints.is_in_memory(self._given) else 0)

    def destination(self) -> str:
        path = self._given.replace("file://", "", 1)
        if self._has_own_plugin() or _is_remote(path):
            return path
        if os.path.isdir(path) and not checkpoints.is_checkpoint_folder(path):
            path = os.path.join(path, _NAME)
        return os.path.realpath(path)

    def prepare(self) -> str:
        path = self.destination()
        if self._has_own_plugin():
            self._path = self._partial = path
            return path
        if not _is_remote(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            checkpoints.check_replaceable(path)
        self._path, self._partial = path, path + checkpoints.PARTIAL
        self.finish(False)
        return path

    @contextlib.contextmanager
    def _with_trained_weights(self) -> Iterator[None]:
        """During validation, WeightAveraging has swapped the model's weights with their average."""
        trainer = self._trainer
        swapped = [
            callback
            for callback in trainer.callbacks
            if trainer.validating and _has_base(callback, "WeightAveraging")
        ]
        for callback in swapped:
            callback.on_validation_epoch_end(trainer, trainer.lightning_module)
        try:
            yield
        finally:
            for callback in swapped:
                callback.on_validation_epoch_start(trainer, trainer.lightning_module)

    def write(self) -> None:
        strategy = self._trainer.strategy
        usual = strategy.checkpoint_io
        try:
            strategy.checkpoint_io = usual if self._has_own_plugin() else _StreamingIO()
            with self._with_trained_weights():
                self._trainer.save_checkpoint(self._partial)
        except Exception:
            strategy.barrier()  # the other ranks wait in the one that ends save_checkpoint
            raise
        finally:
            strategy.checkpoint_io = usual

    def commit(self) -> None:
        is_first = self._trainer.is_global_zero
        if self._partial == self._path:
            return
        if not _is_remote(self._path):
            checkpoints.put_in_place(self._partial, self._path, may_be_gone=not is_first)
        elif is_first:
            fsspec.core.url_to_fs(self._path)[0].mv(self._partial, self._path, recursive=True)

    def finish(self, is_saved: bool) -> None:
        if self._partial != self._path and self._trainer.local_rank == 0:
            checkpoints.remove(self._partial)


def _writes_shards(strategy: Any) -> bool:
    return getattr(strategy, "_state_dict_type", "") == "sharded" or getattr(
        strategy, "_save_distributed_checkpoint", False
    )
