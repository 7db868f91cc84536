"""Large arrays hang on reference cycles, and the collector runs too rarely.

The collector counts objects and not bytes. illinois-ceesd/mirgecom#839 reports growth that
gc.collect() every 10 steps ends, and that is the fix here.
"""

import gc
import sys
import time

import numpy as np

EXPECTED = {
    "limit": 440,
    "cause": "main_growth",
    "holder": "Rollout|Critic",
    "remedy": r"gc\.collect\(\)",
}


class Critic:
    def __init__(self, rollout):
        self.rollout = rollout

    def advantage(self):
        return float(self.rollout.frames[:, 0, 0].mean())


class Rollout:
    def __init__(self, length):
        self.frames = np.full((length, 84, 84), 0.5, np.float32)
        self.critic = Critic(self)


rng = np.random.default_rng(7)
returns = []
gc.collect()
for update in range(150):
    returns.append(Rollout(rng.integers(90, 150)).critic.advantage())
    if "fixed" in sys.argv and update % 10 == 0:
        gc.collect()
    time.sleep(0.4)
print("result:", sum(returns))
