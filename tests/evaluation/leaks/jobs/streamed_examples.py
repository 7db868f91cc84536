"""A stream of `datasets` is shuffled after its examples have been decoded.

This job follows no report. Fix: shuffle before the map().
"""

import sys
import time

import datasets
import numpy as np

EXPECTED = {
    "limit": 400,
    "cause": "main_growth",
    "holder": "mem_buffer",
    "remedy": r"shuffle\(\) before the map\(\)",
}


def load(example):
    time.sleep(0.08)
    return {"sound": np.full(80_000, float(example["id"]))}


stream = datasets.IterableDataset.from_generator(lambda: ({"id": i} for i in range(700)))
if "fixed" in sys.argv:
    stream = stream.shuffle(seed=0, buffer_size=1000).map(load)
else:
    stream = stream.map(load).shuffle(seed=0, buffer_size=1000)
print("result:", sum(step * example["sound"][0] for step, example in enumerate(stream)))
