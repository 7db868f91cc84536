"""A shuffle buffer fills for ten seconds and then stays as it is. It fits."""

import time

import tensorflow as tf

EXPECTED = {"limit": 900, "healthy": True}


def read(index):
    time.sleep(0.05)
    return index


def load(index):
    return tf.fill((160, 160, 3), tf.cast(tf.numpy_function(read, [index], tf.int64), tf.float32))


for batch in tf.data.Dataset.range(1100).map(load).shuffle(200).batch(8):
    tf.reduce_mean(batch)
