"""`RaggedTensor`: values that are cut into rows of different lengths. The values may be ragged in turn."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._public import known_in
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.ragged import padding as pads
from tf2jax_ctrl._ops.ragged.operators import RaggedOperators
from tf2jax_ctrl._ops.ragged.partition import RowPartition, rowids_of, uniform
from tf2jax_ctrl._ops.shape_rules import integers
from tf2jax_ctrl._ops.sizes import INT64, Size, as_tensor, dim, dims, known, positive_axis, rank_of
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse

Values = Any  # a Tensor or a RaggedTensor
Name = str | None


@known_in("ops.ragged.ragged_tensor")  # Keras knows it by this
class RaggedTensor(RaggedOperators, CompositeTensor):
    """Make one with `tf.ragged.constant` or a `from_` method."""

    is_tensor_like = True
    _row_partition: RowPartition

    def __init__(self, values: Values, row_partition: RowPartition, internal: bool = False) -> None:
        if not internal:
            raise ValueError(
                "The constructor is private. Use a factory such as RaggedTensor.from_row_lengths."
            )
        values.shape.with_rank_at_least(1)
        if isinstance(values, RaggedTensor) and values._row_partition.dtype is not row_partition.dtype:
            raise ValueError("The row splits have different dtypes. Use with_row_splits_dtype on the values.")
        self._values, self._row_partition = values, row_partition

    @classmethod
    def _from_row_partition(cls, values: Values, row_partition: RowPartition, validate: bool = True) -> Any:
        result = cls(as_values(values), row_partition, internal=True)
        if validate:
            message = "RaggedTensor: the rows must hold exactly as many items as there are values."
            sizes.require_same(row_partition.nvals(), nrows_of(result.values), message)
        return result

    @classmethod
    def _from(cls, make: Callable[..., RowPartition], values: Values, validate: bool, *args: Any) -> Any:
        if not isinstance(validate, bool):
            raise TypeError(f"validate must be a bool, not {validate!r}.")
        hint = values._row_partition.dtype if isinstance(values, RaggedTensor) else None
        return cls._from_row_partition(values, make(*args, validate=validate, dtype_hint=hint), validate)

    @classmethod
    def from_row_splits(
        cls, values: Values, row_splits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        return cls._from(RowPartition.from_row_splits, values, validate, row_splits)

    @classmethod
    def from_row_lengths(
        cls, values: Values, row_lengths: Any, name: Name = None, validate: bool = True
    ) -> Any:
        return cls._from(RowPartition.from_row_lengths, values, validate, row_lengths)

    @classmethod
    def from_row_limits(
        cls, values: Values, row_limits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        return cls._from(RowPartition.from_row_limits, values, validate, row_limits)

    @classmethod
    def from_row_starts(
        cls, values: Values, row_starts: Any, name: Name = None, validate: bool = True
    ) -> Any:
        values = as_values(values)
        return cls._from(RowPartition.from_row_starts, values, validate, row_starts, nrows_of(values))

    @classmethod
    def from_value_rowids(
        cls, values: Values, value_rowids: Any, nrows: Any = None, name: Name = None, validate: bool = True
    ) -> Any:
        values = as_values(values)
        values.shape[:1].assert_is_compatible_with(convert_to_tensor(value_rowids).shape)
        return cls._from(RowPartition.from_value_rowids, values, validate, value_rowids, nrows)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Values,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: Name = None,
    ) -> Any:
        values = as_values(values)
        given = uniform_row_length, nrows_of(values), nrows
        return cls._from(RowPartition.from_uniform_row_length, values, validate, *given)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Values, nested_row_splits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        return _nested(cls.from_row_splits, flat_values, validate, nested_row_splits)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Values, nested_row_lengths: Any, name: Name = None, validate: bool = True
    ) -> Any:
        return _nested(cls.from_row_lengths, flat_values, validate, nested_row_lengths)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Values,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: Name = None,
        validate: bool = True,
    ) -> Any:
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        return _nested(cls.from_value_rowids, flat_values, validate, nested_value_rowids, counts)

    @classmethod
    def from_tensor(
        cls,
        tensor: TensorLike,
        lengths: Any = None,
        padding: TensorLike = None,
        ragged_rank: int = 1,
        name: Name = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """The rows of a dense tensor: whole, cut to `lengths`, or without the `padding` at their ends.

        Those apply to the last ragged axis. `lengths` may also be a list with a vector for each ragged axis.
        """
        tensor, dtype = convert_to_tensor(tensor), as_tensor(0, dtypes.as_dtype(row_splits_dtype)).dtype
        nested = isinstance(lengths, list | tuple) and lengths and convert_to_tensor(lengths[0]).shape.rank
        if (lengths is not None and padding is not None) or ragged_rank < 1:
            raise ValueError(
                "from_tensor: pass lengths or padding, not both, and a ragged_rank of at least 1."
            )
        if nested and ragged_rank not in (1, len(lengths)):
            raise ValueError(
                f"from_tensor: ragged_rank is {ragged_rank}, but there are {len(lengths)} lengths."
            )
        tensor.shape.with_rank_at_least(1 + (len(lengths) if nested else ragged_rank))
        if nested:
            partitions = [RowPartition.from_row_lengths(each).with_dtype(dtype) for each in lengths]
            places = pads.coordinates(partitions[-1].offsets_in_rows(), partitions)
            return partitioned(array.gather_nd(tensor, places), partitions)
        if ragged_rank > 1:
            rows = cls.from_tensor(sizes.merged(tensor, 0, 1), lengths, padding, ragged_rank - 1, None, dtype)
            return partitioned(rows, [uniform(dim(tensor, 1), dim(tensor), dtype)])
        if lengths is None and padding is None:
            return partitioned(sizes.merged(tensor, 0, 1), [uniform(dim(tensor, 1), dim(tensor), dtype)])
        lengths = (
            pads.unpadded_lengths(tensor, padding)
            if lengths is None
            else convert_to_tensor(lengths, None, dtype)
        )
        if not lengths.dtype.is_integer:
            raise TypeError(f"from_tensor: lengths must be integers, not {lengths.dtype.name}. Use tf.cast.")
        tensor.shape[:1].assert_is_compatible_with(lengths.shape)
        lengths = math.clip_by_value(math.cast(lengths, dtype), 0, as_tensor(dim(tensor, 1), dtype))
        values = array.boolean_mask(tensor, sizes.iota(dim(tensor, 1), dtype) < lengths[:, None])
        return cls.from_row_lengths(values, lengths, validate=False)

    @classmethod
    def from_sparse(cls, st_input: Any, name: Name = None, row_splits_dtype: Any = dtypes.int64) -> Any:
        """The rows of a sparse matrix whose entries fill each row from its start."""
        sparse = as_sparse("from_sparse", st_input)
        sparse.set_shape(sparse.shape.with_rank(2))
        rows, nrows = math.cast(sparse.indices[:, 0], row_splits_dtype), sparse._sizes("from_sparse")[0]
        result = cls.from_value_rowids(sparse.values, rows, nrows)
        places = pads.coordinates(sparse.values, result._nested_row_partitions)
        sizes.require(
            places == sparse.indices, "from_sparse: the SparseTensor is not right-ragged: a row has a gap."
        )
        return result

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        rows = self._row_partition
        return [rows.static_nrows, rows.static_uniform_row_length] + self._values.shape[1:]

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def values(self) -> Values:
        return self._values

    @property
    def flat_values(self) -> Tensor:
        return self._levels()[-1]._values

    @property
    def ragged_rank(self) -> int:
        return len(self._levels())

    @property
    def row_splits(self) -> Tensor:
        return self._row_partition.row_splits()

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level.row_splits for level in self._levels())

    @property
    def uniform_row_length(self) -> Tensor | None:
        return self._row_partition.uniform_row_length()

    def _levels(self) -> list["RaggedTensor"]:
        return [self, *(self._values._levels() if isinstance(self._values, RaggedTensor) else ())]

    @property
    def _nested_row_partitions(self) -> tuple[RowPartition, ...]:
        return tuple(level._row_partition for level in self._levels())

    def nrows(self, out_type: Any = None, name: Name = None) -> Tensor:
        return as_tensor(nrows_of(self), out_type or self.row_splits.dtype)

    def row_starts(self, name: Name = None) -> Tensor:
        return self._row_partition.row_starts()

    def row_limits(self, name: Name = None) -> Tensor:
        return self._row_partition.row_limits()

    def row_lengths(self, axis: int = 1, name: Name = None) -> Any:
        """The lengths along `axis`, in a tensor with the shape of the axes before it."""
        axis = axis if axis in (0, 1) else positive_axis("row_lengths", axis, self.shape.rank)
        if axis < 2:
            return self._row_partition.row_lengths() if axis else self.nrows()
        if isinstance(self._values, RaggedTensor):
            return self.with_values(self._values.row_lengths(axis - 1))
        *outer, length = dims(self._values)[:axis]
        return self.with_values(array.fill(outer, as_tensor(length, self.row_splits.dtype)))

    def nested_row_lengths(self, name: Name = None) -> tuple[Tensor, ...]:
        return tuple(level.row_lengths() for level in self._levels())

    def value_rowids(self, name: Name = None) -> Tensor:
        values = self._values
        return rowids_of(self.row_splits, values.row_limits() if isinstance(values, RaggedTensor) else values)

    def nested_value_rowids(self, name: Name = None) -> tuple[Tensor, ...]:
        return tuple(level.value_rowids() for level in self._levels())

    def _bounds(self) -> list[Size]:
        """The sizes of the partitioned axes in the smallest dense tensor that holds every row."""
        return [nrows_of(self), *map(sizes.longest, self.nested_row_lengths())]

    def bounding_shape(self, axis: Any = None, name: Name = None, out_type: Any = None) -> Tensor:
        """The smallest dense shape that holds every row, or some of its sizes."""
        bounds = array.concat([as_tensor(self._bounds()), array.shape(self.flat_values, INT64)[1:]], 0)
        bounds = math.cast(bounds, out_type or self.row_splits.dtype)
        return bounds if axis is None else array.gather(bounds, axis)

    def with_values(self, new_values: Values) -> "RaggedTensor":
        new_values = as_values(new_values)
        self._values.shape[:1].assert_is_compatible_with(new_values.shape.with_rank_at_least(1)[:1])
        return partitioned(new_values, [self._row_partition])

    def with_flat_values(self, new_values: Values) -> "RaggedTensor":
        *outer, inner = self._levels()
        return partitioned(inner.with_values(new_values), [level._row_partition for level in outer])

    def with_row_splits_dtype(self, dtype: Any) -> "RaggedTensor":
        return partitioned(self.flat_values, [rows.with_dtype(dtype) for rows in self._nested_row_partitions])

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Values:
        """The axes from `outer_axis` to `inner_axis` as one."""
        outer, inner = (
            positive_axis("merge_dims", axis, self.shape.rank) for axis in (outer_axis, inner_axis)
        )
        if outer > inner:
            raise ValueError(f"merge_dims: outer_axis ({outer}) must not come after inner_axis ({inner}).")
        return _merged(self, outer, inner)

    def to_tensor(self, default_value: TensorLike = None, name: Name = None, shape: Any = None) -> Tensor:
        """The rows, padded with `default_value` or cut short to fit `shape`. A None there is the bound."""
        depth, flat = self.ragged_rank + 1, self.flat_values
        given = pads.requested_sizes(shape, depth, flat)
        own = [self._row_partition.static_nrows, *(known(p._uniform) for p in self._nested_row_partitions)]
        wanted = [*map(pads.fitted, given, own, self._bounds())]
        default = array.zeros([], self.dtype) if default_value is None else default_value
        default = convert_to_tensor(default, self.dtype)
        result = pads.padded(flat, self.nested_row_splits, default, as_tensor(wanted))
        result.set_shape([known(size) for size in wanted] + flat.shape[1:])
        if isinstance(shape, list | tuple | TensorShape) and shape:
            result.set_shape([size if type(size) is int and size >= 0 else None for size in shape])
        return result

    def to_sparse(self, name: Name = None) -> SparseTensor:
        rows = deepened(self, rank_of("to_sparse", self) - 1)
        places = pads.coordinates(rows.flat_values, rows._nested_row_partitions)
        return SparseTensor(places, rows.flat_values, [*self._bounds(), *dims(self.flat_values)[1:]])

    def _arrays(self, action: str) -> list[np.ndarray]:
        found = [static_value(part) for part in (self.flat_values, *self.nested_row_splits)]
        if any(part is None for part in found):
            raise ValueError(
                f"RaggedTensor.{action}() is only supported in eager mode: a graph has no values."
            )
        return [part for part in found if part is not None]

    def numpy(self) -> np.ndarray:
        """An array, which is of objects from the first axis on whose rows differ in length."""
        values, *nested = self._arrays("numpy")
        values = values.copy()
        for splits in reversed(nested):
            values = pads.as_array(values, splits.tolist())
        return values

    def to_list(self) -> list[Any]:
        items, *nested = (part.tolist() for part in self._arrays("to_list"))
        for splits in reversed(nested):
            items = [items[start:limit] for start, limit in zip(splits, splits[1:])]
        return items

    @property
    def _type_spec(self) -> Any:
        return OPERATORS["ragged_spec"](self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    def _shape_invariant_to_type_spec(self, shape: Any) -> Any:
        return OPERATORS["ragged_spec"](shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    def __iter__(self) -> Iterator[Values]:
        if self.shape[0] is None:
            raise _errors.OperatorNotAllowedInGraphError(
                "Python cannot iterate over a RaggedTensor whose number of rows is unknown. Use tf.map_fn."
            )
        return (self[row] for row in range(self.shape[0]))

    def __repr__(self) -> str:
        try:
            return f"<tf.RaggedTensor {pads.shown(self.numpy())}>"
        except ValueError:
            return f"tf.RaggedTensor(values={self._values!s}, row_splits={self.row_splits!s})"


def _nested(make: Callable[..., Any], values: Values, validate: bool, *encodings: Sequence[Any]) -> Values:
    if any(isinstance(each, Tensor) for each in encodings):
        raise TypeError("A nested partition must be a list of tensors, one for each ragged axis.")
    for arguments in reversed(list(zip(*encodings, strict=True))):
        values = make(values, *arguments, validate=validate)
    return values


def _merged(value: Values, outer: int, inner: int) -> Values:
    if outer == inner or not isinstance(value, RaggedTensor):
        return sizes.merged(value, outer, inner)
    if outer == 0:
        return _merged(value.values, 0, inner - 1)
    if outer > 1:
        return value.with_values(_merged(value.values, outer - 1, inner - 1))
    items = as_rows(value.values, value.row_splits.dtype)
    joined = partitioned(items.values, [RowPartition(array.gather(items.row_splits, value.row_splits))])
    return _merged(joined, 1, inner - 1)


def constant_axes(op: str, axis: TensorLike, rank: int | None) -> set[int]:
    """One axis or several. They decide whether a result is ragged, so a graph must know them."""
    axes = integers(op, "the axis", axis)
    if axes is None or None in axes:
        raise ValueError(f"{op}: for a ragged tensor the axis must be a constant.")
    return {positive_axis(op, each, rank) for each in axes}


def is_ragged(value: Any) -> bool:
    return isinstance(value, RaggedTensor)


def as_values(value: Any, dtype: Any = None, dtype_hint: Any = None) -> Values:
    """A ragged tensor as it is, and anything else as a tensor."""
    if not isinstance(value, RaggedTensor):
        return convert_to_tensor(value, dtype, dtype_hint)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(f"The RaggedTensor is {value.dtype.name}, not {dtype!r}. Use tf.cast.")
    return value


def nrows_of(values: Values) -> Size:
    values.shape.with_rank_at_least(1)
    return values._row_partition._nrows() if isinstance(values, RaggedTensor) else dim(values)


def partitioned(values: Values, partitions: Sequence[RowPartition]) -> Any:
    """`values` in rows, and those in rows. The outermost partition comes first. Nothing is checked."""
    for partition in reversed(partitions):
        values = RaggedTensor(values, partition, internal=True)
    return values


def as_rows(value: Values, dtype: DType = INT64) -> RaggedTensor:
    """A ragged tensor as it is, and a dense one with a uniform partition."""
    return (
        value if isinstance(value, RaggedTensor) else RaggedTensor.from_tensor(value, row_splits_dtype=dtype)
    )


def deepened(value: Values, ragged_rank: int, dtype: DType = INT64) -> Any:
    """The same value with at least `ragged_rank` partitioned axes."""
    if ragged_rank < 1:
        return value
    rows = as_rows(value, dtype)
    return rows.with_values(deepened(rows.values, ragged_rank - 1, rows.row_splits.dtype))


def splits_dtype(op: str, *values: Any) -> DType:
    """The one dtype that the ragged tensors among `values` have for their splits."""
    found = {value.row_splits.dtype for value in values if isinstance(value, RaggedTensor)}
    if len(found) > 1:
        raise ValueError(
            f"{op}: the row splits have different dtypes. Use with_row_splits_dtype on an input."
        )
    return found.pop() if found else INT64
