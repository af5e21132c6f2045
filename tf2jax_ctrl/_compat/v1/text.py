"""The ops on strings, records and files, with the parameters that they had in TensorFlow 1."""

import re
from typing import Any

from tf2jax_ctrl._compat.v1.respelling import respelled
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._library.io import csv, decoding, gfile, sparse_protos
from tf2jax_ctrl._library.io.examples import parsing
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.strings import editing, hashes, joining, numbers, splitting
from tf2jax_ctrl._ops.strings.common import one_string, strings

length = respelled(editing.length, "input name unit")
substr = respelled(editing.substr, "input pos len name unit")
reduce_join = respelled(
    joining.reduce_join, "inputs axis keep_dims>keepdims separator name reduction_indices>axis keepdims"
)
to_number = respelled(numbers.to_number, "string_tensor>input out_type name input")
to_hash_bucket = respelled(hashes.to_hash_bucket, "string_tensor>input num_buckets name input")
decode_raw = respelled(decoding.decode_raw, "input_bytes out_type little_endian name bytes>input_bytes")
decode_csv = respelled(
    csv.decode_csv, "records record_defaults field_delim use_quote_delim name na_value select_cols"
)
parse_example = respelled(parsing.parse_example, "serialized features name example_names")
parse_single_example = respelled(parsing.parse_single_example, "serialized features name example_names")
serialize_sparse = respelled(sparse_protos.serialize_sparse, "sp_input name out_type")
serialize_many_sparse = respelled(sparse_protos.serialize_many_sparse, "sp_input name out_type")

Copy = respelled(gfile.copy, "oldpath>src newpath>dst overwrite")
DeleteRecursively = respelled(gfile.rmtree, "dirname>path")
Exists = respelled(gfile.exists, "filename>path")
Glob = respelled(gfile.glob, "filename>pattern")
IsDirectory = respelled(gfile.isdir, "dirname>path")
ListDirectory = respelled(gfile.listdir, "dirname>path")
MakeDirs = respelled(gfile.makedirs, "dirname>path")
MkDir = respelled(gfile.mkdir, "dirname>path")
Remove = respelled(gfile.remove, "filename>path")
Rename = respelled(gfile.rename, "oldname>src newname>dst overwrite")
Stat = respelled(gfile.stat, "filename>path")
Walk = respelled(gfile.walk, "top in_order>topdown")


def _as(result_type: str, words: RaggedTensor) -> Any:
    if result_type not in ("RaggedTensor", "SparseTensor"):
        raise ValueError(f'result_type must be "RaggedTensor" or "SparseTensor", not {result_type!r}.')
    return words.to_sparse() if result_type == "SparseTensor" else words


def split(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> Any:
    """`tf.strings.split`, for which a scalar is a vector of one."""
    x = source if input is None else input
    x = x if isinstance(x, RaggedTensor) else strings("split", x)
    return _as(result_type, splitting.split(x[None] if x.shape.rank == 0 else x, sep, maxsplit))


@operation("compat.v1.string_split", shape=FROM_PARTS, tf="StringSplit")
def _string_split(x: Tensor, sep: Tensor, skip_empty: bool) -> list[Tensor]:
    def rows(texts: list[bytes], separators: bytes) -> list[splitting.Rows]:
        pattern = re.compile(b"[%s]" % re.escape(separators) if separators else b"(?<=.)(?=.)", re.DOTALL)
        return [
            [[word for word in pattern.split(item) if word or (item and not skip_empty)] for item in texts]
        ]

    return splitting.rows_on_host("string_split", rows, x, [dtypes.string], sep)


def string_split(
    source: TensorLike,
    sep: TensorLike = None,
    skip_empty: bool = True,
    delimiter: TensorLike = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """Splits a vector of strings at each of the bytes of `sep`, or with an empty one into bytes."""
    x, given = strings("string_split", source), next(x for x in (delimiter, sep, " ") if x is not None)
    x.shape.assert_has_rank(1)
    words = splitting.listed(_string_split, x, one_string("string_split", "sep", given), skip_empty)
    return _as(result_type, words[0])
