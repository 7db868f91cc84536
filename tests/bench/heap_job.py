"""A forked child leaks beside 10 million objects that it shares with its parent.

BALLAST_GIB adds that much to malloc's heap. It prints its PID, and ends with its input.
"""

import ctypes
import gc
import os
import select
import sys

LIBC = ctypes.CDLL(None)


class Sample:
    def __init__(self, index):
        self.path, self.boxes = f"image_{index}.jpg", [index + 0.5, index + 0.25]


gc.disable()  # a collection would copy every page
dataset = [Sample(index) for index in range(2_000_000)]
piece = b"1" * (32 << 10)
for _ in range(int(os.environ["BALLAST_GIB"]) << 15):
    LIBC.strdup(piece)
gc.freeze()
gc.enable()
if os.fork() == 0:
    print(os.getpid(), flush=True)
    kept = []
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        if os.environ["LEAK"] == "python":
            kept.append(b"1" * (1 << 19))
        else:
            LIBC.strdup(b"1" * (1 << 19))
else:
    os.wait()
