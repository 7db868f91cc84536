"""The size of a trainer's state, and the files of a checkpoint."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

PARTIAL = ".oomcast-partial"
# All that Lightning writes into a checkpoint's folder, with FSDP or with DeepSpeed.
_LIGHTNING_ENTRY = re.compile(r"meta\.pt|\.metadata|.*\.distcp|latest|checkpoint|zero_to_fp32\.py")
_FILE_MARKS = (b"PK", b"\x80")  # torch.save writes a zip archive or a pickle


@dataclasses.dataclass(frozen=True)
class Size:
    """Of some tensors, as far as this rank holds them, in bytes."""

    total: int
    on_devices: int
    largest_on_device: int

    @staticmethod
    def of(values: Iterable[Any]) -> Size:
        tensors = [
            v.to_local() if hasattr(v, "to_local") else v for v in values if torch.is_tensor(v)
        ]
        sizes = [(t.numel() * t.element_size(), t.device.type != "cpu") for t in tensors]
        away = [size for size, is_on_device in sizes if is_on_device]
        return Size(sum(size for size, _ in sizes), sum(away), max(away, default=0))


def weights_size(model: Any) -> Size:
    return Size.of([*model.parameters(), *model.buffers()])


def optimizers_size(optimizers: Iterable[Any]) -> Size:
    # ZeroRedundancyOptimizer keeps its part in `optim`.
    states = [getattr(getattr(one, "optim", one), "state", {}) for one in optimizers]
    groups = [group for state in states for group in state.values() if isinstance(group, dict)]
    return Size.of(value for group in groups for value in group.values())


def is_in_memory(path: str) -> bool:
    """Whether a file there is on a tmpfs, and so counts against the memory limit."""
    place = os.path.realpath(path) + "/"
    mounts = (line.split() for line in Path("/proc/self/mounts").read_bytes().splitlines())
    above = [m for m in mounts if place.startswith(os.fsdecode(m[1]).rstrip("/") + "/")]
    return bool(above) and max(reversed(above), key=lambda mount: len(mount[1]))[2] == b"tmpfs"


def is_checkpoint_folder(path: str) -> bool:
    """A folder of many checkpoints can hold `latest` or the Trainer's files too, and is none."""
    names = os.listdir(path)
    if re.fullmatch(r"checkpoint-\d+", os.path.basename(path)):
        return "trainer_state.json" in names or "training_args.bin" in names
    has_mark = "meta.pt" in names or "latest" in names
    return has_mark and all(map(_LIGHTNING_ENTRY.fullmatch, names))


def check_replaceable(path: str) -> None:
    if os.path.isdir(path):
        is_replaceable = is_checkpoint_folder(path) or not os.listdir(path)
    elif os.path.exists(path):
        with open(path, "rb") as file:
            start = file.read(2)
        is_replaceable = not start or start.startswith(_FILE_MARKS)
    else:
        return
    if not is_replaceable:
        raise FileExistsError(f"{path} is not a checkpoint, so it is left as it is")


def remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        Path(path).unlink(missing_ok=True)


def put_in_place(partial: str, path: str, may_be_gone: bool) -> None:
    """No rename can replace a folder, so the old one is moved aside, and removed afterwards.

    `may_be_gone` is for a node that may share the file system with one that has done this already.
    """
    whole = partial + "-whole"
    try:
        os.replace(partial, whole)  # unlike a look-up, this is not answered from a stale cache
    except FileNotFoundError:
        if may_be_gone:
            return None
        raise
    if not os.path.exists(path):
        return os.replace(whole, path)
    if os.path.isdir(path) == os.path.isdir(whole):
        shutil.copymode(path, whole)
    if not os.path.isdir(path) and not os.path.isdir(whole):
        return os.replace(whole, path)
    old = path + ".oomcast-old"
    remove(old)
    os.replace(path, old)
    try:
        os.replace(whole, path)
    except OSError:
        os.replace(old, path)
        raise
    return remove(old)
