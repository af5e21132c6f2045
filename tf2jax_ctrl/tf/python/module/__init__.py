"""`tensorflow.python.module`."""
