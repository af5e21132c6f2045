"""How an operator is taken apart into tensors, and rebuilt by its constructor."""

from typing import Any, Self, TypeVar

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.operand import Operand, Reference
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.composites import flatten, is_composite
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TypeSpec
from tf2jax_ctrl._core.structure.variables import convert_variables_to_tensors, spec_of
from tf2jax_ctrl._ops.array import zeros_like
from tf2jax_ctrl._ops.linear_operators.common import HINTS

Class = TypeVar("Class", bound=type)


def plain(value: Any) -> Any:
    """`value` with plain lists in place of those that a Module tracks."""
    return [plain(item) for item in value] if isinstance(value, list) else value


def argument(operator: Any, name: str) -> Any:
    """What the constructor would take as `name`."""
    for attribute in (f"_{name}_arg", name, f"_{name}"):
        if hasattr(operator, attribute):
            return plain(getattr(operator, attribute))
    if name not in operator.parameters:
        raise ValueError(
            f"{type(operator).__name__} lists {name!r} among its fields. Give it an attribute of that name, "
            "or an entry in `parameters`."
        )
    return operator.parameters[name]


def _holds_tensors(value: Any) -> bool:
    leaves = _nest.leaves(value)
    return bool(leaves) and all(isinstance(leaf, Operand) or is_composite(leaf) for leaf in leaves)


class OperatorSpec(BatchableTypeSpec):
    """The specs of the arguments that hold tensors, and the values of the others."""

    def __init__(self, param_specs: dict[str, Any], non_tensor_params: dict[str, Any]) -> None:
        self._param_specs, self._non_tensor_params = param_specs, non_tensor_params

    @classmethod
    def from_operator(cls, operator: Any) -> Self:
        specs, others = {}, {}
        for name in (*operator._composite_tensor_fields, *HINTS):
            value = argument(operator, name)
            if name in operator._composite_tensor_prefer_static_fields and isinstance(value, Operand):
                known = static_value(value)
                value = value if known is None else known
            if _holds_tensors(value):
                specs[name] = _nest.map_leaves(spec_of, value)
            else:
                others[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return cls(specs, others)

    def _serialize(self) -> tuple[Any, ...]:
        return self._param_specs, self._non_tensor_params

    @property
    def _component_specs(self) -> Any:
        return self._param_specs

    def _to_components(self, value: Any) -> Any:
        return {name: argument(value, name) for name in self._param_specs}

    def _from_components(self, components: Any) -> Any:
        return self.value_type(**self._non_tensor_params, **components)

    def _batch(self, batch_size: int | None) -> Self:
        specs = _nest.map_leaves(lambda spec: spec._batch(batch_size), self._param_specs)
        return type(self)(specs, self._non_tensor_params)

    def _unbatch(self) -> Self:
        specs = _nest.map_leaves(lambda spec: spec._unbatch(), self._param_specs)
        return type(self)(specs, self._non_tensor_params)


class OpaqueSpec(TypeSpec):
    """For a subclass that does not say how it is rebuilt: it stands for that one object and its Variables."""

    def __init__(self, operator: Any) -> None:
        self._operator = operator

    @property
    def value_type(self) -> Any:
        return type(self._operator)

    def _serialize(self) -> tuple[Any, ...]:
        return (Reference(self._operator),)

    @property
    def _component_specs(self) -> Any:
        return [*map(spec_of, self._operator.variables)]

    def _to_components(self, value: Any) -> Any:
        return list(value.variables)

    def _from_components(self, components: Any) -> Any:
        return self._operator


def make_composite_tensor(cls: Class, module_name: str = "tf.linalg") -> Class:
    """Decorates a subclass whose constructor takes its `_composite_tensor_fields` and the four hints."""
    spec: Any = type(f"{cls.__name__}Spec", (OperatorSpec,), {"value_type": cls})
    cls._type_spec = property(spec.from_operator)  # type: ignore[attr-defined]
    return cls


class Gradients:
    """An operator's gradient is an operator of its class, made of the gradients of its arguments."""

    def get_gradient_components(self, value: Any) -> list[Any]:
        return flatten(value)[0]

    def replace_gradient_components(self, value: Any, components: Any) -> Any:
        found, (own, structure) = _nest.leaves(components), flatten(value)
        if all(gradient is None for gradient in found):
            return None
        # An argument that is no float, such as a permutation, has no gradient and stays.
        rest = [zeros_like(part) if part.dtype._differentiable else part for part in own]
        return structure.unflatten(other if part is None else part for part, other in zip(found, rest))


def with_variables_read(operator: Any) -> Any:
    spec = operator._type_spec
    return spec._from_components(convert_variables_to_tensors(spec._to_components(operator)))
