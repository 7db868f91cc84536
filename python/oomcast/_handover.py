"""Takes from each old DataLoader worker what its successor needs to go on where it stopped."""

from __future__ import annotations

import dataclasses
import multiprocessing
import pickle
import threading
from typing import Any

import torch.utils.data

from oomcast import _generators


def why_not_resumable(dataset: Any) -> str:
    """Empty if new workers can take the dataset up in the middle of an epoch."""
    if not isinstance(dataset, torch.utils.data.IterableDataset):
        return ""
    name = type(dataset).__name__
    if isinstance(dataset, torch.utils.data.IterDataPipe):
        return f"{name} is an IterDataPipe"
    if not (hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")):
        return f"{name} is an IterableDataset with no state_dict() and load_state_dict()"
    # Those of a stream of Hugging Face's `datasets`.
    stages: list[Any] = [getattr(dataset, "_ex_iterable", None)]
    for stage in stages:
        if "BufferShuffled" in type(stage).__name__:
            return "the state of a shuffled stream leaves out the samples in its buffer"
        stages += [stage.ex_iterable] if hasattr(stage, "ex_iterable") else []
        stages += getattr(stage, "ex_iterables", [])
    return ""


@dataclasses.dataclass
class WorkerState:
    generators: dict[str, Any]
    stream: bytes | None = None
    """The dataset's pickled `state_dict()`; None for a stream that has ended."""


class WorkerSide:
    """Its two public methods stand in for the loader's `worker_init_fn` and `collate_fn`."""

    def __init__(self, loader: Any, pipes: list[Any], states: list[WorkerState | None]) -> None:
        self._initialise, self._collate = loader.worker_init_fn, loader.collate_fn
        self._batch_size = loader.batch_size
        self._pipes, self._states = pipes, states
        self._has_ended = False

    def initialise(self, worker: int) -> None:
        dataset = torch.utils.data.get_worker_info().dataset
        is_stream = isinstance(dataset, torch.utils.data.IterableDataset)
        holders = [self._collate] if is_stream else [self._collate, dataset]
        arguments = (self._pipes[worker], holders, dataset if is_stream else None)
        try:
            if self._initialise is not None:
                self._initialise(worker)
            state, self._states = self._states[worker], []
            if state is not None:
                _generators.restore(state.generators, holders)
                if state.stream is not None:
                    dataset.load_state_dict(pickle.loads(state.stream))
        finally:  # a worker that is given no batch can be asked before it has its state
            threading.Thread(target=self._answer, args=arguments, daemon=True).start()

    def collate(self, samples: Any) -> Any:
        """A short batch is a stream's last, after which its state may be that of the next epoch."""
        self._has_ended = self._batch_size is not None and len(samples) < self._batch_size
        return self._collate(samples)

    def _answer(self, pipe: Any, holders: list[Any], stream: Any) -> None:
        """The worker has nothing to do when it is asked."""
        try:
            has_ended = pipe.recv() or self._has_ended
        except (EOFError, OSError):
            return
        try:
            state = WorkerState(_generators.states_in(holders))
            if stream is not None and not has_ended:
                state.stream = pickle.dumps(stream.state_dict())
            answer = pickle.dumps(state)
        except Exception as error:
            answer = pickle.dumps(f"{type(error).__name__}: {error}")
        pipe.send_bytes(answer)


class HandoverError(Exception):
    pass


class Handover:
    """The main process's side, for one generation of workers."""

    def __init__(self, loader: Any, states: list[WorkerState | None]) -> None:
        pairs = [multiprocessing.Pipe() for _ in states]
        self._pipes = [ours for ours, _ in pairs]
        self._their_pipes = [theirs for _, theirs in pairs]
        self.worker_side = WorkerSide(loader, self._their_pipes, states)

    def note_started(self) -> None:
        for pipe in self._their_pipes:
            pipe.close()

    def collect(self, workers: list[Any], have_ended: list[bool]) -> list[WorkerState | None]:
        """It can be called once. A worker whose stream has ended may have exited."""
        return [self._ask(*one) for one in zip(self._pipes, workers, have_ended)]

    @staticmethod
    def _ask(pipe: Any, worker: Any, has_ended: bool) -> WorkerState | None:
        try:
            pipe.send(has_ended)
            while not pipe.poll(0.05):
                if not worker.is_alive():
                    raise EOFError
            answer: WorkerState | str = pickle.loads(pipe.recv_bytes())
        except (EOFError, OSError):
            if has_ended:
                return None
            raise HandoverError(f"worker {worker.pid} has exited") from None
        if isinstance(answer, str):
            raise HandoverError(f"a worker's state could not be taken: {answer}")
        return answer
