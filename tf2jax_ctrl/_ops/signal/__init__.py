"""The ops of `tf.signal`."""
