"""`tf.compat.v1.io`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.io import *

# isort: split
from tf2jax_ctrl._compat.v1.text import (
    decode_csv,
    decode_raw,
    parse_example,
    parse_single_example,
    serialize_many_sparse,
    serialize_sparse,
)
from tf2jax_ctrl._library.io.records import TFRecordCompressionType, tf_record_iterator
