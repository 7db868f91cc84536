"""Jobs that outgrow their limit, for test_remedies.py. Usage: remedy_jobs.py JOB [CHANGES AS JSON]

A job does the same number of steps with and without changes. With them it does not sleep.
"""

import collections
import functools
import gc
import itertools
import json
import logging.handlers
import mmap
import multiprocessing
import os
import queue
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KIB, MIB = 1 << 10, 1 << 20
STEPS = 600
CHANGED = len(sys.argv) > 2
change = json.loads(sys.argv[2]) if CHANGED else {}


def steps(count=STEPS, seconds=0.05):
    """The test slows a job down, with a file, while it is near its limit and has no remedy yet."""
    for step in range(count):
        yield step
        if not CHANGED:
            time.sleep(seconds * (8 if os.path.exists("slow") else 1))


def block(size=512 * KIB):
    return b"x" * size


def is_named(name):
    """Whether the path that oomcast printed ends in this name."""
    return change.get("name", "").rpartition(".")[2] == name


class Logger:
    def __init__(self):
        self.losses, self.previews, self.by_step, self.timings = [], [], {}, {}
        for name in vars(self):
            if is_named(name) and isinstance(getattr(self, name), list):
                setattr(self, name, collections.deque(maxlen=16))

    def log(self, step):
        self.losses.append(step / 3)
        self.timings[step] = time.monotonic()
        for name, value in vars(self).items():
            if is_named(name) and isinstance(value, dict):
                value.pop(step - 16, None)


def growing_list():
    logger = Logger()
    for step in steps():
        logger.previews.append(block())
        logger.log(step)


def growing_dict():
    logger = Logger()
    for step in steps():
        logger.by_step[step] = block()
        logger.log(step)


def open_files():
    Path("shard").write_bytes(block())
    shards = []
    for _ in steps():
        shards.append(open("shard", "rb", buffering=512 * KIB))  # noqa: SIM115
        shards[-1].read(1)
        if is_named("shards") and len(shards) > 4:
            shards.pop(0).close()


def library_buffer():
    logging.root.addHandler(logging.handlers.MemoryHandler(10**6, target=logging.NullHandler()))
    for _ in steps():
        logging.warning("batch %s", block())
        if is_named("buffer"):
            logging.root.handlers[0].flush()


def slow_consumer():
    frames = queue.Queue(maxsize=8 if is_named("frames") else 0)

    def write():
        while frames.get():
            time.sleep(0.001 if CHANGED else 0.5)

    threading.Thread(target=write, daemon=True).start()
    for _ in steps():
        frames.put(block())


def pool_results():
    """Like the next two jobs, it fails if it has lost an item."""
    sizes, stored = (512 * KIB for _ in steps()), 0

    def inputs():
        if "slice" not in change:
            yield sizes
        while "slice" in change and (part := list(itertools.islice(sizes, change["slice"]))):
            yield part

    with multiprocessing.Pool(1) as pool:
        for part in inputs():
            for _ in pool.imap(block, part):
                time.sleep(0.001 if CHANGED else 0.5)
                stored += 1
    assert stored == STEPS


def backlog():
    waiting, written = collections.deque(), []

    def write():
        while len(written) < STEPS:
            time.sleep(0.001 if CHANGED else 0.5)
            if waiting:
                written.append(len(waiting.popleft()))

    writer = threading.Thread(target=write)
    writer.start()
    for _ in steps():
        while is_named("waiting") and len(waiting) >= 8:
            time.sleep(0.001)
        waiting.append(block())
    writer.join()


def results():
    outputs = []
    with tempfile.TemporaryFile(dir="/var/tmp") as file:
        for _ in steps():
            outputs.append(block())
            if is_named("outputs"):
                file.write(outputs.pop())
                os.fdatasync(file.fileno())
        file.writelines(outputs)
        assert file.tell() == STEPS * 512 * KIB


def executor():
    pool, futures = ThreadPoolExecutor(1), collections.deque(maxlen=4)
    for _ in steps():
        if change.get("wait") and len(futures) == futures.maxlen:
            futures[0].result()
        futures.append(pool.submit(lambda _: time.sleep(0.001 if CHANGED else 0.5), block()))


@functools.lru_cache(maxsize=8 if is_named("load_sample") else None)
def load_sample(index):
    return block()


def cached_function():
    for step in steps():
        load_sample(step)


def cycled():
    class Batches:
        def __iter__(self):
            return (block() for _ in range(10 * STEPS))

    if code := change.get("code"):
        scope = {}
        exec(f"def forever(iterable):\n {code.replace(': ', ':' + chr(10) + '  ')}", scope)
        batches = scope["forever"](Batches())
    else:
        batches = itertools.cycle(Batches())
    for _ in steps():
        next(batches)


