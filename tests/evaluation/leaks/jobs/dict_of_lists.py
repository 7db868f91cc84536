"""Results are appended to a dict of lists that is never cleared.

After the advice in Lightning-AI/pytorch-lightning#14270, here with JAX arrays. One of the three
lists holds nearly all the memory. Fix: clear them after each epoch.
"""

import sys
import time
from collections import defaultdict

import jax
import jax.numpy as jnp

EXPECTED = {"limit": 560, "cause": "main_growth", "holder": "val_results", "remedy": "clear"}


@jax.jit
def step(weights, x):
    def loss_of(weights):
        vertices = jnp.tanh(x @ weights)
        return (vertices**2).mean(), vertices

    (loss, vertices), gradient = jax.value_and_grad(loss_of, has_aux=True)(weights)
    return weights - 0.1 * gradient, {"loss": loss, "error": vertices.mean(1), "mesh": vertices}


class Experiment:
    def __init__(self):
        self.weights = jnp.full((8, 3400), 0.1)
        self.val_results = defaultdict(list)

    def epoch(self):
        for _ in range(40):
            self.weights, outputs = step(self.weights, jnp.ones((64, 8)))
            for name, value in outputs.items():
                self.val_results[name].append(value)
            time.sleep(0.1)
        print("result:", float(self.val_results["loss"][-1]))
        if "fixed" in sys.argv:
            self.val_results.clear()


experiment = Experiment()
for _ in range(15):
    experiment.epoch()
