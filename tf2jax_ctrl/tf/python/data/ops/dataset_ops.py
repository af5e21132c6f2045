"""`tensorflow.python.data.ops.dataset_ops`."""

from tf2jax_ctrl._library.data.dataset import DatasetV2

__all__ = ["DatasetV2"]
