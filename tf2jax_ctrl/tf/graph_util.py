"""`tf.graph_util`."""

from tf2jax_ctrl._library.saved_model.entries import import_graph_def

__all__ = ["import_graph_def"]
