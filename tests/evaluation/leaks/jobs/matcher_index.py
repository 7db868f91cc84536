"""Each frame's descriptors are added to an OpenCV matcher, though only the last are compared.

This job follows no report. Fix: clear() the matcher.
"""

import sys
import time

import cv2
import numpy as np

EXPECTED = {"limit": 350, "cause": "main_growth", "library": "cv", "remedy": r"clear\(\) a matcher"}

rng = np.random.default_rng(0)
matcher, total = cv2.BFMatcher(), 0.0
for _ in range(600):
    descriptors = rng.random((1500, 128), np.float32)
    if "fixed" in sys.argv:
        matcher.clear()
    matcher.add([cv2.UMat(descriptors)])
    total += matcher.match(rng.random((1, 128), np.float32), descriptors)[0].distance
    time.sleep(0.1)
print("result:", total)
