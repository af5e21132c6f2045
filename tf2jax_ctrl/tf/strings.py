"""`tf.strings`."""

from tf2jax_ctrl._ops.strings import ragged_forms as _ragged_forms  # noqa: F401 (registers them)
from tf2jax_ctrl._ops.strings.editing import length, lower, strip, substr, upper
from tf2jax_ctrl._ops.strings.hashes import to_hash_bucket, to_hash_bucket_fast, to_hash_bucket_strong
from tf2jax_ctrl._ops.strings.joining import format, join, reduce_join, unsorted_segment_join
from tf2jax_ctrl._ops.strings.numbers import as_string, to_number
from tf2jax_ctrl._ops.strings.patterns import regex_full_match, regex_replace
from tf2jax_ctrl._ops.strings.scripts import unicode_script
from tf2jax_ctrl._ops.strings.splitting import bytes_split, ngrams, split
from tf2jax_ctrl._ops.strings.unicode import (
    unicode_decode,
    unicode_decode_with_offsets,
    unicode_encode,
    unicode_split,
    unicode_split_with_offsets,
    unicode_transcode,
)

__all__ = [
    "as_string",
    "bytes_split",
    "format",
    "join",
    "length",
    "lower",
    "ngrams",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "split",
    "strip",
    "substr",
    "to_hash_bucket",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_decode",
    "unicode_decode_with_offsets",
    "unicode_encode",
    "unicode_script",
    "unicode_split",
    "unicode_split_with_offsets",
    "unicode_transcode",
    "unsorted_segment_join",
    "upper",
]
