"""Convolutions in the forms that XLA runs quickly on a CPU. This file imports jax.

XLA gives a convolution to its fast library only if the channels come last and the filter is laid out as
TensorFlow's is. It rearranges the others, but not inside a loop or branch, where they then run ten times
slower. The two gradients that JAX writes are such others. So the primitive here has gradients of its own,
in which the arrays are transposed and the convolution stays in that one form.

The library is quick only over two spatial axes, so a third is folded into the channels. It has nothing for a
depthwise convolution, which is written as a sum of shifted products. A tap is one element of the window.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, mlir

from tf2jax_ctrl._core.xp import Array, custom_tangent
from tf2jax_ctrl._ops.array.arguments import Shape
from tf2jax_ctrl._ops.nn.sliding import Slide
from tf2jax_ctrl.backend._jax import arrays, primitives

_MOST_TAPS = 81  # each is a term of the compiled sum
_FEW_CHANNELS = 4
_SHORTEST_ROW = 128  # elements, for which an iteration of a loop pays


def are_unsharded_on_cpu(*values: Array) -> bool:
    """Whether a form that is tuned for one CPU may take them."""
    return jax.default_backend() == "cpu" and all(aval.sharding.mesh.empty for aval in arrays.avals(values))


def correlate(x: Array, filters: Array, slide: Slide, spread: Shape, skips_zeros: bool = False) -> Array:
    """`spread` moves the elements of `x` so far apart first. Negative padding crops.

    With `skips_zeros`, which is for strides of 1, a filter value that is not finite makes no NaN of the zeros
    between and around those elements.
    """
    if are_unsharded_on_cpu(x, filters) and arrays.is_inexact(jax.typeof(x)):
        options = {"slide": slide, "spread": spread, "skips_zeros": skips_zeros}
        if filters.shape[-2] == x.shape[-1]:
            if math.prod(slide.window) == 1:
                return _pointwise(x, filters, slide, spread)
            return _convolve.bind(x, filters, **options)
        if filters.shape[-2] == 1 and math.prod(slide.window) <= _MOST_TAPS:
            return _convolve.bind(jnp.repeat(x, filters.shape[-1] // x.shape[-1], -1), filters, **options)
    return _general(x, filters, slide=slide, spread=spread)


def _general(x: Array, filters: Array, *, slide: Slide, spread: Shape) -> Array:
    space, groups = "DHW"[-len(spread) :], x.shape[-1] // filters.shape[-2]
    formats = f"N{space}C", f"{space}IO", f"N{space}C"
    return lax.conv_general_dilated(
        x, filters, slide.strides, slide.pads, spread, slide.dilations, formats, groups
    )


def _spread_out(x: Array, slide: Slide, spread: Shape) -> Array:
    """`x` with zeros between and around its elements, along as many spatial axes as `spread` has."""
    padding = [(low, high, gap - 1) for (low, high), gap in zip(slide.pads, spread)]
    return lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *padding, *[(0, 0, 0)] * (x.ndim - 1 - len(spread))])


def _shifts(x: Array, slide: Slide) -> list[Array]:
    """For each tap, the pixels that it meets in an image that has its padding."""
    counts = slide._replace(pads=((0, 0),) * len(slide.pads)).counts(x.shape[1:-1])
    return [x[tap] for tap in slide.taps(counts)]


def _pointwise(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """One tap is a matrix product, whose gradients are several times as quick."""
    matrix = filters.reshape(filters.shape[-2:])
    if max(spread) > 1:
        return _shifts(_spread_out(x @ matrix, slide, spread), slide)[0]
    return _shifts(_spread_out(x, slide, spread), slide)[0] @ matrix


def _depthwise(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    weights = filters.reshape(-1, *[1] * (x.ndim - 1), x.shape[-1])
    shifts = _shifts(_spread_out(x, slide, spread), slide)
    return functools.reduce(jnp.add, (shifted * weights[i] for i, shifted in enumerate(shifts)))


def _depth_in_channels(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """Over three spatial axes. The planes under the window become channels of one image."""
    count = slide.counts(_spread_sizes(x.shape[1:-1], spread))[0]
    planes = np.arange(count)[:, None] * slide.strides[0] + np.arange(slide.window[0]) * slide.dilations[0]
    stacks = jnp.moveaxis(_spread_out(x, slide, spread[:1])[:, planes], 2, -2)
    images, filters = (
        lax.collapse(lax.collapse(stacks, -2), 0, 2),
        lax.collapse(jnp.moveaxis(filters, 0, 2), 2, 4),
    )
    result = _general(images, filters, slide=Slide._make(field[1:] for field in slide), spread=spread[1:])
    return result.reshape(len(x), count, *result.shape[1:])


def _overrun(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """Makes more rows than `x` has. XLA then avoids a library that takes twice as long on RGB images."""
    count, (low, high) = slide.counts(x.shape[1:-1])[0], slide.pads[0]
    pads = (low, max(high, slide.spans[0] - low)), *slide.pads[1:]
    return _general(x, filters, slide=slide._replace(pads=pads), spread=spread)[:, :count]


def _quickest(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    if filters.shape[-2] != x.shape[-1]:
        return _depthwise(x, filters, slide, spread)
    if len(spread) == 3:
        return _depth_in_channels(x, filters, slide, spread)
    if (
        1 < x.shape[-1] <= _FEW_CHANNELS
        and max(*spread, *slide.strides) == 1
        and x.shape[1] >= 6 * slide.spans[0]
    ):
        return _overrun(x, filters, slide, spread)
    return _general(x, filters, slide=slide, spread=spread)


def _tap_by_tap(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """Multiplies first and puts the zeros in afterwards."""
    shape = _result_type(x, filters, slide=slide, spread=spread).shape
    starts = np.array([(0, *tap, 0) for tap in np.ndindex(slide.window)], np.int32)
    starts[:, 1:-1] *= slide.dilations

    def add(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        start, matrix = tap
        products = x @ matrix if len(matrix) == x.shape[-1] else x * matrix[0]
        return total + lax.dynamic_slice(_spread_out(products, slide, spread), list(start), shape), None

    return lax.scan(add, jnp.zeros(shape, x.dtype), (starts, lax.collapse(filters, 0, len(spread))))[0]


def _lowered(x: Array, filters: Array, *, slide: Slide, spread: Shape, skips_zeros: bool) -> Array:
    if not skips_zeros:
        return _quickest(x, filters, slide, spread)
    forms = (functools.partial(form, slide=slide, spread=spread) for form in (_quickest, _tap_by_tap))
    return lax.cond(jnp.isfinite(filters).all(), *forms, x, filters)


def _spread_sizes(sizes: Shape, gaps: Shape) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]


def _tap_sums(x: Array, cotangent: Array, slide: Slide) -> Array:
    """The gradient of a depthwise convolution's filters, with a row for each tap. `x` has its padding."""
    return jnp.stack([(part * cotangent).sum(tuple(range(x.ndim - 1))) for part in _shifts(x, slide)])


