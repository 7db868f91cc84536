"""A jitted function gets sequences of every length (after jax-ml/jax#11923).

Fix: jax.clear_caches() every few steps.
"""

import sys
import time

import jax
import numpy as np

EXPECTED = {
    "limit": 450,
    "cause": "main_growth",
    "library": "jax",
    "remedy": r"^pool is compiled again.*jax\.clear_caches\(\)",
}


@jax.jit
def pool(frames):
    weights = jax.nn.softmax(frames.sum(1))
    return (weights @ jax.numpy.sin(frames)).max()


total = 0.0
for step in range(230):
    total += float(pool(np.full((20 + 7 * step, 16), step / 100, np.float32)))
    if "fixed" in sys.argv and step % 10 == 0:
        jax.clear_caches()
    time.sleep(0.3)
print("result:", total)
