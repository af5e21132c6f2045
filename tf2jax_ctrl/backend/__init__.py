"""TensorFlow's loops and branches on plain JAX or NumPy arrays."""
