"""The rules for strings, files, Examples, and sparse and ragged tensors."""

import os
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import require_static, static_value
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.io import contents, decoding, images
from tf2jax_ctrl._library.io.examples import features, parsing
from tf2jax_ctrl._library.raw_ops.nn_rules import parts_of
from tf2jax_ctrl._library.raw_ops.table import direct, rule, rules
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.ragged import creation, crosses
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.sparse import arithmetic, layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor
from tf2jax_ctrl._ops.strings import editing, hashes, joining, numbers, patterns, splitting

direct(editing.lower, editing.upper, editing.strip, editing.length, editing.substr)
direct(numbers.to_number, numbers.as_string, joining.join)
direct(contents.read_file, decoding.decode_raw, images.decode_png, images.decode_jpeg, images.decode_image)
direct(joining.reduce_join, keep_dims="keepdims")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


rules(
    StringToHashBucket=lambda x, *, num_buckets: hashes.to_hash_bucket(x, num_buckets),
    StringToHashBucketFast=lambda x, *, num_buckets: hashes.to_hash_bucket_fast(x, num_buckets),
    StringToHashBucketStrong=lambda x, *, num_buckets, key: hashes.to_hash_bucket_strong(x, num_buckets, key),
    RegexFullMatch=lambda x, pattern: patterns.regex_full_match(x, pattern),
    StaticRegexFullMatch=lambda x, *, pattern: patterns.regex_full_match(x, _bytes(pattern)),
    RegexReplace=lambda x, old, new, *, replace_global: patterns.regex_replace(x, old, new, replace_global),
    StaticRegexReplace=lambda x, *, pattern, rewrite, replace_global: patterns.regex_replace(
        x, _bytes(pattern), _bytes(rewrite), replace_global
    ),
)


@rule("StringSplitV2")
def _split(x: Tensor, sep: Tensor, *, maxsplit: int) -> Any:
    splits, words = splitting._split(array.ensure_shape(x, [None]), sep, maxsplit)
    return parts_of(RaggedTensor.from_row_splits(words, splits, validate=False).to_sparse())


