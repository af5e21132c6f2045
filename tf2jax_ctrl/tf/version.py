"""`tf.version`: the release of TensorFlow whose behaviour this package follows."""

VERSION = "2.22.0"

__all__ = ["VERSION"]
