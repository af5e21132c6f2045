"""The forms of `tf.compat.v1` whose parameters or meaning differ from those of TensorFlow 2."""
