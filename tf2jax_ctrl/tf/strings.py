"""`tf.strings`."""

from tf2jax_ctrl._ops.strings.editing import length, lower, strip, substr, upper
from tf2jax_ctrl._ops.strings.hashes import to_hash_bucket, to_hash_bucket_fast, to_hash_bucket_strong
from tf2jax_ctrl._ops.strings.joining import format, join, reduce_join, unsorted_segment_join
from tf2jax_ctrl._ops.strings.numbers import as_string, to_number
from tf2jax_ctrl._ops.strings.patterns import regex_full_match, regex_replace
from tf2jax_ctrl._ops.strings.scripts import unicode_script

__all__ = [
    "as_string",
    "format",
    "join",
    "length",
    "lower",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "strip",
    "substr",
    "to_hash_bucket",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_script",
    "unsorted_segment_join",
    "upper",
]
