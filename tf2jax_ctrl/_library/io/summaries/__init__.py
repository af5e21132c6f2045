"""`tf.summary`, which writes the event files that TensorBoard reads."""
