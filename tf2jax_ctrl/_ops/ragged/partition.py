"""`RowPartition`: how a run of values is cut into rows."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import index_dtype
from tf2jax_ctrl._ops.sizes import (
    INT64,
    Size,
    as_size,
    as_tensor,
    dim,
    iota,
    known,
    larger,
    longest,
    positions,
    require,
    require_same,
    runs,
)


def _encoding(what: str, value: TensorLike, dtype: Any, hint: Any, rank: int = 1) -> Tensor:
    keeps_own = isinstance(value, np.ndarray) and value.dtype == np.int32
    tensor = convert_to_tensor(value, dtype, None if keeps_own else hint or INT64)
    if tensor.dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"{what} must have dtype int32 or int64, not {tensor.dtype.name}. Use tf.cast.")
    if tensor.shape.rank not in (None, rank):
        raise ValueError(f"{what} must have rank {rank}, not the shape {tensor.shape}.")
    tensor.set_shape([None] * rank)
    return tensor


def _refusal(message: str) -> Exception:
    """TensorFlow finds these faults in Python if it runs eagerly, and by an assertion in a graph."""
    return invalid_argument(message) if context.in_function else ValueError(message)


def _require_sorted(what: str, vector: Tensor) -> None:
    require(vector >= 0, f"RaggedTensor: {what} must not be negative.")
    require(vector[1:] >= vector[:-1], f"RaggedTensor: {what} must be sorted.")


def _rowids(xp: Namespace, splits: Array, *, count: int) -> Array:
    ends = xp.bincount(splits[1:-1], **{"minlength" if xp is np else "length": count + 1})
    return xp.cumsum(ends[:count]).astype(splits.dtype)


@operation("ragged.rowids_of", shape=lambda splits, values: TensorSpec([values.shape[0]], splits.dtype))
def rowids_of(splits: Tensor, values: Tensor) -> Tensor:
    """The row of each of `values`. Their shape gives the result's, so this compiles."""
    return apply(_rowids, splits, count=values.shape[0])


def _spanned(starts: Array, lengths: Array) -> list[Array]:
    return [runs(starts, lengths)]


def spans(starts: Tensor, lengths: Tensor) -> Tensor:
    """`lengths[i]` consecutive positions from each of `starts`."""
    (found,) = positions("Ragged indexing", _spanned, [starts, lengths], [None])
    return math.cast(found, starts.dtype)