def concatenated():
    import numpy as np

    scores = np.empty(0)
    for _ in steps(100, 0.4):
        scores = np.concatenate([scores, np.ones(2 * MIB // 8)])
        if is_named("scores"):
            scores = scores[-MIB:]


class Episode:
    def __init__(self, size):
        self.frames, self.first = block(size), self


def rare_collections():
    gc.collect()
    for step in steps(150, 0.2):
        Episode(2 * MIB)
        if step % 5 == 0:
            exec(change.get("code", ""))


def disabled_collector():
    gc.disable()
    exec(change.get("code", ""))
    for _ in steps():
        for _ in range(64):
            Episode(8 * KIB)


def bounded_deque():
    replay = collections.deque(maxlen=100 if is_named("replay") else 550)
    for _ in steps():
        replay.append(block())


def ring_buffer():
    import numpy as np

    ring = np.zeros((100 if change.get("smaller") else 550, 512 * KIB), np.uint8)
    for step in steps():
        ring[step % len(ring)] = 1


def one_allocation():
    model = block(170 * MIB)
    for step in steps(410):
        if step == 400:
            for _ in range(change.get("pieces", 1)):
                block(160 * MIB // change.get("pieces", 1))
    return model


def sparse_mapping():
    """A page table entry covers 2 MiB, so each read leaves a table of 4 KiB behind."""
    with open("sparse", "w+b") as file:
        file.truncate(1 << 40)
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        mapping.madvise(mmap.MADV_RANDOM)
        for step in steps():
            for offset in range(step * 256 * MIB, (step + 1) * 256 * MIB, 2 * MIB):
                os.pread(file.fileno(), 1, offset) if change.get("pread") else mapping[offset]


def threads():
    def prefetch(done):
        batch = block(2 * MIB)
        done.wait()
        return batch

    for _ in steps(150, 0.2):
        done = threading.Event()
        thread = threading.Thread(target=prefetch, args=[done], daemon=True)
        thread.start()
        if change.get("join"):
            done.set()
            thread.join()


def tmpfs_files():
    folder = Path(os.environ["SHM_FOLDER"])
    for step in steps():
        (folder / f"{step}.pt").write_bytes(block())
        if change.get("delete"):
            (folder / f"{step - 8}.pt").unlink(missing_ok=True)


def tensors_with_graphs():
    import torch

    weights, losses = torch.ones(1, requires_grad=True), []
    for _ in steps():
        loss = (weights * torch.ones(MIB // 4)).sum()
        losses.append(eval(change["code"]) if is_named("losses") else loss)


def running_total():
    import torch

    weights, total = torch.ones(1, requires_grad=True), 0
    for _ in steps():
        loss = (weights * torch.ones(MIB // 4)).sum()
        total += eval(change["code"]) if is_named("total") else loss


def hooks():
    import torch

    layer = torch.nn.Identity()
    for _ in steps():
        mask = torch.ones(MIB // 4)
        handle = layer.register_forward_hook(lambda *_, mask=mask: None)
        layer(mask)
        if method := change.get("method"):
            getattr(handle, method)()


class Captions:
    def __init__(self, count):
        self.count, self.packed = count, change.get("buffer")
        self.captions = block(count * 200) if self.packed else [block(200) for _ in range(count)]

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return len(
            self.captions[index * 200 : index * 200 + 200] if self.packed else self.captions[index]
        )


def copied_dataset():
    from torch.utils.data import DataLoader

    captions = Captions(400_000)
    order = [[(step * 250 + n) * 7919 % 400_000 for n in range(250)] for step in range(STEPS)]
    loader = DataLoader(captions, batch_sampler=order, num_workers=int(change.get("workers", 4)))
    for _ in zip(steps(), loader, strict=True):
        pass


class Buffered:
    """Each worker takes 8 MiB when it starts."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.buffer = block(8 * MIB)
        return index


def new_loaders():
    from torch.utils.data import DataLoader

    loaders = []
    for _ in steps(30, 1.2):
        if not (loaders and change.get("reuse")):
            loaders.append(DataLoader(Buffered(), num_workers=1, persistent_workers=True))
        list(loaders[-1])


def kept_batches():
    import torch
    from torch.utils.data import DataLoader

    loader = DataLoader(range(200), collate_fn=lambda _: torch.ones(3 * MIB // 4), num_workers=1)
    outputs = collections.deque(maxlen=8) if is_named("outputs") else []
    for _, batch in zip(steps(200, 0.15), loader, strict=True):
        outputs.append(batch)


def monitor():
    samples = collections.deque(maxlen=8) if is_named("samples") else []
    for _ in steps():
        samples.append(block(MIB))


def helper():
    import torch  # noqa: F401

    child = multiprocessing.get_context("fork").Process(target=monitor)
    child.start()
    child.join()
    sys.exit(child.exitcode)


globals()[sys.argv[1]]()
