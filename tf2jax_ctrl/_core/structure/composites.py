"""Values that are made of tensors, and the one way in which they are taken apart."""

import abc
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, DenseSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor


class CompositeTensor(metaclass=abc.ABCMeta):  # noqa: B024 (libraries set `_type_spec` in several ways)
    """A value whose `_type_spec` takes it apart into tensors, and rebuilds it.

    That is all that `tf.function`, loops, branches, datasets and `tf.nest` need of a class.
    """

    @property
    def _type_spec(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _type_spec.")

    def _convert_variables_to_tensors(self) -> Any:
        return self


_nest.register_leaf(CompositeTensor)


def is_composite(value: Any) -> bool:
    return CompositeTensor in type(value).__mro__


def type_spec_from_value(value: Any) -> TypeSpec:
    """The spec of a tensor, a composite, or what converts to a tensor."""
    if isinstance(value, Tensor):
        return TensorSpec(value.shape, value.dtype)
    if isinstance(spec := getattr(value, "_type_spec", None), TypeSpec):
        return spec
    try:
        return TensorSpec.from_tensor(convert_to_tensor(value))
    except (TypeError, ValueError):
        raise TypeError(
            f"Could not build a TypeSpec for {value!r} of unsupported type {type(value)}. Pass a tensor, a "
            "composite or an array."
        ) from None


def split(value: Any, depth: int = 0) -> _nest.Level | None:
    """`_nest.split`, for which a composite, and the spec of one, is a container of its components."""
    if is_composite(value):
        spec = value._type_spec
        components = spec._to_components(value)
    elif isinstance(value, TypeSpec) and not isinstance(value, DenseSpec):
        spec, components = value, value._component_specs
    else:
        return _nest.split(value, depth)
    return _nest.Level([components], ("components",), lambda new: spec._from_components(*new), spec=spec)


def flatten(value: Any) -> tuple[list[Any], _nest.Structure]:
    """The leaves of a nest in which composites are containers, and the structure that rebuilds them."""
    return _nest.flatten(value, split)


def relaxed(structure: _nest.Structure) -> _nest.Structure:
    """The structure, with specs that know only ranks."""
    return structure.map_specs(lambda spec, _: spec._with_tensor_ranks_only())


def batched(structure: _nest.Structure, length: int | None) -> _nest.Structure:
    """The structure of so many such values, stacked component by component."""
    return structure.map_specs(
        lambda spec, _: spec._batch(length) if isinstance(spec, BatchableTypeSpec) else spec
    )


def unbatched(structure: _nest.Structure) -> _nest.Structure:
    return structure.map_specs(
        lambda spec, _: spec._unbatch() if isinstance(spec, BatchableTypeSpec) else spec
    )


def component_shapes(structure: _nest.Structure) -> dict[str, TensorShape]:
    """What the specs of a structure's composites say of their components' shapes, by path."""
    shapes = {}

    def note(spec: TypeSpec, path: str) -> TypeSpec:
        specs, inner = flatten(spec)
        shapes.update(
            {key: part.shape for key, part in zip(inner.paths(path), specs) if isinstance(part, DenseSpec)}
        )
        return spec

    structure.map_specs(note)
    return shapes
