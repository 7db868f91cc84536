"""The states of the random generators that a DataLoader worker draws from."""

from __future__ import annotations

import collections
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

# The search passes over the samples of a dataset, and reaches the transforms in its pipeline.
_LONGEST_CONTAINER = 200
_MOST_OBJECTS = 5000
_NOT_SEARCHED = (type, types.ModuleType, str, bytes, int, float, torch.Tensor)


def _parts_of(value: Any) -> dict[Any, Any]:
    kind = type(value)
    if kind in (list, tuple):
        return dict(enumerate(value)) if len(value) <= _LONGEST_CONTAINER else {}
    parts = value if kind is dict else getattr(value, "__dict__", {})
    return parts if isinstance(parts, dict) and len(parts) <= _LONGEST_CONTAINER else {}


def _find(holders: list[Any]) -> Iterator[tuple[str, Any]]:
    """The global generators, and those in `holders`, each with the path that leads to it."""
    yield "random", random
    yield "torch", torch.default_generator
    kinds: tuple[type, ...] = (random.Random, torch.Generator)
    if numpy := sys.modules.get("numpy.random"):
        yield "numpy", numpy.get_state.__self__
        kinds += (numpy.RandomState, numpy.Generator)
    seen: set[int] = set()
    waiting = collections.deque([("", holders)])
    while waiting and len(seen) < _MOST_OBJECTS:
        path, value = waiting.popleft()
        if id(value) in seen or issubclass(type(value), (*_NOT_SEARCHED, random.SystemRandom)):
            continue
        seen.add(id(value))
        if issubclass(type(value), kinds):
            yield path, value
        else:
            waiting.extend((f"{path}/{key}", part) for key, part in _parts_of(value).items())


def states_in(holders: list[Any]) -> dict[str, Any]:
    states = {}
    for path, generator in _find(holders):
        if hasattr(generator, "bit_generator"):
            states[path] = generator.bit_generator.state
        else:
            states[path] = (getattr(generator, "getstate", None) or generator.get_state)()
    return states


def restore(states: dict[str, Any], holders: list[Any]) -> None:
    for path, generator in _find(holders):
        if path not in states:
            continue
        if hasattr(generator, "bit_generator"):
            generator.bit_generator.state = states[path]
        else:
            (getattr(generator, "setstate", None) or generator.set_state)(states[path])
