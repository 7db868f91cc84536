"""Every batch's output of a jitted model is kept, for a metric that needs one number of each.

This job follows no report. Fix: clear the list once its entries have been used.
"""

import sys
import time

import jax

EXPECTED = {"limit": 450, "cause": "main_growth", "holder": "^outputs", "remedy": "clear it"}

predict = jax.jit(lambda step: jax.numpy.full((450, 450), step / 7))
outputs, total = [], 0.0
for step in range(600):
    outputs.append(predict(step))
    total += float(outputs[-1].max())
    if "fixed" in sys.argv:
        outputs.clear()
    time.sleep(0.1)
print("result:", total)
