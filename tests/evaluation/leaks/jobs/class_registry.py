"""A dict in a class body is shared by all instances and never pruned (after talmolab/sleap-nn#574).

Each video gets a new tracker, whose tracks outlive it. Fix: clear the dict for each video.
"""

import itertools
import sys
import time
from dataclasses import dataclass

import numpy as np

EXPECTED = {"limit": 440, "cause": "main_growth", "holder": "_tracks", "remedy": "clear"}
ids = itertools.count()


@dataclass(slots=True)
class Track:
    name: str
    template: np.ndarray


class Tracker:
    _tracks = {}  # noqa: RUF012

    def __init__(self):
        if "fixed" in sys.argv:
            self._tracks.clear()

    def update(self, frame):
        for top in rng.integers(0, 200, rng.integers(2, 7)):
            number = next(ids)
            self._tracks[number] = Track(f"track_{number}", frame[top : top + 128].copy())
        return float(self._tracks[number].template[0, 0])


rng, total = np.random.default_rng(6), 0.0
for _ in range(20):
    tracker = Tracker()
    for _ in range(30):
        total += tracker.update(np.full((400, 420), rng.random(), np.float32))
        time.sleep(0.1)
print("result:", total)
