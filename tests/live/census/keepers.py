"""Each function keeps memory in one way. Usage: keepers.py FUNCTION.

It prints a line and waits for one before every 16 steps, and ends with its input. Nothing is
imported at the top that a plain interpreter lacks.
"""

import asyncio
import collections
import functools
import gc
import itertools
import json
import logging
import os
import queue
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

BLOCK = 256 << 10
SECRET = "patient_4711"
HISTORY = []
TABLES = {SECRET: [], "other": [1]}


def steps():
    for step in range(640):  # 160 MiB
        if step % 16 == 0:
            print("waiting", flush=True)
            if not sys.stdin.readline():
                os._exit(0)
        yield step


def block():
    return SECRET.encode().ljust(BLOCK, b".")


class Record:
    def __init__(self, data=None):
        self.data = data


class Dataset:
    registry = []  # noqa: RUF012

    def __init__(self):
        self.cache = {}
        self.fixed = [Record(i) for i in range(5000)]

    @functools.cache  # noqa: B019
    def load(self, _):
        return block()


class Slotted:
    __slots__ = ("name", "rows")


class Größe:
    def __init__(self):
        self.数据 = []


def global_list():
    for _ in steps():
        HISTORY.append(block())


def local_list():
    kept = []
    for _ in steps():
        kept.append(Record(block()))


def attribute_dict():
    loader = Record(Dataset())
    for step in steps():
        loader.data.cache[f"{SECRET}_{step}"] = block()


def class_variable():
    for _ in steps():
        Dataset.registry.append(block())


def slot():
    owner = Slotted()
    owner.rows = []
    for _ in steps():
        owner.rows.append(block())


def subclass_by_a_library(mixins=()):
    """As Ray makes one of an actor's class."""
    dataset = type("Dataset", (*mixins, Dataset), {"__module__": "not_imported"})()
    for step in steps():
        dataset.cache[step] = block()


def subclass_with_a_mixin():
    """As FSDP makes one of a model's class."""
    subclass_by_a_library([type("Sharded", (), {"__module__": "logging"})])


def wide_names():
    owner = Größe()
    for _ in steps():
        owner.数据.append(block())


def local_set():
    seen = set()
    for step in steps():
        seen.add(block() + str(step).encode())


def local_deque():
    recent = collections.deque()
    for _ in steps():
        recent.append(block())


def small_items():
    words = []
    for step in steps():
        words.extend(f"{SECRET} {step} {i}".ljust(34) for i in range(3000))


def list_in_dict():
    for _ in steps():
        TABLES[SECRET].append(block())


def full_queue(make=queue.Queue):
    backlog = make()
    for _ in steps():
        backlog.put_nowait(block())


def simple_queue():
    full_queue(queue.SimpleQueue)


def asyncio_queue():
    full_queue(asyncio.Queue)


def executor():
    pool = ThreadPoolExecutor(1)
    pool.submit(threading.Event().wait)
    for _ in steps():
        pool.submit(len, block())


@functools.lru_cache(maxsize=100_000)
def decode(_):
    return block()


def bounded_cache():
    for step in steps():
        decode(step)


def method_cache():
    dataset = Dataset()
    for step in steps():
        dataset.load(step)


def cycle():
    batches = itertools.cycle(block() for _ in itertools.count())
    for _ in steps():
        next(batches)


def unnamed_cycle():
    for _ in itertools.cycle(block() for _ in steps()):
        pass


def make_hook():
    outputs = []
    return lambda value: outputs.append(value)


def closure():
    hook = make_hook()
    for _ in steps():
        hook(block())


def remember(value, earlier=[]):  # noqa: B006
    earlier.append(value)


def default_argument():
    for _ in steps():
        remember(block())


def shuffled():
    pending = []
    while True:
        pending.append(block())
        yield


def generator():
    stream = shuffled()
    for _ in steps():
        next(stream)


def other_thread():
    thread = threading.Thread(target=local_list)
    thread.start()
    thread.join()


def linked_list():
    latest = None
    for _ in steps():
        latest = Record(latest)
        latest.payload = block()


