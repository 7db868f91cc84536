"""Brings all ranks of a job to the same decision at the same step."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed


class Ranks:
    """The processes of one trainer. Every rank must make the same calls in the same order."""

    def __init__(self, device: Any, count: int, is_first: bool, is_first_on_node: bool) -> None:
        self.count = count
        self.is_first = is_first
        self.is_first_on_node = is_first_on_node
        self._device = device

    def firsts(self, value: Any) -> Any:
        """The value that the first rank has passed."""
        values = [value]
        if self.count > 1:
            torch.distributed.broadcast_object_list(values, device=self._device)
        return values[0]

    def maximum(self, values: list[float]) -> list[float]:
        """The trainer's own device is the one that its process group surely has a backend for."""
        if self.count == 1:
            return [float(value) for value in values]
        tensor = torch.tensor(values, dtype=torch.float32, device=self._device)
        torch.distributed.all_reduce(tensor, op=torch.distributed.ReduceOp.MAX)
        return [float(value) for value in tensor.tolist()]
