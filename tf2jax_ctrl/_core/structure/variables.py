"""Variables as the components of composites."""

from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.composites import flatten, is_composite, type_spec_from_value
from tf2jax_ctrl._core.structure.specs import DenseSpec, TypeSpec
from tf2jax_ctrl._core.variable import Variable


class VariableSpec(DenseSpec):
    """A Variable's shape and dtype, and whether it is trainable."""

    def __init__(
        self, shape: Any, dtype: Any = dtypes.float32, trainable: bool = True, alias_id: int | None = None
    ) -> None:
        super().__init__(shape, dtype)
        self.trainable, self.alias_id = trainable, alias_id

    @classmethod
    def from_value(cls, value: Any) -> "VariableSpec":
        return cls(value.shape, value.dtype, value.trainable)

    @property
    def value_type(self) -> Any:
        return Variable

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.trainable, self.alias_id

    def __repr__(self) -> str:
        return f"VariableSpec(shape={self.shape}, dtype={self.dtype!r}, trainable={self.trainable})"

    is_subtype_of = TypeSpec.is_subtype_of
    most_specific_common_supertype = TypeSpec.most_specific_common_supertype


def spec_of(value: Any) -> TypeSpec:
    """`type_spec_from_value`, for which a Variable is not just a tensor."""
    return VariableSpec.from_value(value) if isinstance(value, Variable) else type_spec_from_value(value)


def _with_own_variables_read(leaf: Any) -> Any:
    return leaf._convert_variables_to_tensors() if is_composite(leaf) else leaf


def convert_variables_to_tensors(values: Any) -> Any:
    """The nest with each Variable read, also inside composites."""
    return _nest.map_leaves(
        lambda x: convert_to_tensor(x) if isinstance(x, Variable) else _with_own_variables_read(x), values
    )


def flatten_values(value: Any) -> tuple[list[Any], _nest.Structure]:
    """`composites.flatten`, once composites have read their Variables, so that their specs are of tensors."""
    leaves, structure = flatten(value)
    if any(isinstance(leaf, Variable) for leaf in leaves):
        return flatten(_nest.map_leaves(_with_own_variables_read, value))
    return leaves, structure
