"""Images that a C library allocates are never freed (after pjreddie/darknet#549).

No Python object holds them. A harmless list of floats grows in step. Fix: free each image.
"""

import ctypes
import random
import sys
import time

import numpy as np

EXPECTED = {"limit": 440, "cause": "main_growth", "remedy": "Free each buffer"}

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]


def detect(size):
    image = libc.malloc(size)
    ctypes.memset(image, random.randrange(256), size)
    confidence = float(np.frombuffer(ctypes.string_at(image, 256), np.uint8).mean())
    if "fixed" in sys.argv:
        libc.free(image)
    return confidence


random.seed(8)
confidences = []
for _ in range(620):
    confidences.append(detect(3 * 640 * random.choice((360, 480))))
    time.sleep(0.1)
print("result:", sum(confidences))
