"""Derivatives: tapes, forward accumulators, custom gradients and `tf.gradients`."""
