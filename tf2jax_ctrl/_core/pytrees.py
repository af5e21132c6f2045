"""Makes `Tensor` a JAX pytree, so that it passes through `jax.jit` and its kin."""

from typing import Any

import jax

from tf2jax_ctrl._core.dtypes import BY_NUMPY
from tf2jax_ctrl._core.tensor import Tensor, release

_NO_ARRAY: Any = object()


def _unflatten(_: None, children: Any) -> Tensor:
    (value,) = children
    if getattr(value, "dtype", None) in BY_NUMPY:
        return Tensor(value)
    # JAX also fills trees with axis numbers and sentinels, and takes them apart again.
    holder = object.__new__(Tensor)
    holder._value, holder._frame = value, _NO_ARRAY
    return holder


def _flatten(tensor: Tensor) -> tuple[list[Any], None]:
    return [tensor._value if tensor._frame is _NO_ARRAY else release(tensor)], None


def register(cls: type[Tensor]) -> None:
    jax.tree_util.register_pytree_node(cls, _flatten, _unflatten)


register(Tensor)
