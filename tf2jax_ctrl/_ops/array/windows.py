"""A strided box inside a tensor, at an offset that may be traced: what every kind of slicing comes to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import tracing
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.in_place import Edit
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace, dynamic_slice, dynamic_update_slice
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of


class Extent(NamedTuple):
    """`length` entries of one axis, `step` apart. `low` is the lowest position, whichever way they run."""

    low: int | Tensor
    length: int
    step: int = 1

    @property
    def span(self) -> int:
        return (self.length - 1) * abs(self.step) + 1 if self.length else 0


class _Layout(NamedTuple):
    lows: tuple[int | None, ...]  # None where the offset is an input of the kernel
    spans: Shape
    steps: Shape

    def starts(self, offsets: Sequence[Array]) -> list[Array]:
        given = iter(offsets)
        return [next(given) if low is None else low for low in self.lows]

    def box(self, xp: Namespace, x: Array, offsets: Sequence[Array]) -> Array:
        if offsets:
            return dynamic_slice(xp, x, self.starts(offsets), self.spans)
        return x[..., *(slice(low, low + span) for low, span in zip(self.starts(()), self.spans))]

    @property
    def strides(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, step) for step in self.steps)

    def exceeds(self, x: Array) -> bool:
        """Only an index into an empty axis does, and its check has failed."""
        return any(span > dim for span, dim in zip(self.spans, x.shape))


@kernel(cost=0, linear=Linearity.JOINT, moves=1)
def _slice(xp: Namespace, x: Array, *offsets: Array, layout: _Layout, shape: Shape) -> Array:
    if layout.exceeds(x):
        return xp.zeros(shape, x.dtype)
    return kernels.detached(layout.box(xp, x, offsets)[..., *layout.strides].reshape(shape), x)


def _assign_slice(xp: Namespace, x: Array, value: Array, *offsets: Array, layout: _Layout) -> Array:
    if layout.exceeds(x):
        return x
    if set(layout.steps) <= {1}:
        box = value.reshape(layout.spans)
    elif xp is np:
        box = layout.box(xp, x, offsets).copy()
        box[layout.strides] = value.reshape(box[layout.strides].shape)
    else:
        box = layout.box(xp, x, offsets)
        box = box.at[layout.strides].set(value.reshape(box[layout.strides].shape))
    return dynamic_update_slice(xp, x, box, layout.starts(offsets)) if x.ndim else box


def _overwrite_slice(x: Array, value: Array, *offsets: Array, layout: _Layout) -> None:
    part = layout.box(np, x, offsets)[layout.strides]
    part[...] = value.reshape(part.shape)


class Window:
    """One extent for each axis of a tensor, and the shape that the result takes."""

    def __init__(self, dims: Shape, extents: Sequence[Extent], shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self._offsets: list[Tensor] = []
        # Eagerly a known offset is an input too, so that one compilation serves every position.
        fixed = tracing()
        lows: list[int | None] = []
        for dim, extent in zip(dims, extents):
            if isinstance(extent.low, int) and (fixed or extent.span in (0, dim)):
                lows.append(extent.low)
                continue
            lows.append(None)
            wide = np.int32 if dim < 2**31 else np.int64
            self._offsets.append(
                Tensor(np.asarray(extent.low, wide)) if isinstance(extent.low, int) else extent.low
            )
        self._layout = _Layout(tuple(lows), tuple(c.span for c in extents), tuple(c.step for c in extents))

    def read(self, tensor: Tensor) -> Tensor:
        return apply(_slice, tensor, *self._offsets, layout=self._layout, shape=self.shape)

    def replace(self, tensor: Tensor, value: Tensor) -> Tensor:
        """`tensor` with `value`, broadcast to the window's shape, in the window."""
        return self.filled_with(value)(tensor)

    def filled_with(self, value: Tensor) -> Edit:
        if dims_of(value) != self.shape:
            value = apply(kernels.broadcast_to, value, shape=self.shape)
        operands, options = [value, *self._offsets], {"layout": self._layout}

        def only_if(before: Tensor, flag: Tensor) -> Edit:
            return self.filled_with(apply(kernels.either, flag, value, self.read(before)))

        return Edit(_assign_slice, _overwrite_slice, operands, options, only_if)
