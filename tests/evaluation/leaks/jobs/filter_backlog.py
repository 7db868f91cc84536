"""Frames go into a filter graph faster than they are taken out (after PyAV-Org/PyAV#215).

Fix: pull all that the graph has after each push.
"""

import contextlib
import sys
import time
from fractions import Fraction

import av
import numpy as np

EXPECTED = {"limit": 400, "cause": "main_growth", "library": "av", "remedy": "pull all"}

graph = av.filter.Graph()
source = graph.add_buffer(width=640, height=480, format="rgb24", time_base=Fraction(1, 25))
graph.link_nodes(source, graph.add("hflip"), graph.add("buffersink")).configure()
shades = []


def pull_all():
    with contextlib.suppress(av.BlockingIOError, av.EOFError):
        while True:
            shades.append(int(graph.pull().to_ndarray()[0, 0, 0]))


for number in range(600):
    frame = av.VideoFrame(640, 480, "rgb24")
    frame.planes[0].update(np.full(frame.planes[0].buffer_size, number % 251, np.uint8))
    frame.pts = number
    graph.push(frame)
    if "fixed" in sys.argv:
        pull_all()
    time.sleep(0.1)
pull_all()
print("result:", len(shades), sum(shades))
