"""`tensorflow.python.data.ops.iterator_ops`."""

from tf2jax_ctrl._library.data.iterator import Iterator as OwnedIterator

__all__ = ["OwnedIterator"]
