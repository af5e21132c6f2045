"""TensorFlow's logger, which is the standard library's logger of that name."""

import logging


def get_logger() -> logging.Logger:
    """The logger "tensorflow". This package itself writes only what `tf.print` is told to write there."""
    return logging.getLogger("tensorflow")
