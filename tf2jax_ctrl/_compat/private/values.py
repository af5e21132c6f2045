"""Private helpers for tensors, shapes and specs."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array import get_static_value


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def constant_value_as_shape(tensor: Tensor) -> TensorShape:
    """What is known of a vector of sizes, in which -1 stands for an unknown one."""
    sizes = get_static_value(tensor, partial=True)
    if sizes is None:
        length = tensor.shape.with_rank(1)[0]
        return TensorShape(None if length is None else [None] * length)
    if not sizes.ndim and sizes == -1:
        return TensorShape(None)
    return TensorShape([None if size is None or size == -1 else size for size in sizes])


# Spec classes by name. TensorFlow needs them for SavedModel; libraries only fill and read the two tables.
NAME_TO_TYPE_SPEC: dict[str, type] = {}
TYPE_SPEC_TO_NAME: dict[type, str] = {}


def register(name: str) -> Callable[[type], type]:
    def record(cls: type) -> type:
        if not issubclass(cls, TypeSpec):
            raise TypeError(f"Only a TypeSpec can be registered, not {cls}.")
        if name in NAME_TO_TYPE_SPEC or cls in TYPE_SPEC_TO_NAME:
            raise ValueError(f"{name} or {cls} has already been registered. Choose another name.")
        NAME_TO_TYPE_SPEC[name], TYPE_SPEC_TO_NAME[cls] = cls, name
        return cls

    return record


def lookup(name: str) -> type:
    if name not in NAME_TO_TYPE_SPEC:
        raise ValueError(f"No TypeSpec has been registered with the name {name!r}.")
    return NAME_TO_TYPE_SPEC[name]


def get_name(cls: type) -> str:
    if cls not in TYPE_SPEC_TO_NAME:
        raise ValueError(f"The TypeSpec {cls} has not been registered.")
    return TYPE_SPEC_TO_NAME[cls]
