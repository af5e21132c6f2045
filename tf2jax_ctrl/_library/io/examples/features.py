"""How a feature is to be parsed."""

from typing import Any, NamedTuple

from tf2jax_ctrl._core import dtypes


class FixedLenFeature(NamedTuple):
    """A dense tensor of one shape. Without a default, each record must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of elements of one shape, padded to the longest in the batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a sparse tensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A sparse tensor whose indices are features too: one key, and one size, for each axis."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _RaggedFeature(NamedTuple):
    dtype: Any
    value_key: str | None
    partitions: Any
    row_splits_dtype: Any
    validate: bool


class RaggedFeature(_RaggedFeature):
    """A ragged tensor. `partitions`, outermost first, say how the values fall into rows.

    They are always checked, whatever `validate` says.
    """

    class RowSplits(NamedTuple):
        key: str

    class RowLengths(NamedTuple):
        key: str

    class RowStarts(NamedTuple):
        key: str

    class RowLimits(NamedTuple):
        key: str

    class ValueRowIds(NamedTuple):
        key: str

    class UniformRowLength(NamedTuple):
        length: int

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> "RaggedFeature":
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (value_key and isinstance(value_key, str)):
            raise ValueError(f"RaggedFeature: value_key must be a name, not {value_key!r}.")
        if dtype not in (dtypes.float32, dtypes.int64, dtypes.string):
            raise ValueError(f"RaggedFeature: dtype must be float32, int64 or string, not {dtype.name}.")
        if row_splits_dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(
                f"RaggedFeature: row_splits_dtype must be int32 or int64, not {row_splits_dtype.name}."
            )
        kinds = (
            cls.RowSplits,
            cls.RowLengths,
            cls.RowStarts,
            cls.RowLimits,
            cls.ValueRowIds,
            cls.UniformRowLength,
        )
        if not isinstance(partitions, list | tuple) or not all(
            isinstance(each, kinds) for each in partitions
        ):
            raise TypeError(
                f"RaggedFeature: partitions must list such as RaggedFeature.RowSplits: {partitions!r}."
            )
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)
