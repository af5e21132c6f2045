"""`DynamicRaggedShape`, which `tf.shape` gives for a ragged tensor."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.extension import ExtensionType
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import sizes
from tf2jax_ctrl._ops.ragged.partition import RowPartition, uniform
from tf2jax_ctrl._ops.ragged.tensor import as_values, is_ragged
from tf2jax_ctrl._ops.sizes import INT64, Size, as_size, as_tensor, known


class DynamicRaggedShape(ExtensionType):
    """The partitions of a ragged tensor, and the shape of its flat values."""

    _row_partitions: tuple[RowPartition, ...]
    _inner_shape: Tensor
    _static_inner_shape: TensorShape

    def __init__(
        self,
        row_partitions: Sequence[RowPartition],
        inner_shape: Any,
        dtype: Any = None,
        validate: bool = False,
        static_inner_shape: Any = None,
    ) -> None:
        if not all(isinstance(rows, RowPartition) for rows in row_partitions):
            raise TypeError(f"row_partitions must be a list of RowPartitions, not {row_partitions!r}.")
        inner = sizes.as_sizes(inner_shape)
        dtype = dtype or getattr((*row_partitions, inner_shape)[0], "dtype", INT64)
        self._row_partitions = tuple(rows.with_dtype(dtype) for rows in row_partitions)
        self._inner_shape = as_tensor(inner, dtype)
        self._static_inner_shape = TensorShape([known(size) for size in inner]).merge_with(static_inner_shape)
        for rows, count in zip(row_partitions, [*(rows._nrows() for rows in row_partitions[1:]), *inner]):
            message = "DynamicRaggedShape: each partition must hold as many items as the next axis has."
            if None is not rows.static_nvals != known(count) is not None:
                raise ValueError(message)
            if validate:
                sizes.require_same(rows.nvals(), count, message)

    @classmethod
    def from_tensor(cls, t: Any, dtype: Any = None) -> "DynamicRaggedShape":
        t = as_values(t)
        if is_ragged(t):
            return cls(t._nested_row_partitions, sizes.dims(t.flat_values), dtype)
        return cls([], sizes.dims(t), dtype)

    @classmethod
    def from_row_partitions(cls, row_partitions: Sequence[RowPartition], dtype: Any = None) -> Any:
        if not row_partitions:
            raise ValueError("from_row_partitions needs at least one partition.")
        return cls(row_partitions, [row_partitions[-1].nvals()], dtype)

    @classmethod
    def from_lengths(
        cls, lengths: Sequence[Any], num_row_partitions: Any = None, dtype: Any = dtypes.int64
    ) -> Any:
        """From a size for each axis, or for a ragged one a tuple with the length of each row."""
        ragged = [axis for axis, length in enumerate(lengths) if isinstance(length, tuple | list)]
        depth = max(ragged, default=0) if num_row_partitions is None else num_row_partitions
        if 0 in ragged or not max(ragged, default=0) <= depth < max(len(lengths), 1):
            raise ValueError(
                f"from_lengths: {lengths} cannot have {depth} partitions, or a ragged first axis."
            )
        count, partitions = lengths[0] if lengths else None, []
        for axis, length in enumerate(lengths[1 : depth + 1], 1):
            if axis in ragged and len(length) != count:
                raise ValueError(f"from_lengths: axis {axis} has {count} rows, but {len(length)} lengths.")
            partitions.append(
                RowPartition.from_row_lengths(length) if axis in ragged else uniform(length, count, INT64)
            )
            count = sum(length) if axis in ragged else count * length
        return cls(partitions, [count, *lengths[depth + 1 :]] if lengths else [], dtype)

    @property
    def row_partitions(self) -> tuple[RowPartition, ...]:
        return self._row_partitions

    @property
    def num_row_partitions(self) -> int:
        return len(self._row_partitions)

    @property
    def inner_shape(self) -> Tensor:
        return self._inner_shape

    @property
    def inner_rank(self) -> int:
        return len(self._static_inner_shape)

    @property
    def rank(self) -> int:
        return self.num_row_partitions + self.inner_rank

    @property
    def dtype(self) -> DType:
        return self._inner_shape.dtype

    def with_dtype(self, dtype: Any) -> "DynamicRaggedShape":
        return DynamicRaggedShape(self._row_partitions, self._inner(), dtype)

    def _inner(self) -> list[Size]:
        static = self._static_inner_shape
        return [as_size(self._inner_shape[i]) if size is None else size for i, size in enumerate(static)]

    def _sizes(self) -> list[Size | None]:
        """None for each ragged axis."""
        inner, partitions = self._inner(), self._row_partitions
        return (
            [partitions[0]._nrows(), *(rows._uniform for rows in partitions), *inner[1:]]
            if partitions
            else inner
        )

    def is_uniform(self, axis: int) -> bool:
        return self._sizes()[axis] is not None

    def static_lengths(self, ragged_lengths: bool = True) -> list[Any]:
        """Each size, or None if it is unknown. With `ragged_lengths`, a ragged axis gives a tuple."""
        found: list[Any] = [known(size) for size in self._sizes()]
        for axis, rows in enumerate(self._row_partitions, 1):
            lengths = static_value(rows.row_lengths()) if ragged_lengths and not rows.is_uniform() else None
            found[axis] = found[axis] if lengths is None else tuple(lengths.tolist())
        return found

    def __getitem__(self, index: Any) -> Any:
        """The size of an axis that is not ragged, or the shape of a run of axes."""
        every = self._sizes()
        if not isinstance(index, slice):
            if every[index] is None:
                raise ValueError(f"Index {index} is not uniform: that axis is ragged. Use row_lengths.")
            return as_tensor(every[index], self.dtype)
        start, stop, step = index.indices(self.rank)
        depth = max(min(stop - 1, self.num_row_partitions), 0) if start == 0 else 0
        if step != 1 or any(size is None for size in every[start + depth + 1 if depth else start : stop]):
            raise ValueError(
                "A slice of a ragged shape needs step 1, and may hold a ragged axis only from axis 0."
            )
        if not depth:
            return DynamicRaggedShape([], every[start:stop], self.dtype)
        partitions = self._row_partitions[:depth]
        return DynamicRaggedShape(partitions, [partitions[-1].nvals(), *every[depth + 1 : stop]], self.dtype)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return as_tensor([self[axis] for axis in range(self.rank)], dtype or self.dtype)

    def __repr__(self) -> str:
        lengths, depth = self.static_lengths(), self.num_row_partitions
        return f"<DynamicRaggedShape lengths={lengths} num_row_partitions={depth}>"
