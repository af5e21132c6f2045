"""The border between tensors and plain JAX code."""
