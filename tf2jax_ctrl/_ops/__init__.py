"""TensorFlow's ops, one file per family."""
