"""`tf.lookup`."""

from tf2jax_ctrl._library.io.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from tf2jax_ctrl._library.io.lookup.tables import StaticHashTable, StaticVocabularyTable
from tf2jax_ctrl.tf.lookup import experimental

__all__ = [
    "KeyValueTensorInitializer",
    "StaticHashTable",
    "StaticVocabularyTable",
    "TextFileIndex",
    "TextFileInitializer",
    "experimental",
]