class RowPartition(CompositeTensor):
    """Row `i` holds the values from `row_splits[i]` up to `row_splits[i + 1]`.

    A uniform partition also knows that its rows have one length, so its axis has a size, and may broadcast.
    """

    def __init__(self, row_splits: Tensor, uniform: Size | None = None) -> None:
        self._splits, self._uniform = row_splits, uniform

    @classmethod
    def from_row_splits(
        cls, row_splits: TensorLike, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> "RowPartition":
        splits = _encoding("row_splits", row_splits, dtype, dtype_hint)
        if splits.shape[0] == 0:
            raise ValueError("row_splits may not be empty. For no rows, pass [0].")
        if validate:
            require(splits[0] == 0, "RaggedTensor: row_splits[0] must be zero.")
            _require_sorted("row_splits", splits)
        return cls(splits)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: TensorLike, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> "RowPartition":
        lengths = _encoding("row_lengths", row_lengths, dtype, dtype_hint)
        if validate:
            require(lengths >= 0, "RaggedTensor: row_lengths must not be negative.")
        return cls.from_row_limits(math.cumsum(lengths), validate=False)

    @classmethod
    def from_row_limits(
        cls, row_limits: TensorLike, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> "RowPartition":
        limits = _encoding("row_limits", row_limits, dtype, dtype_hint)
        return cls.from_row_splits(array.concat([array.zeros([1], limits.dtype), limits], 0), validate)

    @classmethod
    def from_row_starts(
        cls,
        row_starts: TensorLike,
        nvals: TensorLike,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> "RowPartition":
        starts = _encoding("row_starts", row_starts, dtype, dtype_hint)
        return cls.from_row_splits(
            array.concat([starts, as_tensor([as_size(nvals)], starts.dtype)], 0), validate
        )

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: TensorLike,
        nrows: TensorLike = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> "RowPartition":
        ids = _encoding("value_rowids", value_rowids, dtype, dtype_hint)
        needed = longest(ids[-1:] + 1)
        count = needed if nrows is None else as_size(nrows)
        if isinstance(count, int) and count < (known(needed) or 0):
            raise _refusal(f"Expected nrows >= value_rowids[-1] + 1 and nrows >= 0, but nrows is {count}.")
        if validate:
            _require_sorted("value_rowids", ids)
            require(needed <= count, "RaggedTensor: nrows must be above each of value_rowids.")
        return cls(array.searchsorted(ids, iota(count + 1, ids.dtype), out_type=ids.dtype))

    @classmethod
    def from_uniform_row_length(
        cls,
        uniform_row_length: TensorLike,
        nvals: TensorLike = None,
        nrows: TensorLike = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> "RowPartition":
        if nrows is None and nvals is None:
            raise ValueError("from_uniform_row_length needs nvals or nrows.")
        given = _encoding("uniform_row_length", uniform_row_length, dtype, dtype_hint, rank=0)
        length = as_size(given)
        count = as_size(nvals) // larger(length, 1) if nrows is None else as_size(nrows)
        if validate:
            fits = (length >= 0) & (nvals is None or count * length == as_size(nvals))
            message = "RaggedTensor: uniform_row_length times nrows must be the number of values."
            if fits is False:
                raise _refusal(message)
            require(fits, message)
        return uniform(length, count, given.dtype)

    @property
    def dtype(self) -> DType:
        return self._splits.dtype

    def row_splits(self) -> Tensor:
        return self._splits

    def row_starts(self) -> Tensor:
        return self._splits[:-1]

    def row_limits(self) -> Tensor:
        return self._splits[1:]

    def row_lengths(self) -> Tensor:
        return self._splits[1:] - self._splits[:-1]

    def value_rowids(self) -> Tensor:
        return rowids_of(self._splits, self.offsets_in_rows())

    def offsets_in_rows(self) -> Tensor:
        return spans(array.zeros_like(self.row_starts()), self.row_lengths())

    def _nrows(self) -> Size:
        return dim(self._splits) - 1

    def nrows(self) -> Tensor:
        return as_tensor(self._nrows(), self.dtype)

    def nvals(self) -> Tensor:
        return self._splits[-1]

    def is_uniform(self) -> bool:
        return self._uniform is not None

    def uniform_row_length(self) -> Tensor | None:
        return None if self._uniform is None else as_tensor(self._uniform, self.dtype)

    @property
    def static_nrows(self) -> int | None:
        count = self._splits.shape[0]
        return None if count is None else count - 1

    @property
    def static_nvals(self) -> int | None:
        splits = static_value(self._splits)
        return None if splits is None else int(splits[-1])

    @property
    def static_uniform_row_length(self) -> int | None:
        return known(self._uniform)

    def with_dtype(self, dtype: Any) -> "RowPartition":
        if dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"The dtype of row splits must be int32 or int64, not {dtype!r}.")
        dtype = index_dtype("with_dtype", dtype)
        return self if dtype is self.dtype else RowPartition(math.cast(self._splits, dtype), self._uniform)

    def _merged(self, other: "RowPartition", op: str) -> "RowPartition":
        """One of two partitions, after a check that they are the same."""
        require_same(self._splits, other._splits, f"{op}: the inputs must have identical ragged splits.")
        return self if self.is_uniform() or not other.is_uniform() else other

    @property
    def _type_spec(self) -> "RowPartitionSpec":
        return RowPartitionSpec(TensorShape([self.static_nrows, known(self._uniform)]), self.dtype)

    def __repr__(self) -> str:
        if self._uniform is not None:
            return f"tf.RowPartition(nrows={self._nrows()}, uniform_row_length={self._uniform})"
        return f"tf.RowPartition(row_splits={self._splits})"


class RowPartitionSpec(TypeSpec):
    """What is known of the number of rows and of their one length."""

    def __init__(self, shape: TensorShape, dtype: DType) -> None:
        self._shape, self.dtype = shape, dtype

    @property
    def value_type(self) -> Any:
        return RowPartition

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self.dtype

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec([None if self._shape[0] is None else self._shape[0] + 1], self.dtype)

    def _to_components(self, value: RowPartition) -> Tensor:
        return value.row_splits()

    def _from_components(self, components: Any) -> RowPartition:
        return RowPartition(convert_to_tensor(components), self._shape[1])


def uniform(length: Size, nrows: Size, dtype: DType) -> RowPartition:
    return RowPartition(iota(nrows + 1, dtype) * as_tensor(length, dtype), length)


def row_splits_to_segment_ids(splits: TensorLike, name: str | None = None, out_type: Any = None) -> Tensor:
    """The row of each value."""
    ids = RowPartition.from_row_splits(splits, validate=False).value_rowids()
    return ids if out_type is None else math.cast(ids, out_type)


def segment_ids_to_row_splits(
    segment_ids: TensorLike, num_segments: TensorLike = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """The splits of rows whose values have these sorted ids."""
    splits = RowPartition.from_value_rowids(segment_ids, num_segments).row_splits()
    return splits if out_type is None else math.cast(splits, out_type)
