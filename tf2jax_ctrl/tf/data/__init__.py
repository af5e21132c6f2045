"""`tf.data`."""

from tf2jax_ctrl._library.data.base import AUTOTUNE, DatasetSpec
from tf2jax_ctrl._library.data.dataset import DatasetV2 as Dataset
from tf2jax_ctrl._library.data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from tf2jax_ctrl._library.data.iterator import Iterator, IteratorSpec, NumpyIterator
from tf2jax_ctrl._library.data.options import Options, ThreadingOptions
from tf2jax_ctrl._library.data.pipeline import INFINITE as INFINITE_CARDINALITY
from tf2jax_ctrl._library.data.pipeline import UNKNOWN as UNKNOWN_CARDINALITY
from tf2jax_ctrl.tf.data import experimental

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "IteratorSpec",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
    "experimental",
]
