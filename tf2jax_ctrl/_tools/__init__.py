"""What this package adds to TensorFlow: the border with JAX, diagnosis, `install` and the command line."""
