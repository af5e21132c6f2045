"""Ops that hand a tensor on unchanged, and questions about what a value is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import runtime, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import ELEMENTWISE, FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array.arguments import entries
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices
from tf2jax_ctrl._ops.array.ranges import LazyRange


@operation("identity", shape=ELEMENTWISE, tf="Identity", kernel=kernels.identity)
def identity(input: TensorLike, name: str | None = None) -> Any:
    """A new tensor with the same value. For a Variable, its value now."""
    return apply(kernels.identity, convert_to_tensor(input))


@operation("identity_n", shape=FROM_PARTS, tf="IdentityN", kernel=kernels.identity)
def identity_n(input: Sequence[TensorLike], name: str | None = None) -> list[Tensor]:
    """`identity` of each tensor."""
    return [identity(x) for x in input]


@operation("stop_gradient", shape=ELEMENTWISE, tf="StopGradient", no_gradient=True)
def stop_gradient(input: TensorLike, name: str | None = None) -> Any:
    """The same value, through which no gradient passes."""
    return apply(kernels.stop_gradient, convert_to_tensor(input))


@operation("guarantee_const", shape=FROM_PARTS, tf="GuaranteeConst")
def guarantee_const(input: TensorLike, name: str | None = None) -> Tensor:
    """`identity`. The promise that the value is constant is a hint with no effect."""
    return identity(input)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a Tensor, a Variable or IndexedSlices. A NumPy or JAX array is not."""
    return isinstance(x, AnyTensor | IndexedSlices) or bool(getattr(x, "is_tensor_like", False))


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether `tensor` belongs to code that is being traced."""
    return isinstance(tensor, Tensor) and (tensor._traced or tensor._frame is not None)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The NumPy value of a tensor that is concrete or follows from constants, else None.

    With `partial`, a vector stacked from scalars has None only where they are unknown. What is not a
    tensor comes back as it is.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) or (tracing() and runtime().is_tracer(tensor)) else tensor
    value = static_value(tensor)
    if value is not None:
        return value.copy()[()]
    if not partial or isinstance(tensor, LazyRange) or tensor.ndim != 1 or tensor.shape[0] is None:
        return None
    values = [get_static_value(scalar) for scalar in entries("get_static_value", "the tensor", tensor)]
    return None if all(value is None for value in values) else np.array(values, object)
