"""`SparseTensor`: the coordinates and values of some elements of a tensor, and its spec."""

from typing import Any, NamedTuple

from tf2jax_ctrl._base._public import known_in
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import spec_names
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.sizes import INT64, Size, as_sizes, known, rank_of, require


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


@known_in("framework.sparse_tensor")  # Keras knows it by this
class SparseTensor(CompositeTensor):
    """The element at `indices[i]` is `values[i]`, and the rest are zero. Most ops want row-major order."""

    is_tensor_like = True
    __array_priority__ = 1000

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        if isinstance(indices, Operand) and indices.dtype is not INT64:
            raise TypeError(f"SparseTensor: indices must be int64, not {indices.dtype.name}. Use tf.cast.")
        self._indices, self._values = convert_to_tensor(indices, INT64), convert_to_tensor(values)
        self._dense_shape = convert_to_tensor(dense_shape, INT64)
        shapes = self._indices.shape, self._values.shape, self._dense_shape.shape
        count, rank = shapes[1].with_rank(1)[0], shapes[2].with_rank(1)[0]
        if not shapes[0].is_compatible_with([count, rank]):
            raise ValueError(
                "SparseTensor needs indices [n, rank], values [n] and a dense_shape [rank], not the shapes "
                f"{', '.join(map(str, shapes))}."
            )
        if None in (shape.rank for shape in shapes):
            parts = zip((self._indices, self._values, self._dense_shape), ([count, rank], [None], [None]))
            ranked = (ensure_shape(x, shape) if x.ndim is None else x for x, shape in parts)
            self._indices, self._values, self._dense_shape = ranked
        if rank is None:
            rank = shapes[0][1]
            self._shape = TensorShape(None if rank is None else [None] * rank)
        else:
            sizes = map(known, as_sizes(dense_shape if isinstance(dense_shape, list) else self._dense_shape))
            self._shape = TensorShape([None if size is None or size < 0 else size for size in sizes])

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> "SparseTensor":
        value = as_sparse("from_value", sparse_tensor_value)
        return value.with_values(value.values)

    @property
    def indices(self) -> Tensor:
        return self._indices

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def dense_shape(self) -> Tensor:
        return self._dense_shape

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def get_shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the dense shape. Ops rely on that, so a graph checks it when it runs."""
        before = self._shape
        self._assume(shape)
        for axis, size in enumerate(self._shape or ()):
            if size is not None and before[axis] is None:
                message = f"set_shape: the SparseTensor's dense_shape does not fit {self._shape}."
                require(math.equal(self._dense_shape[axis], size), message)

    def _assume(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)

    def with_values(self, new_values: TensorLike) -> "SparseTensor":
        return self._with_entries(self._indices, new_values)

    def _with_entries(self, indices: Tensor, values: TensorLike) -> "SparseTensor":
        result = SparseTensor(indices, values, self._dense_shape)
        result._assume(self._shape)
        return result

    def _sizes(self, op: str) -> list[Size]:
        rank_of(op, self)
        return [self._dense_shape[i] if size is None else size for i, size in enumerate(self._shape)]

    @property
    def _type_spec(self) -> "SparseTensorSpec":
        return SparseTensorSpec(self._shape, self.dtype)

    def _shape_invariant_to_type_spec(self, shape: Any) -> "SparseTensorSpec":
        """A loop's invariant for a sparse tensor is that of its `dense_shape`."""
        rank = TensorShape(shape).with_rank(1)[0]
        return SparseTensorSpec(None if rank is None else [None] * rank, self.dtype)

    def __mul__(self, dense: TensorLike) -> Any:
        return math.multiply(self, dense)

    def __truediv__(self, dense: TensorLike) -> Any:
        return math.truediv(self, dense)

    def __repr__(self) -> str:
        parts = self._indices, self._values, self._dense_shape
        return "SparseTensor(indices={!s}, values={!s}, dense_shape={!s})".format(*parts)


class SparseTensorSpec(BatchableTypeSpec):
    """A sparse tensor's dtype, and what is known of its dense shape."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: Any) -> "SparseTensorSpec":
        return as_sparse("from_value", value)._type_spec

    @property
    def value_type(self) -> Any:
        return SparseTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    @property
    def _component_specs(self) -> list[TensorSpec]:
        rank = self.shape.rank
        return [TensorSpec([None, rank], INT64), TensorSpec([None], self.dtype), TensorSpec([rank], INT64)]

    def _to_components(self, value: Any) -> list[Tensor]:
        value = as_sparse("SparseTensorSpec", value)
        return [value.indices, value.values, value.dense_shape]

    def _from_components(self, components: Any) -> SparseTensor:
        result = SparseTensor(*components)
        result._assume(self.shape)
        return result

    def _batch(self, batch_size: int | None) -> "SparseTensorSpec":
        return SparseTensorSpec([batch_size] + self.shape, self.dtype)

    def _unbatch(self) -> "SparseTensorSpec":
        if self.shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1.")
        return SparseTensorSpec(self.shape[1:], self.dtype)


def is_sparse(x: Any) -> bool:
    return isinstance(x, SparseTensor | SparseTensorValue)


def as_sparse(op: str, value: Any) -> SparseTensor:
    if not is_sparse(value):
        raise TypeError(
            f"{op}: Input must be a SparseTensor, not {type(value).__name__}. Use tf.sparse.from_dense."
        )
    return value if isinstance(value, SparseTensor) else SparseTensor(*value)


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A sparse tensor as it is, and anything else as a tensor."""
    if not is_sparse(value):
        return convert_to_tensor(value, dtype)
    value = as_sparse("convert_to_tensor_or_sparse_tensor", value)
    if dtype is not None and value.dtype != dtype:
        raise RuntimeError(f"The sparse tensor is {value.dtype.name}, not {dtype}. Use tf.cast.")
    return value


spec_names.add("tf.SparseTensorSpec", SparseTensorSpec)
