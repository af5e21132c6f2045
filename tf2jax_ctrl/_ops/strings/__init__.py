"""`tf.strings`. Every op here runs on the host."""
