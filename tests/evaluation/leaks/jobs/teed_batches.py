"""itertools.tee keeps each batch for a copy of the iterator that waits (after kipoi/kipoi#277).

Fix: make a new iterator for each epoch.
"""

import itertools
import sys
import time

import numpy as np

EXPECTED = {"limit": 440, "cause": "main_growth", "holder": "next_epoch", "remedy": "tee"}


def read_batches():
    rng = np.random.default_rng(9)
    for _ in range(620):
        yield {"inputs": np.full((52, 1000, 4), 0.25, np.float32), "targets": rng.random(52)}


def repeat(batches):
    while True:
        if "fixed" in sys.argv:
            this_epoch, next_epoch = batches, read_batches()
        else:
            this_epoch, next_epoch = itertools.tee(batches)
        yield from this_epoch
        batches = next_epoch


errors = []
for batch in itertools.islice(repeat(read_batches()), 620):
    errors.append(float(np.abs(batch["inputs"][:, 0, 0] - batch["targets"]).mean()))
    time.sleep(0.1)
print("result:", sum(errors))
