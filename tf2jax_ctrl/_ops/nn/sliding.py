"""Where a sliding window goes: the arguments that convolution and pooling share."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.static import window_ints
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of
from tf2jax_ctrl._ops.array.rearranging import Pairs, padded
from tf2jax_ctrl._ops.array.reshaping import transpose

_SPACE = {1: "W", 2: "HW", 3: "DHW"}


class DataFormat:
    """A data format. Kernels see only the one with the channels last."""

    def __init__(self, op: str, rank: int, data_format: str | None) -> None:
        if rank not in _SPACE:
            raise ValueError(f"{op} works over 1, 2 or 3 spatial axes, and the shapes ask for {rank}.")
        if data_format is not None and data_format not in _FORMATS:
            space = _SPACE[rank]
            raise ValueError(f'{op}: data_format must be "N{space}C" or "NC{space}", not {data_format!r}.')
        self.op, self.rank, self.channels_first = op, rank, (data_format or "").startswith("NC")

    def _moved(self, x: Tensor, source: int, target: int) -> Tensor:
        order = list(range(x.ndim))
        order.insert(x.ndim + target, order.pop(source))
        return transpose(x, order) if self.channels_first else x

    def _require_rank(self, x: Tensor, one_batch_axis: bool) -> None:
        if x.ndim < self.rank + 2 or (one_batch_axis and x.ndim > self.rank + 2):
            raise invalid_argument(f"{self.op} takes a tensor of rank {self.rank + 2}, not shape {x.shape}.")

    def split(self, x: Tensor, one_batch_axis: bool = True) -> tuple[list[Any], list[Any], int | None]:
        """What is known of the batch sizes, the spatial sizes and the channels."""
        if x.ndim is None:
            return [None], [None] * self.rank, None
        self._require_rank(x, one_batch_axis)
        batch, image = x.shape.as_list()[: -self.rank - 1], x.shape.as_list()[-self.rank - 1 :]
        return (batch, image[1:], image[0]) if self.channels_first else (batch, image[:-1], image[-1])

    def joined(self, batch: Sequence[Any], space: Sequence[Any], channels: int | None) -> list[Any]:
        """The inverse of `split`."""
        return [*batch, channels, *space] if self.channels_first else [*batch, *space, channels]

    def enter(self, x: Tensor, one_batch_axis: bool = True) -> Tensor:
        self._require_rank(x, one_batch_axis)
        return self._moved(x, -self.rank - 1, -1)

    def leave(self, x: Tensor) -> Tensor:
        return self._moved(x, -1, -self.rank - 1)

    def channels_last(self, entries: Sequence[Any]) -> tuple[Any, ...]:
        """Reorders a list that has an entry for every axis."""
        return (entries[0], *entries[2:], entries[1]) if self.channels_first else tuple(entries)

    def every_axis(self, what: str, value: Any) -> Shape:
        """Sizes or strides, from one number, or from one for each spatial axis or for each axis."""
        found = (1,) if value is None else window_ints(self.op, what, value)
        if len(found) not in (1, self.rank, self.rank + 2):
            raise ValueError(f"{self.op}: {what} needs 1, {self.rank} or {self.rank + 2} entries: {found}.")
        if min(found) < 1:
            raise invalid_argument(f"{self.op}: {what} must be positive, not {found}.")
        if len(found) == self.rank + 2:
            return self.channels_last(found)
        return (1, *found * (self.rank // len(found)), 1)

    def spatial(self, what: str, value: Any) -> Shape:
        batch, *found, channels = self.every_axis(what, value)
        if (batch, channels) != (1, 1):
            raise invalid_argument(
                f"{self.op}: {what} must be 1 for the batch and the channels, not {value}."
            )
        return tuple(found)

    def padding(self, value: Any) -> str | Pairs:
        if isinstance(value, str) and value in ("SAME", "VALID"):
            return value
        if isinstance(value, list | tuple) and np.shape(value) == (self.rank + 2, 2):
            batch, *pairs, channels = self.channels_last([tuple(map(int, pair)) for pair in value])
            if batch == channels == (0, 0) and np.min(pairs) >= 0:
                return tuple(pairs)
        raise invalid_argument(
            f'{self.op}: padding must be "SAME", "VALID", or a pair for each of {self.rank + 2} axes, with '
            f"zeros for the batch and the channels. It is {value!r}."
        )


_FORMATS = {form for space in _SPACE.values() for form in (f"N{space}C", f"NC{space}")} | {"NHC", "NCH"}


class Slide(NamedTuple):
    """A window's size and motion along each spatial axis."""

    window: Shape
    strides: Shape
    dilations: Shape
    pads: Pairs

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.window, self.dilations))

    def counts(self, sizes: Sequence[int]) -> Shape:
        """How many places the window takes along each axis."""
        axes = zip(sizes, self.pads, self.spans, self.strides)
        return tuple((size + sum(pair) - span) // stride + 1 for size, pair, span, stride in axes)

    def padded(self, xp: Namespace, x: Array, fill: Any) -> Array:
        if not any(map(any, self.pads)):
            return x
        return padded(xp, x, np.asarray(fill, x.dtype), widths=((0, 0), *self.pads, (0, 0)))

    def taps(self, counts: Sequence[int]) -> list[tuple[slice, ...]]:
        """For each element of the window, the index of the padded image's pixels that it meets."""
        along = [
            [slice(i * gap, i * gap + max((count - 1) * step + 1, 0), step) for i in range(size)]
            for size, gap, count, step in zip(self.window, self.dilations, counts, self.strides)
        ]
        return list(itertools.product([slice(None)], *along))

    def windows(self, x: np.ndarray, fill: Any) -> np.ndarray:
        """A NumPy view of shape `[batch, *places, *window, channels]`."""
        counts, x = self.counts(x.shape[1:-1]), self.padded(np, x, fill)
        batch, *space, channels = x.strides
        steps = batch, *np.multiply(space, self.strides), *np.multiply(space, self.dilations), channels
        return np.lib.stride_tricks.as_strided(x, (len(x), *counts, *self.window, x.shape[-1]), steps)

    def patches(self, xp: Namespace, x: Array, fill: Any) -> Array:
        """From `[batch, *space, channels]` to `[batch, *places, window elements, channels]`."""
        rank, counts = len(self.window), self.counts(x.shape[1:-1])
        if xp is np and 0 not in counts:
            return self.windows(x, fill).reshape(len(x), *counts, math.prod(self.window), x.shape[-1])
        x = self.padded(xp, x, fill)
        for i in reversed(range(rank)):
            starts = np.arange(counts[i])[:, None] * self.strides[i]
            x = x[(slice(None),) * (i + 1) + (starts + np.arange(self.window[i]) * self.dilations[i],)]
        x = x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)
        return x.reshape(len(x), *counts, math.prod(self.window), x.shape[-1])

    def overlaid(self, parts: Iterable[np.ndarray], shape: Shape, dtype: Any) -> np.ndarray:
        """An image of `shape`, where each element of the window adds its part to the pixels that it meets."""
        pads = [(0, 0), *self.pads, (0, 0)]
        image = np.zeros([size + sum(pair) for size, pair in zip(shape, pads)], dtype)
        for tap, part in zip(self.taps(self.counts(shape[1:-1])), parts):
            image[tap] += part
        return image[*(slice(low, low + size) for size, (low, _) in zip(shape, pads))]


def plan(op: str, sizes: Shape, window: Shape, strides: Shape, dilations: Shape, padding: Any) -> Slide:
    """The slide over axes of these sizes. "SAME" puts an odd element of padding at the end."""
    slide = Slide(window, strides, dilations, ((0, 0),) * len(sizes) if isinstance(padding, str) else padding)
    if padding == "SAME":
        axes = zip(sizes, slide.spans, strides)
        totals = [max((-(-size // stride) - 1) * stride + span - size, 0) for size, span, stride in axes]
        slide = slide._replace(pads=tuple((total // 2, total - total // 2) for total in totals))
    if min(window) < 1 or min(slide.counts(sizes)) < 0:
        raise invalid_argument(f"{op}: a window that spans {slide.spans} does not fit in the sizes {sizes}.")
    return slide


def space_of(x: Tensor, rank: int) -> Shape:
    """The spatial sizes of a tensor with its channels last."""
    return dims_of(x)[-rank - 1 : -1]
