"""tf.data's cache() keeps every decoded example while Keras trains (after larq/zoo#258).

Fix: remove cache().
"""

import sys
import time

import keras
import tensorflow as tf

EXPECTED = {
    "limit": 620,
    "cause": "main_growth",
    "library": "tensorflow",
    "remedy": r"Remove cache",
}


class Wait(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        time.sleep(0.1)


def decode(index):
    return tf.random.stateless_uniform((96, 96, 3), [index, 0]), index % 4


keras.utils.set_random_seed(0)
examples = tf.data.Dataset.range(4800).map(decode)
if "fixed" not in sys.argv:
    examples = examples.cache()
model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(4)])
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
history = model.fit(examples.batch(8), verbose=0, callbacks=[Wait()])
print("result:", round(history.history["loss"][0], 5))
