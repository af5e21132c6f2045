"""`RaggedTensorSpec`."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import spec_names
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.arguments import index_dtype
from tf2jax_ctrl._ops.ragged.partition import RowPartition
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, partitioned


class RaggedTensorSpec(BatchableTypeSpec):
    """A ragged tensor's dtypes, its number of partitioned axes, and what is known of its shape.

    With `ragged_rank=0` it stands for a dense tensor that is to become one row of a ragged batch.
    """

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: Any = None,
    ) -> None:
        self.shape, self.flat_values_spec = TensorShape(shape), flat_values_spec
        if flat_values_spec is not None and not isinstance(flat_values_spec, TensorSpec):
            raise NotImplementedError("The values of a RaggedTensor must be a tensor, and not a composite.")
        given = {
            dtypes.as_dtype(x) for x in (dtype, flat_values_spec and flat_values_spec.dtype) if x is not None
        }
        if len(given) != 1:
            raise ValueError("RaggedTensorSpec needs a dtype, which must be that of any flat_values_spec.")
        self.dtype, self.row_splits_dtype = given.pop(), index_dtype("RaggedTensorSpec", row_splits_dtype)
        rank = self.shape.rank
        if ragged_rank is None:
            if rank is None:
                raise ValueError("RaggedTensorSpec needs a ragged_rank, or a shape whose rank is known.")
            ragged_rank = rank - 1
        if not isinstance(ragged_rank, int):
            raise TypeError(f"ragged_rank must be an int, not {ragged_rank!r}.")
        if rank is not None and ragged_rank >= rank:
            raise ValueError(f"ragged_rank ({ragged_rank}) must be less than the rank ({rank}).")
        self.ragged_rank = ragged_rank

    @classmethod
    def from_value(cls, value: RaggedTensor) -> "RaggedTensorSpec":
        return value._type_spec

    @property
    def value_type(self) -> Any:
        return RaggedTensor if self.ragged_rank > 0 else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        if self.ragged_rank <= 0 and isinstance(spec_or_value, Tensor | TensorSpec):
            return TensorSpec(self.shape, self.dtype).is_compatible_with(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    def _serialize(self) -> tuple[Any, ...]:
        flat = () if self.flat_values_spec is None else (self.flat_values_spec,)
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype, *flat

    @property
    def _component_specs(self) -> list[TensorSpec]:
        if self.ragged_rank <= 0:
            return [self.flat_values_spec or TensorSpec(self.shape, self.dtype)]
        flat = self.flat_values_spec or TensorSpec([None] + self.shape[self.ragged_rank + 1 :], self.dtype)
        lengths = [None if self.shape[0] is None else self.shape[0] + 1, *[None] * (self.ragged_rank - 1)]
        return [flat, *(TensorSpec([length], self.row_splits_dtype) for length in lengths)]

    def _to_components(self, value: Any) -> list[Tensor]:
        return [value.flat_values, *value.nested_row_splits] if isinstance(value, RaggedTensor) else [value]

    def _from_components(self, components: Any) -> Any:
        values, *nested = tensors = [convert_to_tensor(component) for component in components]
        for tensor, spec in zip(tensors, self._component_specs, strict=True):
            tensor.set_shape(spec.shape)
        return partitioned(
            values, [RowPartition(splits, self.shape[i]) for i, splits in enumerate(nested, 1)]
        )

    def _batch(self, batch_size: int | None) -> "RaggedTensorSpec":
        return RaggedTensorSpec(
            [batch_size] + self.shape, self.dtype, self.ragged_rank + 1, self.row_splits_dtype
        )

    def _unbatch(self) -> "RaggedTensorSpec":
        return RaggedTensorSpec(self.shape[1:], self.dtype, self.ragged_rank - 1, self.row_splits_dtype)


OPERATORS["ragged_spec"] = RaggedTensorSpec


spec_names.add("tf.RaggedTensorSpec", RaggedTensorSpec)
