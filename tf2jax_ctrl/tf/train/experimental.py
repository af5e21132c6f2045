"""`tf.train.experimental`."""

from tf2jax_ctrl._library.checkpoint.object_graph import PythonState

__all__ = ["PythonState"]
