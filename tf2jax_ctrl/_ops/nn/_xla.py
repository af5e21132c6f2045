"""Convolutions in the forms that XLA runs quickly on a CPU. This file imports jax.

XLA gives a convolution to its fast library only if the channels come last and the filter is laid out as
TensorFlow's is. It rearranges the others, but not inside a loop or branch, where they then run ten times
slower. The two gradients that JAX writes are such others. So the primitive here has gradients of its own,
in which the arrays are transposed and the convolution stays in that one form.

A depthwise convolution has no fast library at all, and is written as a sum of shifted products.
"""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.interpreters import ad, mlir

from tf2jax_ctrl._core.xp import Array
from tf2jax_ctrl._ops.array.arguments import Shape
from tf2jax_ctrl._ops.nn.sliding import Slide
from tf2jax_ctrl.backend._jax import arrays, primitives

_MOST_TAPS = 81  # each is a term of the compiled sum


def correlate(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    """`spread` moves the elements of `x` so far apart first. Negative padding crops."""
    ordinary = all(
        arrays.is_inexact(aval) and aval.sharding.mesh.empty for aval in arrays.avals([x, filters])
    )
    if ordinary and jax.default_backend() == "cpu":
        if filters.shape[-2] == x.shape[-1]:
            return _dense.bind(x, filters, slide=slide, spread=spread)
        if filters.shape[-2] == 1 and math.prod(slide.window) <= _MOST_TAPS:
            return _depthwise(x, filters, slide, spread)
    return _general(x, filters, slide=slide, spread=spread)


def _general(x: Array, filters: Array, *, slide: Slide, spread: Shape) -> Array:
    space, groups = "DHW"[-len(spread) :], x.shape[-1] // filters.shape[-2]
    formats = f"N{space}C", f"{space}IO", f"N{space}C"
    return lax.conv_general_dilated(
        x, filters, slide.strides, slide.pads, spread, slide.dilations, formats, groups
    )


def _depthwise(x: Array, filters: Array, slide: Slide, spread: Shape) -> Array:
    padding = [(low, high, gap - 1) for (low, high), gap in zip(slide.pads, spread)]
    x = lax.pad(
        jnp.repeat(x, filters.shape[-1] // x.shape[-1], -1),
        np.zeros((), x.dtype),
        [(0, 0, 0), *padding, (0, 0, 0)],
    )
    counts = slide._replace(pads=((0, 0),) * len(spread)).counts(x.shape[1:-1])
    terms = []
    for tap in itertools.product(*map(range, slide.window)):
        axes = zip(tap, slide.dilations, counts, slide.strides)
        firsts, stops = zip(*((i * gap, i * gap + (count - 1) * step + 1) for i, gap, count, step in axes))
        shifted = lax.slice(x, (0, *firsts, 0), (x.shape[0], *stops, x.shape[-1]), (1, *slide.strides, 1))
        terms.append(shifted * filters[tap].reshape((1,) * (x.ndim - 1) + (-1,)))
    return sum(terms[1:], terms[0])


def _spread_sizes(sizes: Shape, gaps: Shape) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]


def _transpose(cotangent: Array, x: Any, filters: Any, *, slide: Slide, spread: Shape) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    for_x = ad.is_undefined_primal(x)
    sizes = _spread_sizes((x.aval if for_x else x).shape[1:-1], spread)
    reaches = _spread_sizes(cotangent.shape[1:-1], slide.strides)
    axes = list(zip(sizes, reaches, slide.spans, (low for low, _ in slide.pads)))
    if for_x:
        pads = tuple((span - 1 - low, size + low - reach) for size, reach, span, low in axes)
        turned = jnp.swapaxes(jnp.flip(filters, tuple(range(len(spread)))), -1, -2)
        back = slide._replace(strides=spread, pads=pads)
        return [_dense.bind(cotangent, turned, slide=back, spread=slide.strides), None]
    # The cotangent slides over `x` as a filter would, with the batch and the channels exchanged.
    pads = tuple((low, reach + span - 1 - size - low) for size, reach, span, low in axes)
    over = Slide(cotangent.shape[1:-1], slide.dilations, slide.strides, pads)
    found = _dense.bind(jnp.swapaxes(x, 0, -1), jnp.moveaxis(cotangent, 0, -2), slide=over, spread=spread)
    return [None, jnp.moveaxis(found, 0, -2)]


def _in_vmap(args: Any, dims: Any, **options: Any) -> tuple[Array, int]:
    (x, filters), (x_dim, filters_dim) = args, dims
    if filters_dim is None:
        x = jnp.moveaxis(x, x_dim, 0)
        found = _dense.bind(lax.collapse(x, 0, 2), filters, **options)
        return found.reshape(*x.shape[:2], *found.shape[1:]), 0
    if x_dim is None:
        filters = jnp.moveaxis(filters, filters_dim, -2)
        found = _dense.bind(x, lax.collapse(filters, -2), **options)
        return found.reshape(*found.shape[:-1], *filters.shape[-2:]), found.ndim - 1
    return jax.vmap(lambda *pair: _general(*pair, **options), dims)(x, filters), 0


def _result_type(x: Any, filters: Any, *, slide: Slide, spread: Shape) -> Any:
    counts = slide.counts(_spread_sizes(x.shape[1:-1], spread))
    return jax.core.ShapedArray((x.shape[0], *counts, filters.shape[-1]), x.dtype)


_dense = core.Primitive("dense_convolution")
_dense.def_impl(_general)
_dense.def_abstract_eval(_result_type)
mlir.register_lowering(_dense, mlir.lower_fun(_general, multiple_results=False))
ad.defjvp(
    _dense,
    lambda tangent, x, filters, **options: _dense.bind(tangent, filters, **options),
    lambda tangent, x, filters, **options: _dense.bind(x, tangent, **options),
)
ad.primitive_transposes[_dense] = _transpose
primitives.define_batching(_dense, _in_vmap)
