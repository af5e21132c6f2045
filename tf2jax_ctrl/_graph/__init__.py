"""The graph of a `tf.function`, as data: nodes, recording, passes and printing. It runs nothing."""
