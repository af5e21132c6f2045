"""`tf.io`."""

from tf2jax_ctrl._library.io.any_protos import decode_proto, encode_proto
from tf2jax_ctrl._library.io.contents import matching_files, read_file, write_file
from tf2jax_ctrl._library.io.csv import decode_csv
from tf2jax_ctrl._library.io.decoding import (
    decode_base64,
    decode_compressed,
    decode_raw,
    encode_base64,
)
from tf2jax_ctrl._library.io.examples.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from tf2jax_ctrl._library.io.examples.parsing import (
    decode_json_example,
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from tf2jax_ctrl._library.io.images import (
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    encode_jpeg,
    encode_png,
    extract_jpeg_shape,
    is_jpeg,
)
from tf2jax_ctrl._library.io.records import TFRecordOptions, TFRecordWriter
from tf2jax_ctrl._library.io.sparse_protos import (
    deserialize_many_sparse,
    serialize_many_sparse,
    serialize_sparse,
)
from tf2jax_ctrl._library.io.tensor_protos import parse_tensor, serialize_tensor
from tf2jax_ctrl.tf.io import gfile

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "RaggedFeature",
    "SparseFeature",
    "TFRecordOptions",
    "TFRecordWriter",
    "VarLenFeature",
    "decode_and_crop_jpeg",
    "decode_base64",
    "decode_bmp",
    "decode_compressed",
    "decode_csv",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_json_example",
    "decode_png",
    "decode_proto",
    "decode_raw",
    "decode_webp",
    "deserialize_many_sparse",
    "encode_base64",
    "encode_jpeg",
    "encode_png",
    "encode_proto",
    "extract_jpeg_shape",
    "gfile",
    "is_jpeg",
    "matching_files",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
    "read_file",
    "serialize_many_sparse",
    "serialize_sparse",
    "serialize_tensor",
    "write_file",
]
