"""`tf.random`. Every draw is a pure function of a Philox stream, on either backend."""
