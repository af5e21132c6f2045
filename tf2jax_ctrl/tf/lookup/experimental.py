"""`tf.lookup.experimental`."""

from tf2jax_ctrl._library.io.lookup.tables import DenseHashTable, MutableHashTable

__all__ = ["DenseHashTable", "MutableHashTable"]
