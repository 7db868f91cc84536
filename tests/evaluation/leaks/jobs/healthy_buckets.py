"""A jitted function is compiled for a dozen lengths, one after the other, and then no more."""

import time

import jax
import numpy as np

EXPECTED = {"limit": 600, "healthy": True}

pool = jax.jit(lambda frames: jax.nn.softmax(frames.sum(1)) @ frames)
for step in range(550):
    pool(np.ones((64 * (1 + step // 8 % 12), 16), np.float32)).block_until_ready()
    time.sleep(0.1)
