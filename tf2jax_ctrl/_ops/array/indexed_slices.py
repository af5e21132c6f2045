"""`IndexedSlices`: some rows of a tensor whose other rows are zero."""

from typing import Any

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.arguments import dims_of, index_tensor
from tf2jax_ctrl._ops.array.scattering import scatter_nd


class IndexedSlices:
    """Row `indices[i]` is `values[i]`, and repeats add up. Ops take it as the dense tensor.

    A Variable's scatter methods take one, and a tape gives one for a Variable that is only gathered from.
    """

    device = ""

    def __init__(self, values: TensorLike, indices: TensorLike, dense_shape: TensorLike = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> DType:
        return dtypes.as_dtype(self.values.dtype)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else static_value(self.dense_shape))

    def _with_values(self, values: Tensor) -> "IndexedSlices":
        return IndexedSlices(values, self.indices, self.dense_shape)

    def __neg__(self) -> "IndexedSlices":
        return self._with_values(-self.values)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices needs a dense_shape to become a tensor.")
        indices = index_tensor("IndexedSlices", self.indices)
        vectors = apply(kernels.reshape, indices, shape=(*dims_of(indices), 1))
        return scatter_nd(vectors, convert_to_tensor(self.values, dtype), self.dense_shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.__tf_tensor__().__array__(dtype)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"
