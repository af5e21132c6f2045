"""How strings, tables, Examples, and sparse and ragged tensors are written."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._library.io.examples import features
from tf2jax_ctrl._library.io.examples.parsing import Parser
from tf2jax_ctrl._library.io.lookup.tables import StaticVocabularyTable
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._library.saved_model.writing.nodes import HOST_RULES
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.ragged import creation, crosses, partition

writers(
    "strings.",
    to_hash_bucket=lambda input, num_buckets: raw("StringToHashBucket", input, num_buckets=num_buckets),
    to_hash_bucket_fast=lambda input, num_buckets: raw(
        "StringToHashBucketFast", input, num_buckets=num_buckets
    ),
    to_hash_bucket_strong=lambda input, num_buckets, key: raw(
        "StringToHashBucketStrong", input, num_buckets=num_buckets, key=key
    ),
    regex_full_match=lambda input, pattern: raw("RegexFullMatch", input, pattern),
    reduce_join=lambda inputs, axis, keepdims, separator: raw(
        "ReduceJoin",
        inputs,
        array.range(array.rank(inputs) - 1, -1, -1) if axis is None else axis,
        keep_dims=keepdims,
        separator=separator,
    ),
)


@writes("strings.regex_replace")
def _regex_replace(input: Any, pattern: Any, rewrite: Any, replace_global: bool) -> Any:
    old, new = static_value(pattern), static_value(rewrite)
    if old is None or new is None:
        return raw("RegexReplace", input, pattern, rewrite, replace_global=replace_global)
    return raw(
        "StaticRegexReplace", input, pattern=old.item(), rewrite=new.item(), replace_global=replace_global
    )


@writes("strings.split")
def _split(x: Any, sep: Any, maxsplit: int) -> Any:
    indices, words, _ = raw("StringSplitV2", array.reshape(x, [-1]), sep, maxsplit=maxsplit)
    rows = array.reshape(indices, [-1, 2])[:, 0]
    lengths = segments.unsorted_segment_sum(array.ones_like(rows), rows, array.size(x))
    return array.pad(math.cumsum(lengths), [[1, 0]]), words


@writes("strings.ragged_ngrams")
def _ngrams(values: Any, splits: Any, options: Any) -> Any:
    widths, separator, ends, most, keeps_short = options
    pads = dict(zip(("left_pad", "right_pad"), ends or ("", "")), pad_width=(most or -1) if ends else 0)
    attrs = {"separator": separator, "ngram_widths": widths, "preserve_short_sequences": keeps_short}
    return raw("StringNGrams", values, splits, **attrs, **pads)


# Tables. In the ops that are methods, the table is `self`.


@writes("lookup.find")
def _find(table: Any, keys: Any, default: Any) -> Any:
    if not isinstance(table, StaticVocabularyTable):
        return raw("LookupTableFindV2", table, keys, default)
    text = keys if keys.dtype is dtypes.string else raw("AsString", keys)
    hashed = raw("StringToHashBucketFast", text, num_buckets=table._buckets) + len(table._entries)
    ids = raw("LookupTableFindV2", table, keys, default)
    return array.where(math.equal(ids, default), hashed, ids)


def _changed(op: str, table: Any, *inputs: Any) -> None:
    raw(
        op,
        table,
        *(convert_to_tensor(x, dtype) for x, dtype in zip(inputs, (table.key_dtype, table.value_dtype))),
    )


writers(
    "lookup.",
    size=lambda self: raw("LookupTableSizeV2", self) + getattr(self, "_buckets", 0),
    export=lambda self, key_shape, value_shape: raw(
        "LookupTableExportV2", self, Tkeys=self.key_dtype, Tvalues=self.value_dtype
    ),
    insert=lambda self, keys, values: _changed("LookupTableInsertV2", self, keys, values),
    remove=lambda self, keys: _changed("LookupTableRemoveV2", self, keys),
)
writes("saved_model.confined")(lambda folder, filename: filename)


def _parse(parser: Parser, records: Any, *defaults: Any) -> list[Any]:
    """The results are those of each feature's reader, in the order of the readers."""
    if parser.message != "Example":
        raise NotImplementedError("it parses a SequenceExample")
    wanted, given = parser.groups[0] or {}, iter(defaults)
    sparse: dict[str, Any] = {}
    dense: dict[str, Any] = {}
    for (_, key), reader in parser.readers.items():
        feature = wanted[key]
        dtype, default = dtypes.as_dtype(feature.dtype), next(given) if reader.inputs else None
        if isinstance(feature, features.VarLenFeature):
            sparse[key] = dtype
        elif isinstance(feature, features.FixedLenFeature):
            empty = array.zeros([0], dtype)
            dense[key] = (
                feature.shape,
                empty if default is None else array.reshape(default, list(feature.shape)),
            )
        elif isinstance(feature, features.FixedLenSequenceFeature):
            dense[key] = [None, *feature.shape], array.zeros([], dtype) if default is None else default
        else:
            raise NotImplementedError(f"{key!r} is a {type(feature).__name__}")
    keys = [np.array([key.encode() for key in group], object) for group in ((), sparse, dense, ())]
    attrs = {"num_sparse": len(sparse), "sparse_types": list(sparse.values())}
    attrs |= {
        "dense_shapes": [x[0] for x in dense.values()],
        "ragged_value_types": [],
        "ragged_split_types": [],
    }
    outputs = raw("ParseExampleV2", records, *keys, [x[1] for x in dense.values()], **attrs)
    results = {key: outputs[k : 3 * len(sparse) : len(sparse)] for k, key in enumerate(sparse)}
    results |= {key: [x] for key, x in zip(dense, outputs[3 * len(sparse) :])}
    return [x for _, key in parser.readers for x in results[key]]


