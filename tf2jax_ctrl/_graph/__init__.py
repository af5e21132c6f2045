"""The graph of a `tf.function`: recording, static shapes and replay."""
