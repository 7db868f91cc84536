"""Videos are opened with PyAV and never closed (after facebookresearch/SlowFast#626).

Fix: a `with` block, and gc.collect() every few files.
"""

import contextlib
import gc
import sys
import time

import av
import numpy as np

EXPECTED = {
    "limit": 450,
    "cause": "main_growth",
    "library": "av",
    "remedy": r"`with` block, and call gc\.collect\(\)",
}

with av.open("video.mp4", "w") as video:
    encoder = video.add_stream("mpeg4", width=1600, height=900)
    picture = av.VideoFrame.from_ndarray(np.full((900, 1600, 3), 90, np.uint8))
    for packet in [*encoder.encode(picture), *encoder.encode(picture), *encoder.encode()]:
        video.mux(packet)


def brightness(path):
    with av.open(path) if "fixed" in sys.argv else contextlib.nullcontext(av.open(path)) as video:
        return int(next(video.decode(video=0)).to_ndarray()[0, 0])


gc.set_threshold(20_000)  # as in a program whose many objects make full collections rare
total = 0
for number in range(150):
    total += brightness("video.mp4")
    if "fixed" in sys.argv and number % 5 == 0:
        gc.collect()
    time.sleep(0.4)
print("result:", total)