def _tap_sums_tangent(xp: Any, primals: Any, tangents: Any, _: Array, *, slide: Slide) -> Array:
    return _tap_sums(tangents[0], primals[1], slide) + _tap_sums(primals[0], tangents[1], slide)


@custom_tangent(_tap_sums_tangent)
def _tap_sums_by_rows(xp: Any, x: Array, cotangent: Array, *, slide: Slide) -> Array:
    """Adds up row by row, in one pass. XLA's own sums over leading axes take four times as long."""
    batch, height, *row = cotangent.shape
    within_row = slide._replace(window=(1, *slide.window[1:]), strides=(1, *slide.strides[1:]))

    def rows(array: Array, image: Array, first: Array, count: int) -> Array:
        starts = (image, first, *[np.uint32(0)] * len(row))
        return lax.dynamic_slice(array, starts, (1, count, *array.shape[2:]))

    def add(number: Array, totals: list[Array]) -> list[Array]:
        image, y = divmod(number, np.uint32(height))
        band = rows(x, image, y * np.uint32(slide.strides[0]), slide.spans[0])[:, :: slide.dilations[0]]
        weights = rows(cotangent, image, y, 1)
        return [total + part * weights for total, part in zip(totals, _shifts(band, within_row))]

    zeros = [jnp.zeros((1, slide.window[0], *row), x.dtype)] * math.prod(slide.window[1:])
    totals = jnp.stack(lax.fori_loop(np.uint32(0), np.uint32(batch * height), add, zeros), 2)
    return totals.reshape(math.prod(slide.window), -1, row[-1]).sum(1)


