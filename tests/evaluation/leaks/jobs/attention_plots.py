"""A plot of attention is saved every 20 steps through pyplot, and its figure is never closed.

This job follows no report. Fix: plt.close(fig).
"""

import sys
import time
import zlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

EXPECTED = {"limit": 440, "cause": "main_growth", "holder": "Gcf.figs", "remedy": r"plt\.close"}


def plot_attention(weights):
    fig = plt.figure(figsize=(20, 20))
    fig.figimage(weights)
    fig.savefig("attention.rgba")
    if "fixed" in sys.argv:
        plt.close(fig)


plt.switch_backend("agg")
rng = np.random.default_rng(11)
for step in range(600):
    if step % 20 == 0:
        plot_attention(rng.random((256, 256)))
    time.sleep(0.1)
print("result:", zlib.crc32(Path("attention.rgba").read_bytes()))
