"""Each function keeps native memory in one way. Usage: native_keepers.py FUNCTION [ARGUMENT...]

They pause as those of keepers.py do.
"""

import ctypes
import mmap
import os
import random
import string
import sys
import threading

from keepers import BLOCK, block, steps

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype, LIBC.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def written(size):
    return ctypes.memset(LIBC.malloc(size), 1, size)


def library(path, function):
    keep = getattr(ctypes.CDLL(path), function)
    losses = []
    for step in steps():
        keep(BLOCK)
        losses.append(step / 3)


def in_a_large_process(path, function):
    with mmap.mmap(-1, 4 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ):
        library(path, function)


def in_a_thread(path, function, fill=LIBC.malloc):
    """Its arena has a second heap by the time that the library is loaded."""

    def work():
        for _ in range(2000):
            fill(40_000)
        library(path, function)

    threading.Thread(target=work).start()


def beside_plain_data(path, function):
    in_a_thread(path, function, written)


def plain_buffers(path):
    """The library is at work, but keeps nothing."""
    keep_nothing = ctypes.CDLL(path).keep_nothing
    for _ in steps():
        written(BLOCK)
        keep_nothing(BLOCK)


def beside_open_files(path):
    """Their number follows the growth too."""
    keep, logs = ctypes.CDLL(path).keep_objects, []
    for _ in steps():
        keep(BLOCK)
        logs.append(open(os.devnull, "rb", 16))  # noqa: SIM115


def beside_a_list(path):
    keep, kept = ctypes.CDLL(path).keep_objects, []
    for _ in steps():
        keep(BLOCK // 8)
        kept.append(block())


def large_gaps():
    """Each block is cut down to its start, and the next is too large for what that frees."""
    LIBC.free(written(16 << 20))  # which raises the size from which malloc maps a block apart
    last = None
    for step in steps():
        fresh = written(BLOCK + 64 * step)
        LIBC.realloc(ctypes.c_void_p(last), 64)
        last = fresh


def idle_threads():
    """Each has an arena, whose free memory no other thread uses."""

    def work(done):
        freed = [(written(40_000), written(32))[0] for _ in range(100)]
        for address in freed:
            LIBC.free(address)
        done.set()
        threading.Event().wait()

    for step in steps():
        if step % 16 == 0:
            threading.Thread(target=work, args=[done := threading.Event()], daemon=True).start()
            done.wait()


def profiler():
    import torch

    x = torch.ones(2, 2)
    recorder = torch.profiler.profile()
    recorder.start()
    for _ in steps():
        for _ in range(1500):
            x.mm(x)


def stopped_profiler():
    import torch

    with torch.profiler.profile() as recorder:
        torch.ones(2)
    for _ in steps():
        written(BLOCK)
    return recorder


def jax_arrays():
    import jax

    kept = []
    for step in steps():
        kept.append(jax.numpy.ones(BLOCK // 4) * step)


def eager_tensors():
    import tensorflow as tf

    kept = []
    for step in steps():
        kept.append(tf.ones(BLOCK // 4) * step)


def tokenizer_of(kind):
    from tokenizers import Tokenizer, models, pre_tokenizers

    if kind == "BPE":
        model = models.BPE({letter: ord(letter) for letter in string.ascii_lowercase}, [])
    else:
        model = models.Unigram([(letter, -1.0) for letter in string.ascii_lowercase], 0)
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.model._resize_cache(1_000_000)
    return tokenizer


def words(count):
    return " ".join("".join(random.choices(string.ascii_lowercase, k=30)) for _ in range(count))


def word_cache(kind):
    """BPE has it in a variable of the thread, and Unigram in the model."""
    tokenizer = tokenizer_of(kind)
    for _ in steps():
        tokenizer.encode(words(200))


def beside_a_tokenizer():
    tokenizer, text = tokenizer_of("BPE"), words(2000)
    for _ in steps():
        tokenizer.encode(text)
        written(BLOCK)


def everything(path):
    """For the fuzzer: free chunks, a thread's arena, and objects of C++ and of Rust."""
    tokenizers = [tokenizer_of(kind) for kind in ("BPE", "Unigram")]
    for tokenizer in tokenizers:
        tokenizer.encode(words(5000))
    keeper = ctypes.CDLL(path)
    for _ in range(16):
        keeper.keep_planes(BLOCK)
        keeper.keep_objects(BLOCK)
        keeper.keep_callbacks(BLOCK)
        written(16 * BLOCK)  # with this much that has no owner, every lead is tried
    threading.Thread(target=tokenizers[0].encode, args=[words(100)]).start()
    large_gaps()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