@rule("StringNGrams")
def _ngrams(
    data: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> Any:
    ends = (_bytes(left_pad), _bytes(right_pad)) if pad_width else ()
    options = ngram_widths, _bytes(separator), ends, pad_width if pad_width > 0 else None
    return splitting._ragged_ngrams(data, splits, *options, preserve_short_sequences)


def _keys(keys: Any) -> list[str]:
    return (
        [os.fsdecode(key) for key in require_static("ParseExample", "the keys", keys).ravel()]
        if len(keys)
        else []
    )


def _dense_feature(shape: TensorShape, default: Tensor) -> Any:
    """An empty default means that the feature is required. A first size of None pads a list."""
    given = None if default.shape.num_elements() == 0 else default
    if shape.rank and shape[0] is None:
        padding = None if given is None else array.reshape(given, [])
        return features.FixedLenSequenceFeature(shape[1:], default.dtype, True, padding)
    return features.FixedLenFeature(
        shape, default.dtype, None if given is None else array.reshape(given, shape)
    )


@rule("ParseExampleV2")
def _parse(
    serialized: Tensor,
    names: Tensor,
    *keys_and_defaults: Any,
    sparse_types: Sequence[Any],
    dense_shapes: Sequence[TensorShape],
    ragged_value_types: Sequence[Any] = (),
    ragged_split_types: Sequence[Any] = (),
) -> Any:
    sparse, dense, ragged = map(_keys, keys_and_defaults[:3])
    wanted: dict[str, Any] = dict(zip(sparse, map(features.VarLenFeature, sparse_types), strict=True))
    wanted.update(zip(dense, map(_dense_feature, dense_shapes, keys_and_defaults[3]), strict=True))
    for key, dtype, splits in zip(ragged, ragged_value_types, ragged_split_types, strict=True):
        wanted[key] = features.RaggedFeature(dtype, row_splits_dtype=splits)
    if len(wanted) < len(sparse) + len(dense) + len(ragged):
        raise NotImplementedError("ParseExample is not provided with one key for features of two kinds.")
    parsed = parsing.parse_example(serialized, wanted)
    # One record alone has values and no splits.
    rows = [
        (x.values, x.row_splits)
        if isinstance(x := parsed[key], RaggedTensor)
        else (x, array.zeros([0], dtype))
        for key, dtype in zip(ragged, ragged_split_types)
    ]
    return (
        *([parts_of(parsed[key])[k] for key in sparse] for k in range(3)),
        [parsed[key] for key in dense],
        [values for values, _ in rows],
        [splits for _, splits in rows],
    )


@rule("ParseExample")
def _parse_batch(
    serialized: Tensor,
    names: Tensor,
    sparse: Any,
    dense: Any,
    defaults: Any,
    *,
    sparse_types: Any,
    dense_shapes: Any,
) -> Any:
    batch = array.ensure_shape(serialized, [None])
    return _parse(
        batch, names, sparse, dense, [], defaults, sparse_types=sparse_types, dense_shapes=dense_shapes
    )[:4]


@rule("SparseToDense")
def _to_dense(
    indices: Tensor, shape: Tensor, values: Tensor, default: Tensor, *, validate_indices: bool
) -> Tensor:
    indices = math.cast(indices, sizes.INT64)
    indices = indices if sizes.rank_of("SparseToDense", indices) == 2 else array.reshape(indices, [-1, 1])
    sparse = SparseTensor(indices, array.broadcast_to(values, [sizes.dim(indices)]), sizes.as_sizes(shape))
    return layout.to_dense(sparse, default, validate_indices)


@rule("SparseReshape")
def _sparse_reshape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> tuple[Tensor, Tensor]:
    result = layout.reshape(SparseTensor(indices, indices[:, 0], shape), new_shape)
    return result.indices, result.dense_shape


@rule("SparseReorder")
def _reorder(indices: Tensor, values: Tensor, shape: Tensor) -> Any:
    return parts_of(layout.reorder(SparseTensor(indices, values, shape)))[:2]


@rule("SparseFillEmptyRows")
def _fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> Any:
    """The entries' own numbers go through the op, and so tell where each has gone."""
    count = sizes.dim(values)
    numbered, is_empty = layout.fill_empty_rows(SparseTensor(indices, sizes.iota(count), shape), count)
    places = segments.unsorted_segment_sum(sizes.iota(sizes.dim(numbered.values)), numbered.values, count + 1)
    filled = array.gather(array.concat([values, default[None]], 0), numbered.values)
    return numbered.indices, filled, is_empty, places[:-1]


@rule("SparseTensorDenseMatMul")
def _sparse_matmul(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Any:
    return arithmetic.sparse_dense_matmul(SparseTensor(indices, values, shape), b, adjoint_a, adjoint_b)


rules(
    SparseSegmentSum=lambda data, indices, ids: arithmetic.segment_sum(data, indices, ids),
    SparseSegmentMean=lambda data, indices, ids: arithmetic.segment_mean(data, indices, ids),
    SparseSegmentSqrtN=lambda data, indices, ids: arithmetic.segment_sqrt_n(data, indices, ids),
    RaggedTensorToSparse=lambda splits, values: parts_of(_ragged(splits, values).to_sparse()),
)


def _ragged(splits: Sequence[Tensor], values: Tensor) -> Any:
    return RaggedTensor.from_nested_row_splits(values, splits, validate=False)


@rule("SparseCross", hints="internal_type")
def _sparse_cross(
    indices: list[Tensor],
    values: list[Tensor],
    shapes: list[Tensor],
    dense: list[Tensor],
    *,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
) -> Any:
    inputs = [*map(SparseTensor, indices, values, shapes), *dense]
    return parts_of(crosses.as_in_graphs(inputs, hashed_output, num_buckets, hash_key).to_sparse())


@rule("RaggedCross")
def _ragged_cross(
    values: list[Tensor],
    splits: list[Tensor],
    indices: list[Tensor],
    entries: list[Tensor],
    shapes: list[Tensor],
    dense: list[Tensor],
    *,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_row_splits_type: Any,
) -> Any:
    kinds: dict[str, Any] = {
        "R": (_ragged([ends], flat) for flat, ends in zip(values, splits)),
        "S": map(SparseTensor, indices, entries, shapes),
        "D": iter(dense),
    }
    inputs = [next(kinds[letter]) for letter in input_order]
    result = crosses.as_in_graphs(inputs, hashed_output, num_buckets, hash_key)
    return result.values, math.cast(result.row_splits, out_row_splits_type)


@rule("RaggedGather")
def _ragged_gather(splits: Sequence[Tensor], values: Tensor, indices: Tensor) -> Any:
    result: Any = array.gather(_ragged(splits, values), array.reshape(indices, [-1]))
    counts = [
        math.reduce_prod(array.shape(indices, sizes.INT64)[:k])
        for k in range(1, sizes.rank_of("RaggedGather", indices))
    ]
    widths = sizes.dims(indices)[1:]
    outer = [
        math.cast(sizes.iota(count + 1) * sizes.as_tensor(width), splits[0].dtype)
        for count, width in zip(counts, widths)
    ]
    return [*outer, *result.nested_row_splits], result.flat_values


@rule("RaggedRange")
def _ragged_range(starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: Any) -> Any:
    result = creation.range(starts, limits, deltas, row_splits_dtype=Tsplits)
    return result.row_splits, result.values


@rule("RaggedTensorToTensor")
def _ragged_to_tensor(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    partitions: list[Tensor],
    *,
    row_partition_types: list[str],
) -> Tensor:
    pairs, count = list(zip(row_partition_types, partitions, strict=True)), None
    if row_partition_types[0] == "FIRST_DIM_SIZE":
        count = pairs.pop(0)[1]
    ragged: Any = values
    for level, (kind, partition) in reversed(list(enumerate(pairs))):
        if kind == "ROW_SPLITS":
            ragged = RaggedTensor.from_row_splits(ragged, partition, validate=False)
        elif kind == "VALUE_ROWIDS":
            above_kind, above = pairs[level - 1]
            rows = (
                count
                if level == 0
                else above[-1]
                if above_kind == "ROW_SPLITS"
                else array.size(above, above.dtype)
            )
            ragged = RaggedTensor.from_value_rowids(ragged, partition, rows, validate=False)
        else:
            raise NotImplementedError(
                f"RaggedTensorToTensor is not provided with row_partition_types {kind}."
            )
    known = static_value(shape)
    wanted = (
        None
        if shape.ndim == 0
        else shape
        if known is None
        else [None if n < 0 else n for n in known.tolist()]
    )
    return ragged.to_tensor(default, shape=wanted)  # type: ignore[no-any-return]
