"""`tf.version`: the release of TensorFlow whose behaviour this package follows."""

VERSION = "2.22.0"
GIT_VERSION = "unknown"  # as in a TensorFlow that was built outside its repository

__all__ = ["GIT_VERSION", "VERSION"]
