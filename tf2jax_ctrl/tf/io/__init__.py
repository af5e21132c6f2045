"""`tf.io`."""

from tf2jax_ctrl._io.contents import matching_files, read_file, write_file
from tf2jax_ctrl._io.records import TFRecordOptions, TFRecordWriter
from tf2jax_ctrl._io.tensor_protos import parse_tensor, serialize_tensor
from tf2jax_ctrl.tf.io import gfile

__all__ = [
    "TFRecordOptions",
    "TFRecordWriter",
    "gfile",
    "matching_files",
    "parse_tensor",
    "read_file",
    "serialize_tensor",
    "write_file",
]
