"""`tf.function`: the key of a call, its trace, and the fallback."""
