"""A search builds and trains a new Keras model for each trial (after keras-team/keras#2102).

Fix: build it once, and give it its first weights again for each trial.
"""

import sys
import time

import keras
import numpy as np

EXPECTED = {
    "limit": 390,
    "cause": "main_growth",
    "library": "tensorflow",
    "remedy": "Keras model once, outside the loop",
}


def build():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(16, "relu") for _ in range(6)]
    model = keras.Sequential([keras.Input((8,)), *layers, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


x = np.random.default_rng(0).random((32, 8), np.float32)
model = build()
first_weights, losses = model.get_weights(), []
for trial in range(160):
    if "fixed" in sys.argv:
        model.set_weights(first_weights)
    else:
        model = build()
    model.optimizer.learning_rate = 1e-3 * (trial + 1)
    model.fit(x, x.sum(1), verbose=0, shuffle=False)
    losses.append(model.evaluate(x, x.sum(1), verbose=0))
    time.sleep(0.1)
print("result:", round(min(losses), 4))
