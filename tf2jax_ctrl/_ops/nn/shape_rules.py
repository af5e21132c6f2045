"""Static shapes for the ops that slide a window: convolutions, pooling and patches."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.nn.sliding import DataFormat, plan

Sizes = Sequence[int | None]


def channels_of(layout: DataFormat, x: Tensor) -> int | None:
    return layout.split(x, one_batch_axis=False)[2]


def window_of(layout: DataFormat, what: str, value: Any) -> Sizes:
    """A window's spatial sizes, which are unknown if a graph computes them."""
    try:
        return layout.spatial(what, value)
    except DynamicShapeError:
        return [None] * layout.rank


def places(op: str, sizes: Sizes, window: Sizes, strides: Sizes, dilations: Sizes, padding: Any) -> Sizes:
    """How many places the window takes along each axis."""

    def along(axis: int, size: Any, *motion: Any) -> int | None:
        if padding == "SAME" and None not in (size, strides[axis]):
            return -(-size // motion[1])
        if None in (size, *motion):
            return None
        length, stride, gap = ((each,) for each in motion)
        pads = padding if isinstance(padding, str) else padding[axis : axis + 1]
        return plan(op, (size,), length, stride, gap, pads).counts((size,))[0]

    return [along(axis, *each) for axis, each in enumerate(zip(sizes, window, strides, dilations))]


def slid(
    layout: DataFormat,
    x: Tensor,
    window: Sizes,
    channels: int | None,
    strides: Any,
    padding: Any,
    dilations: Any = 1,
    one_batch_axis: bool = True,
) -> TensorSpec:
    """`x` with one element of so many channels for each place of the window."""
    batch, space, _ = layout.split(x, one_batch_axis)
    motion = window_of(layout, "strides", strides), window_of(layout, "dilations", dilations)
    counts = places(layout.op, space, window, *motion, layout.padding(padding))
    return TensorSpec(layout.joined(batch, counts, channels), x.dtype)