def _filter_gradient(x: Array, cotangent: Array, slide: Slide, spread: Shape) -> Array:
    if max(spread) > 1 and max(slide.strides) == 1:
        # XLA is 20 times as slow with the gaps in `x`. This is the transpose of a convolution with strides
        # and no gaps, whose filters have the same gradient.
        pads = tuple((span - 1 - low, 0) for span, (low, _) in zip(slide.spans, slide.pads))
        forward = slide._replace(strides=spread, pads=pads)
        return _turned(_filter_gradient(cotangent, x, forward, slide.strides))
    # The cotangent slides over `x` as a filter would, with the batch and the channels exchanged.
    sizes, reaches = _spread_sizes(x.shape[1:-1], spread), _spread_sizes(cotangent.shape[1:-1], slide.strides)
    axes = zip(sizes, reaches, slide.spans, slide.pads)
    pads = tuple((low, reach + span - 1 - size - low) for size, reach, span, (low, _) in axes)
    over = Slide(cotangent.shape[1:-1], slide.dilations, slide.strides, pads)
    operands = jnp.swapaxes(x, 0, -1), jnp.moveaxis(cotangent, 0, -2)
    return jnp.moveaxis(_convolve.bind(*operands, slide=over, spread=spread, skips_zeros=False), 0, -2)


def _turned(filters: Array, depthwise: bool = False) -> Array:
    """The filters of the transposed convolution."""
    flipped = jnp.flip(filters, tuple(range(filters.ndim - 2)))
    return flipped if depthwise else jnp.swapaxes(flipped, -1, -2)


def _transpose(cotangent: Array, x: Any, filters: Any, *, slide: Slide, spread: Shape, **_: Any) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    x_shape, filter_shape = ((y.aval if ad.is_undefined_primal(y) else y).shape for y in (x, filters))
    depthwise = filter_shape[-2] != x_shape[-1]
    if ad.is_undefined_primal(x):
        sizes, reaches = (
            _spread_sizes(x_shape[1:-1], spread),
            _spread_sizes(cotangent.shape[1:-1], slide.strides),
        )
        axes = zip(sizes, reaches, slide.spans, slide.pads)
        pads = tuple((span - 1 - low, size + low - reach) for size, reach, span, (low, _) in axes)
        options = {"slide": slide._replace(strides=spread, pads=pads), "spread": slide.strides}
        return [_convolve.bind(cotangent, _turned(filters, depthwise), **options, skips_zeros=False), None]
    if not depthwise:
        return [None, _filter_gradient(x, cotangent, slide, spread)]
    x = _spread_out(x, slide, spread)
    if math.prod(cotangent.shape[2:]) < _SHORTEST_ROW:
        return [None, _tap_sums(x, cotangent, slide).reshape(filter_shape)]
    return [None, _tap_sums_by_rows(jnp, x, cotangent, slide=slide).reshape(filter_shape)]


def _in_vmap(args: Any, dims: Any, **options: Any) -> tuple[Array, int]:
    (x, filters), (x_dim, filters_dim) = args, dims
    if filters_dim is None:
        x = jnp.moveaxis(x, x_dim, 0)
        result = _convolve.bind(lax.collapse(x, 0, 2), filters, **options)
        return result.reshape(*x.shape[:2], *result.shape[1:]), 0
    filters = jnp.moveaxis(filters, filters_dim, -2)
    if x_dim is None and filters.shape[-3] == x.shape[-1]:
        result = _convolve.bind(x, lax.collapse(filters, -2), **options)
        return result.reshape(*result.shape[:-1], *filters.shape[-2:]), result.ndim - 1
    form = _tap_by_tap if options.pop("skips_zeros") else _quickest
    return jax.vmap(lambda x, filters: form(x, filters, **options), (x_dim, -2))(x, filters), 0


def _result_type(x: Any, filters: Any, *, slide: Slide, spread: Shape, **_: Any) -> Any:
    counts = slide.counts(_spread_sizes(x.shape[1:-1], spread))
    return jax.core.ShapedArray((x.shape[0], *counts, filters.shape[-1]), x.dtype)


# It has one group, or else one filter for each channel.
_convolve = core.Primitive("cpu_convolution")
_convolve.def_impl(_lowered)
_convolve.def_abstract_eval(_result_type)
mlir.register_lowering(_convolve, mlir.lower_fun(_lowered, multiple_results=False))
ad.defjvp(
    _convolve,
    lambda tangent, x, filters, **options: _convolve.bind(tangent, filters, **options),
    lambda tangent, x, filters, **options: _convolve.bind(x, tangent, **options),
)
ad.primitive_transposes[_convolve] = _transpose
primitives.define_batching(_convolve, _in_vmap)
