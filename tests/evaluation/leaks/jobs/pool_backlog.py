"""Work is given to a multiprocessing pool faster than it is done.

This job follows no report. Fix: get() earlier results before the next apply_async().
"""

import multiprocessing
import sys
import time

EXPECTED = {"limit": 200, "cause": "main_growth", "holder": "_taskqueue", "remedy": r"call get\(\)"}


def encode(picture):
    time.sleep(0.3)
    return picture[0]


with multiprocessing.Pool(2) as pool:
    results = []
    for number in range(500):
        if "fixed" in sys.argv and number >= 8:
            results[number - 8].get()
        results.append(pool.apply_async(encode, [bytes([number % 251]) * 2_000_000]))
        time.sleep(0.1)
    print("result:", sum(result.get() for result in results))
