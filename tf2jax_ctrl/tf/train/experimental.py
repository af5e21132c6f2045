"""`tf.train.experimental`."""

from tf2jax_ctrl._tracking.object_graph import PythonState

__all__ = ["PythonState"]
