"""Changing a tensor's shape without changing its elements."""

import math

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_axis, static_ints
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.allocation import build
from tf2jax_ctrl._ops.array.arguments import (
    Shape,
    alike_sizes,
    convert_all,
    dims_of,
    index_dtype,
    static_axes,
    static_shape,
)


@operation("reshape", shape=shape_rules.reshape, tf="Reshape", kernel=kernels.reshape)
def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, to be worked out."""
    if isinstance(shape, list | tuple) and not context.in_function:
        # Eager TensorFlow reads a list as Python numbers, so a float tensor passes in one.
        shape = [int(n) if type(n) is Tensor and n.dtype.is_floating else n for n in shape]
    tensor, asked = convert_to_tensor(tensor), static_ints("reshape", "the shape", alike_sizes(shape))
    dims, old = asked, dims_of(tensor)
    if asked.count(-1) == 1:
        # With a zero among the new sizes, any size would do, and the axes that are not empty decide.
        whole = math.prod(filter(None, old) if 0 in asked else old)
        missing = whole // math.prod(dim for dim in asked if dim > 0)
        dims = tuple(missing if dim == -1 else dim for dim in asked)
    if min(dims, default=0) < 0 or math.prod(dims) != math.prod(old):
        raise invalid_argument(
            f"reshape: a tensor of shape {list(old)} has {math.prod(old)} elements, so it cannot take the "
            f"shape {list(asked)}. At most one size may be -1."
        )
    return apply(kernels.reshape, tensor, shape=dims)


@operation("squeeze", shape=shape_rules.squeeze, tf="Squeeze", kernel=kernels.reshape)
def squeeze(input: TensorLike, axis: TensorLike = None, name: str | None = None) -> Tensor:
    """Drops the given axes of size one, or all of them."""
    tensor = convert_to_tensor(input)
    dims = dims_of(tensor)
    axes = () if axis is None else static_axes("squeeze", axis, len(dims))
    if any(dims[i] != 1 for i in axes):
        raise invalid_argument(f"squeeze: axes {list(axes)} of shape {list(dims)} must all have size 1.")
    kept = tuple(dim for i, dim in enumerate(dims) if (i not in axes if axes else dim != 1))
    return apply(kernels.reshape, tensor, shape=kept)


@operation("expand_dims", shape=shape_rules.expand_dims, tf="ExpandDims", kernel=kernels.reshape)
def expand_dims(input: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Adds an axis of size one."""
    tensor = convert_to_tensor(input)
    dims, at = dims_of(tensor), static_axis("expand_dims", axis, tensor.ndim + 1)
    return apply(kernels.reshape, tensor, shape=(*dims[:at], 1, *dims[at:]))


@kernel(cost=1, linear=Linearity.JOINT)
def _transpose(xp: Namespace, x: Array, *, perm: Shape, conjugate: bool) -> Array:
    return xp.transpose(xp.conj(x) if conjugate else x, perm)


@operation("transpose", shape=shape_rules.transpose, tf="Transpose", kernel=_transpose)
def transpose(
    a: TensorLike, perm: TensorLike = None, conjugate: bool = False, name: str | None = "transpose"
) -> Tensor:
    """Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed."""
    a = convert_to_tensor(a)
    axes = tuple(reversed(range(a.ndim))) if perm is None else static_axes("transpose", perm, a.ndim)
    if sorted(axes) != list(range(a.ndim)):
        raise invalid_argument(f"transpose: perm must name each of {a.ndim} axes once, but is {list(axes)}.")
    return apply(_transpose, a, perm=axes, conjugate=bool(conjugate) and a.dtype.is_complex)


@operation("broadcast_to", shape=shape_rules.broadcast_to, tf="BroadcastTo", kernel=kernels.broadcast_to)
def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Repeats `input` along new leading axes, and along those of size one."""
    tensor, dims = convert_to_tensor(input), static_shape("broadcast_to", shape)
    old = dims_of(tensor)
    if len(old) > len(dims) or any(a not in (1, b) for a, b in zip(old[::-1], dims[::-1])):
        raise invalid_argument(f"broadcast_to: shape {list(old)} does not broadcast to {list(dims)}.")
    return build("broadcast_to", dims, tensor.dtype, kernels.broadcast_to, tensor, shape=dims)


def broadcast_static_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    """The TensorShape that two broadcast to. An unknown size stays so unless the other one settles it."""
    return broadcast_shapes("broadcast_static_shape", TensorShape(shape_x), TensorShape(shape_y))


@operation("broadcast_dynamic_shape", shape=shape_rules.broadcast_dynamic_shape, tf="BroadcastArgs")
def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape that two shapes broadcast to, as a vector."""
    op = "broadcast_dynamic_shape"
    x, y = (static_shape(op, shape) for shape in (shape_x, shape_y))
    dtype = next((s.dtype for s in convert_all(op, [shape_x, shape_y]) if s.dtype.is_integer), None)
    try:
        return convert_to_tensor(np.array(np.broadcast_shapes(x, y), index_dtype(op, dtype)._numpy))
    except ValueError:
        raise invalid_argument(
            f"{op}: Incompatible shapes {list(x)} and {list(y)} do not broadcast."
        ) from None
