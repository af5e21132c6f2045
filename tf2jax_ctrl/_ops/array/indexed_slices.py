"""`IndexedSlices`: some rows of a tensor whose other rows are zero."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.reshaping import expand_dims
from tf2jax_ctrl._ops.array.scattering import scatter_nd


class IndexedSlices(CompositeTensor):
    """Row `indices[i]` is `values[i]`, and repeats add up. Ops take it as the dense tensor.

    A Variable's scatter methods take one, and a tape gives one for a Variable that is only gathered from.
    """

    device = ""
    _stays_whole = True  # an op in a graph gets it as it is, and not made dense

    def __init__(self, values: TensorLike, indices: TensorLike, dense_shape: TensorLike = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> DType:
        return dtypes.as_dtype(self.values.dtype)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else static_value(self.dense_shape))

    @property
    def _type_spec(self) -> "IndexedSlicesSpec":
        values, indices = convert_to_tensor(self.values), convert_to_tensor(self.indices)
        shape = TensorShape([None]).concatenate(values.shape[1:])
        dense_dtype = None if self.dense_shape is None else convert_to_tensor(self.dense_shape).dtype
        known = shape.merge_with(self.shape)
        return IndexedSlicesSpec(known, values.dtype, indices.dtype, dense_dtype, indices.shape)

    def _with_values(self, values: Tensor) -> "IndexedSlices":
        return IndexedSlices(values, self.indices, self.dense_shape)

    def __neg__(self) -> "IndexedSlices":
        return self._with_values(-self.values)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices needs a dense_shape to become a tensor.")
        indices, values = index_tensor("IndexedSlices", self.indices), convert_to_tensor(self.values, dtype)
        return scatter_nd(expand_dims(indices, -1), values, self.dense_shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.__tf_tensor__().__array__(dtype)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"


class IndexedSlicesSpec(TypeSpec):
    """The dense shape of an IndexedSlices, its dtypes, and the shape of its indices."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        self._shape, self._indices_shape = TensorShape(shape), TensorShape(indices_shape).with_rank(1)
        self._dtype, self._indices_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(indices_dtype)
        self._dense_dtype = None if dense_shape_dtype is None else dtypes.as_dtype(dense_shape_dtype)

    @property
    def value_type(self) -> Any:
        return IndexedSlices

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._indices_dtype, self._dense_dtype, self._indices_shape

    @property
    def _component_specs(self) -> tuple[TensorSpec, ...]:
        values = TensorSpec(self._indices_shape.concatenate(self._shape[1:]), self._dtype)
        dense = [] if self._dense_dtype is None else [TensorSpec([self._shape.rank], self._dense_dtype)]
        return values, TensorSpec(self._indices_shape, self._indices_dtype), *dense

    def _to_components(self, value: IndexedSlices) -> tuple[Any, ...]:
        parts = value.values, value.indices, value.dense_shape
        return tuple(
            x if isinstance(x, TypeSpec | Operand) else convert_to_tensor(x) for x in parts if x is not None
        )

    def _from_components(self, components: Any) -> IndexedSlices:
        values, indices, *dense = components
        if dense and isinstance(dense[0], Tensor) and not dense[0]._known and self._shape.is_fully_defined():
            dense = [convert_to_tensor(self._shape, self._dense_dtype)]  # so that the shape stays static
        return IndexedSlices(values, indices, *dense)
