"""Spec classes by name, as a SavedModel and Keras's files hold them."""

from collections.abc import Callable

from tf2jax_ctrl._core.structure.specs import BoundedTensorSpec, TensorSpec, TypeSpec

NAME_TO_TYPE_SPEC: dict[str, type[TypeSpec]] = {}
TYPE_SPEC_TO_NAME: dict[type, str] = {}


def add(name: str, cls: type[TypeSpec]) -> None:
    NAME_TO_TYPE_SPEC[name], TYPE_SPEC_TO_NAME[cls] = cls, name


def register(name: str) -> Callable[[type], type]:
    def record(cls: type) -> type:
        if not issubclass(cls, TypeSpec):
            raise TypeError(f"Only a TypeSpec can be registered, not {cls}.")
        if name in NAME_TO_TYPE_SPEC or cls in TYPE_SPEC_TO_NAME:
            raise ValueError(f"{name} or {cls} has already been registered. Choose another name.")
        add(name, cls)
        return cls

    return record


def lookup(name: str) -> type[TypeSpec]:
    if name not in NAME_TO_TYPE_SPEC:
        raise ValueError(f"No TypeSpec has been registered with the name {name!r}.")
    return NAME_TO_TYPE_SPEC[name]


def get_name(cls: type) -> str:
    if cls not in TYPE_SPEC_TO_NAME:
        raise ValueError(f"The TypeSpec {cls} has not been registered.")
    return TYPE_SPEC_TO_NAME[cls]


add("tf.TensorSpec", TensorSpec)
add("tf.BoundedTensorSpec", BoundedTensorSpec)