def longer_string():
    log = b""
    for _ in steps():
        log += block()


def library_registry():
    for step in steps():
        logging.getLogger(f"{SECRET}_{step}").payload = block()


def uncollected_cycles():
    gc.disable()
    for _ in steps():
        record = Record(block())
        record.itself = record


def many_small_cycles():
    gc.disable()
    for step in steps():
        for _ in range(32 if step else 3000):
            record = Record(block()[: BLOCK // 32])
            record.itself = record


def cycles_of_dicts():
    gc.disable()
    for _ in steps():
        record = {"payload": block()}
        record["itself"] = record


def frozen_heap():
    dataset = Dataset()
    gc.freeze()
    for step in steps():
        dataset.cache[step] = block()


def beside_a_history():
    """The longer list is not the holder."""
    losses, kept = [], []
    for step in steps():
        losses.extend(step / i for i in range(1, 50))
        kept.append(block())


class Episode:
    def __init__(self):
        self.frames = block()

    @functools.cache  # noqa: B019
    def reward(self, step):
        return step / 3


def keys_share_an_instance():
    for _ in steps():
        episode = Episode()
        for step in range(20):
            episode.reward(step)


def items_share_a_block():
    """Each block is in two transitions, as an observation is in a replay buffer."""
    transitions, last = [], b""
    for _ in steps():
        for _ in range(16):
            transitions.append((last, last := block()[: BLOCK // 16]))


def item_repeated():
    repeats = []
    for _ in steps():
        repeats += [Record(block())] * 30


def items_with_back_references():
    episodes = []
    for _ in steps():
        for _ in range(8):
            episode = Record(block()[: BLOCK // 8])
            episode.steps = [Record(episode) for _ in range(3)]
            episodes.append(episode)


def listed_and_indexed():
    rows, by_id = [], {}
    for _ in steps():
        for _ in range(16):
            rows.append(block()[: BLOCK // 16])
            by_id[len(rows)] = rows[-1]


class Rollout:
    def __init__(self):
        self.obs, self.actions, self.c, self.d, self.e, self.f, self.g, self.h = (
            [] for _ in range(8)
        )


def many_attributes():
    """Each is too small to be listed alone."""
    rollout = Rollout()
    for _ in steps():
        for name in vars(rollout):
            getattr(rollout, name).append(block()[: BLOCK // 8])


def two_locals():
    inputs, outputs = [], {}
    for step in steps():
        inputs.append(block()[: BLOCK // 2])
        outputs[step] = block()[: BLOCK // 2]


def one_list_in_each_layer():
    layers = [type(f"Layer{i}", (), {})() for i in range(8)]
    for i in range(8):
        layers[i].outputs = []
    for _ in steps():
        for i in range(8):
            layers[i].outputs.append(block()[: BLOCK // 8])


def native_memory():
    import ctypes

    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    losses = []
    for step in steps():
        ctypes.memset(libc.malloc(BLOCK), 1, BLOCK)
        losses.append(step / 3)


def long_linked_list():
    latest = None
    for _ in range(200_000):
        latest = Record(latest)
        latest.payload = None
    for _ in steps():
        for _ in range(64):
            latest = Record(latest)
            latest.payload = block()[: BLOCK // 64]


def linked_list_beside_its_like():
    """The class has more and more instances, but not in the linked list."""
    fixed, kept = None, []
    for _ in range(5000):
        fixed = Record(fixed)
    for _ in steps():
        kept += [Record(block()[: BLOCK // 64]) for _ in range(64)]


def one_key_of_many():
    by_class = {f"{SECRET}_{number}": [number] for number in range(5000)}
    for _ in steps():
        by_class[f"{SECRET}_1234"].append(block())


def deep_list():
    nested = [[]]
    for _ in range(30):
        nested = [nested]
    for _ in steps():
        functools.reduce(lambda outer, _: outer[0], range(31), nested).append(block())


def list_in_list_in_list():
    history = []
    for _ in steps():
        for _ in range(16):
            history = [history, block()[: BLOCK // 16]]


def exit_callbacks():
    import atexit

    for _ in steps():
        for _ in range(4):
            atexit.register(len, block()[: BLOCK // 4])


def ring():
    recent = collections.deque(maxlen=500)
    for _ in steps():
        recent.append(block())


def list_of_none():
    """It is full at the fifth census."""
    cache = [None] * 96
    for step in steps():
        cache[(step + 32) % 96] = block()
        if step == 0:
            cache[:32] = [block() for _ in range(32)]


def ring_beside_a_leak():
    recent, kept = collections.deque(maxlen=500), []
    for _ in steps():
        recent.append(block()[: BLOCK // 2])
        kept.append(block()[: BLOCK // 2])


def ring_and_list_under_one_name():
    TABLES["other"] = collections.deque([1], maxlen=500)
    list_in_dict()


def never_written():
    """calloc maps each block afresh."""
    kept = []
    for _ in steps():
        kept.append((bytes(16 * BLOCK), block()))


def level_buffer():
    recent = collections.deque((block() for _ in range(50)), maxlen=50)
    for _ in steps():
        recent.append(block())


def larger_array():
    import numpy

    scores = numpy.ones(1)
    for _ in steps():
        scores = numpy.concatenate([scores, numpy.ones(BLOCK // 8)])


def array_views():
    import numpy

    corners = []
    for _ in steps():
        corners.append(numpy.ones(BLOCK // 8)[:4])


def tensor_slices():
    import torch

    firsts = []
    for _ in steps():
        firsts.append(torch.ones(64, BLOCK // 256)[0].detach())


def collated_samples():
    """Collating a batch in a worker makes a Python object for the first sample's storage."""
    import torch

    samples = []
    for _ in steps():
        for _ in range(16):
            samples.append(torch.ones(BLOCK // 64))
            samples[-1].storage()


def module_tensors():
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.kept = []

    model = torch.nn.Sequential(Model())
    for _ in steps():
        model[0].kept.append(torch.ones(BLOCK // 4))


def running_total():
    import torch

    weight, total = torch.ones(BLOCK // 4, requires_grad=True), 0
    for _ in steps():
        total = total + (weight * torch.ones(BLOCK // 4)).sum()


def forked():
    """The child shares the parent's objects, and prints its PID."""
    shared = [Record(str(i)) for i in range(500_000)]
    if os.fork() == 0:
        gc.disable()
        print(os.getpid(), flush=True)
        local_list()
    os.wait()
    return shared


def namespace_from_data():
    rows = types.SimpleNamespace(**json.loads('{"%s": []}' % SECRET[1:]))  # noqa: UP031
    for _ in steps():
        next(iter(vars(rows).values())).append(block())


def attribute_from_data():
    record = Record()
    setattr(record, SECRET[1:], [])
    for _ in steps():
        getattr(record, SECRET[1:]).append(block())


def class_variable_from_data():
    setattr(Record, SECRET[1:], [])
    for _ in steps():
        getattr(Record, SECRET[1:]).append(block())


def global_from_data():
    globals()[SECRET[1:]] = []
    for _ in steps():
        globals()[SECRET[1:]].append(block())


def namespace_from_code():
    state = types.SimpleNamespace(**json.loads('{"episodes": []}'))
    for _ in steps():
        state.episodes.append(block())


def everything():
    """One of each kind of object, for damaging what is read of them."""
    HISTORY.extend(str(i) for i in range(200_000))
    ready = threading.Semaphore(0)

    def few_steps():
        yield from range(3)
        ready.release()
        threading.Event().wait()

    wait_for_input, globals()["steps"] = steps, few_steps
    names = list(globals())
    for name in names[names.index("global_list") : names.index("Episode")]:
        if name in ("decode", "make_hook", "remember", "shuffled"):
            continue
        threading.Thread(target=globals()[name], daemon=True).start()
        ready.acquire()
    for _ in wait_for_input():
        pass


if __name__ == "__main__":
    globals()[sys.argv[1]]()
