"""TensorFlow's ops by their types in a graph, for `tf.raw_ops` and for SavedModels."""
