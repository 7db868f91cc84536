"""tf.data shuffles decoded pictures, with a buffer for all of them (after tensorflow#32376).

Fix: shuffle the indices before they are loaded, which gives the same order.
"""

import sys
import time

import tensorflow as tf

EXPECTED = {
    "limit": 700,
    "cause": "main_growth",
    "library": "tensorflow",
    "remedy": r"indices before the map\(\)",
}
COUNT = 1200


def read(index):
    time.sleep(0.05)
    return index


def load(index):
    shade = tf.cast(tf.numpy_function(read, [index], tf.int64), tf.float32)
    return tf.fill((200, 200, 3), shade)


indices = tf.data.Dataset.range(COUNT)
if "fixed" in sys.argv:
    pictures = indices.shuffle(COUNT, seed=1).map(load)
else:
    pictures = indices.map(load).shuffle(COUNT, seed=1)
print("result:", sum(step * int(batch[0, 0, 0, 0]) for step, batch in enumerate(pictures.batch(8))))
