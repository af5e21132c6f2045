"""Frames, traced programs and closures: all that knows of jaxprs above `backend`. It imports jax."""
