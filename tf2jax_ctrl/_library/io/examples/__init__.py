"""`tf.train.Example` and its kin, and the ops that parse them."""
