"""The ops of `tf.nn`."""
