"""Scores are appended to all earlier ones (after ThilinaRajapakse/simpletransformers#724).

Here they are a pandas DataFrame. Fix: write them out in pieces.
"""

import sys
import time

import numpy as np
import pandas as pd

EXPECTED = {"limit": 440, "cause": "main_growth", "holder": "results", "remedy": "in pieces"}


def predict(batches):
    rng = np.random.default_rng(3)
    weights = rng.random((4, 200))
    results, pieces = pd.DataFrame(), []
    for _ in range(batches):
        scores = pd.DataFrame(rng.random((rng.integers(1500, 2500), 4)) @ weights)
        results = pd.concat([results, scores], ignore_index=True)
        if "fixed" in sys.argv and len(results) > 10_000:
            pieces.append(f"{len(pieces)}.pickle")
            results.to_pickle(pieces[-1])
            results = pd.DataFrame()
        time.sleep(0.7)
    best = [pd.read_pickle(piece)[0].copy() for piece in pieces] + [results.get(0)]
    return pd.concat(best).sum()


print("result:", predict(85))
