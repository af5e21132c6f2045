"""`tf.function`: the form of a call, its graph, and how that runs."""