HOST_RULES[Parser] = _parse


@writes("sparse.scattered")
def _to_dense(indices: Any, values: Any, shape: Any, default: Any, validate: bool) -> Any:
    return raw("SparseToDense", indices, shape, values, default, validate_indices=validate)


@writes("ragged.rowids_of")
def _row_ids(splits: Any, values: Any) -> Any:
    places = array.range(array.shape(values, splits.dtype)[0])
    return array.searchsorted(splits[1:], places, "right", splits.dtype)


@writes("ragged.padded")
def _padded(values: Any, nested_splits: Any, default: Any, sizes: Any) -> Any:
    shape = array.concat([math.cast(sizes, dtypes.int64), array.shape(values, dtypes.int64)[1:]], 0)
    kinds = ["ROW_SPLITS"] * len(nested_splits)
    return raw("RaggedTensorToTensor", shape, values, default, list(nested_splits), row_partition_types=kinds)


@writes("sparse.order")
def _order(indices: Any) -> Any:
    shape = math.maximum(math.reduce_max(indices, 0), 0) + 1
    return raw("SparseReorder", indices, array.range(array.shape(indices, dtypes.int64)[0]), shape)[1]


@writes("sparse.product")
def _product(rows: Any, inner: Any, values: Any, dense: Any, nrows: Any) -> Any:
    return segments.unsorted_segment_sum(values[:, None] * array.gather(dense, inner), rows, nrows)


def _spans(fn: Any, starts: Any, lengths: Any) -> Any:
    starts, lengths = (math.cast(x, dtypes.int64) for x in (starts, lengths))
    return raw("RaggedRange", starts, starts + lengths, 1)[1]


HOST_RULES[partition._spanned] = _spans
HOST_RULES[creation._ranges] = lambda fn, *bounds: raw("RaggedRange", *bounds)[::-1]


def _cross(crossing: crosses.Crossing, *tensors: Any) -> Any:
    count, (buckets, key) = crossing.count, crossing.hashing or (0, 0)
    if not crossing.hashing and static_value(tensors[-1]) != b"_X_":
        raise NotImplementedError("it has a separator of its own")
    values = [math.cast(x, dtypes.int64) if x.dtype.is_integer else x for x in tensors[:count]]
    splits = list(tensors[count : 2 * count])
    narrow = all(x.dtype is dtypes.int32 for x in splits)
    return raw(
        "RaggedCross", values, splits, [], [], [], [],
        input_order="R" * count, hashed_output=bool(crossing.hashing), num_buckets=buckets,
        hash_key=(key + 2**63) % 2**64 - 2**63,
        out_values_type=dtypes.int64 if crossing.hashing else dtypes.string,
        out_row_splits_type=dtypes.int32 if narrow else dtypes.int64,
    )  # fmt: skip


HOST_RULES[crosses.Crossing] = _cross
