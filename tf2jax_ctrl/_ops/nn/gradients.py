"""Rules for activations, losses, normalisation, convolution and pooling."""

import math as pymath
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace, per_backend
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of
from tf2jax_ctrl._ops.gradient_rules.table import each, joint, restated, slopes
from tf2jax_ctrl._ops.gradient_rules.tools import (
    along,
    like,
    moves,
    one_if,
    only,
    reshaped,
    sent_back,
    spread,
    total,
    unless,
)
from tf2jax_ctrl._ops.linalg.products import einsum, matmul
from tf2jax_ctrl._ops.math.elementwise_gradients import logaddexp
from tf2jax_ctrl._ops.math.special import erfc
from tf2jax_ctrl._ops.nn import activations, convolution, ctc, dropout, losses, normalization, pooling
from tf2jax_ctrl._ops.nn.sliding import Slide


def _gelu(g: Tensor, z: Tensor, x: Tensor, *, approximate: bool) -> Tensor:
    if not approximate:
        y = x * activations._ROOT_HALF
        return g * (0.5 * erfc(-y) + y * math.exp(-y * y) / pymath.sqrt(pymath.pi))
    scale, cubic = pymath.sqrt(2 / pymath.pi), activations._CUBIC * x * x
    bent = math.tanh(scale * x * (1 + cubic))
    return g * (0.5 * (1 + bent + (1 - bent * bent) * (scale * x * (1 + 3 * cubic))))


def _selu(g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    scale = activations._SELU_SCALE
    return g * array.where(x < 0, z + scale * activations._SELU_ALPHA, scale)


@kernel(cost=0)
def _piecewise_constant(xp: Namespace, gradient: Array, x: Array) -> Array:
    return gradient


def _flat_in(x: Tensor, gradient: Tensor) -> Tensor:
    """A gradient that `x` only switches. As in TensorFlow, its derivative for `x` is then zeros, not None."""
    return apply(_piecewise_constant, gradient, x) if context.recorders else gradient


slopes(_piecewise_constant, lambda g, z, gradient, x: _flat_in(x, g), None)
slopes(activations._relu, lambda g, z, x: _flat_in(z, only(z > 0, g)))
slopes(activations._relu6, lambda g, z, x: _flat_in(z, only((z > 0) & (z < 6), g)))
slopes(activations._elu, lambda g, z, x: g * one_if(z > 0, z + 1))
slopes(activations._selu, _selu)
slopes(activations._gelu, _gelu)
slopes(
    activations._leaky_relu,
    lambda g, z, x, alpha: _flat_in(x, g * one_if(x > 0, alpha)),
    lambda g, z, x, alpha: unless(x > 0, g * x),
)
each(
    activations._bias_add,
    lambda g, z, x, bias, axis: g,
    lambda g, z, x, bias, axis: total(g, [k for k in range(g.ndim) if k != axis]),
)
slopes(
    dropout._dropout,
    lambda g, z, x, rate, noise: unless(noise < rate, g / (1 - rate)),
    lambda g, z, x, rate, noise: g * (z / (1 - rate)),
    None,
)


def _stirling(counts: Tensor) -> Tensor:
    small = (counts >= 0) & (counts <= 1)
    counts = one_if(small, counts)
    return unless(small, math.log(counts) + 0.5 / counts)


def _sparse_cross_entropy(g: Tensor, z: Tensor, x: Tensor, labels: Tensor) -> Tensor:
    chosen = like(np.asarray(labels._value)[..., None] == np.arange(dims_of(x)[-1]), x)
    return reshaped(g, (*dims_of(g), 1)) * (math.softmax(x) - chosen)


slopes(losses._sigmoid_cross_entropy, lambda g, z, x, y: g * (math.sigmoid(x) - y), lambda g, z, x, y: -g * x)
slopes(
    losses._weighted_cross_entropy,
    lambda g, z, x, y, weight: g * (1 - y - (1 + (weight - 1) * y) * math.sigmoid(-x)),
    lambda g, z, x, y, weight: g * ((weight - 1) * math.softplus(-x) - x),
    lambda g, z, x, y, weight: g * (y * math.softplus(-x)),
)
slopes(
    losses._log_poisson_loss,
    lambda g, z, x, counts, full: g * (math.exp(x) - counts),
    lambda g, z, x, counts, full: g * (_stirling(counts) - x if full else -x),
)
each(
    losses._softmax_cross_entropy,
    lambda g, z, x, labels, axis: array.expand_dims(g, axis) * (math.softmax(x, axis) - labels),
    lambda g, z, x, labels, axis: array.expand_dims(-g, axis) * math.log_softmax(x, axis),
)
each(losses._sparse_cross_entropy, _sparse_cross_entropy)
each(losses._l2_loss, lambda g, z, x: g * x)


@restated(ctc._ctc_loss)
def _ctc_loss(logits: Tensor, labels: Tensor, lengths: Tensor, frames: Tensor, *, blank: int) -> Tensor:
    states, last = np.arange(2 * dims_of(labels)[1] + 1), 2 * np.asarray(lengths, np.int32)[:, None]
    padded = np.pad(np.clip(np.asarray(labels, np.int32), 0, dims_of(logits)[-1] - 1), [(0, 0), (0, 1)])
    classes = np.where(states % 2, padded[:, states // 2], blank)
    may_skip = (states % 2 == 1) & (states > 1) & (classes != np.roll(classes, 2, 1))
    step, skip, early = (like(np.where(ok, 0, -np.inf), logits) for ok in (states > 0, may_skip, last > 0))
    reach = like(np.broadcast_to(np.where(states, ctc._IMPOSSIBLE, 0), classes.shape), logits)
    for time, emission in enumerate(array.unstack(along(math.log_softmax(logits), Tensor(classes[None]), 2))):
        arrived = logaddexp(logaddexp(reach, array.roll(reach, 1, 1) + step), array.roll(reach, 2, 1) + skip)
        reach = array.where(frames[:, None] > time, arrived + emission, reach)
    on_blank, on_label = (along(reach, Tensor(np.maximum(last - i, 0)), 1) for i in (0, 1))
    return -logaddexp(on_blank, on_label + early)[:, 0]


@restated(normalization._local_response)
def _local_response(x: Tensor, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    squares = array.pad(x * x, [(0, 0)] * 3 + [(radius, radius)])
    nearby = math.add_n([squares[..., i : i + dims_of(x)[-1]] for i in range(2 * radius + 1)])
    return x * (bias + alpha * nearby) ** -beta


@kernel(cost=1)
def _patches(xp: Namespace, x: Array, *, slide: Slide) -> Array:
    return slide.patches(xp, x, 0)


@kernel(cost=1)
@per_backend
def _overlaid(xp: Namespace, patches: Array, *, slide: Slide, shape: Shape) -> Array:
    """Adds each patch into the place that it was cut from."""
    return slide.overlaid(np.moveaxis(patches, -2, 0), shape, patches.dtype)


@_overlaid.on_jax
def _(xp: Namespace, patches: Array, *, slide: Slide, shape: Shape) -> Array:
    places = slide.patches(xp, xp.arange(1, pymath.prod(shape) + 1).reshape(shape), 0)
    return xp.zeros(pymath.prod(shape) + 1, patches.dtype).at[places].add(patches)[1:].reshape(shape)


each(_patches, lambda g, z, x, slide: apply(_overlaid, g, slide=slide, shape=dims_of(x)))
each(_overlaid, lambda g, z, x, slide, shape: apply(_patches, g, slide=slide))
moves(pooling._volume_patches)


def _one_batch_axis(x: Tensor, slide: Slide) -> Tensor:
    image = dims_of(x)[-len(slide.window) - 1 :]
    return reshaped(x, (pymath.prod(dims_of(x)[: -len(image)]), *image))


def _for_image(g: Tensor, image: Tensor, filters: Tensor, slide: Slide) -> Tensor:
    """The gradient of a convolution's input."""
    if not (g._value.size and image._value.size):
        return _flat_in(filters, array.zeros_like(image))
    shape = dims_of(_one_batch_axis(image, slide))
    gradient = apply(
        convolution._conv_transpose, _one_batch_axis(g, slide), filters, slide=slide, shape=shape
    )
    return reshaped(gradient, dims_of(image))


def _for_filters(g: Tensor, image: Tensor, filters: Tensor, slide: Slide) -> Tensor:
    """The gradient of a convolution's filters."""
    if not (g._value.size and image._value.size):
        return _flat_in(image, array.zeros_like(filters))
    patches, taps = apply(_patches, _one_batch_axis(image, slide), slide=slide), pymath.prod(slide.window)
    *_, inputs, outputs = dims_of(filters)
    if (groups := dims_of(image)[-1] // inputs) == 1:
        rows = array.reshape(patches, [-1, taps * inputs])
        found = matmul(rows, array.reshape(g, [-1, outputs]), transpose_a=True)
    else:
        rows = array.reshape(patches, [-1, taps, groups, inputs])
        found = einsum("nkgc,ngo->kcgo", rows, array.reshape(g, [-1, groups, outputs // groups]))
    return reshaped(found, dims_of(filters))


each(
    convolution._convolution,
    lambda g, z, x, filters, slide: _for_image(g, x, filters, slide),
    lambda g, z, x, filters, slide: _for_filters(g, x, filters, slide),
)
each(
    convolution._conv_transpose,
    lambda g, z, x, filters, slide, shape: apply(convolution._convolution, g, filters, slide=slide),
    lambda g, z, x, filters, slide, shape: _for_filters(x, g, filters, slide),
)


def _max_pool(g: Tensor, z: Tensor, x: Tensor, *, slide: Slide, **_: Any) -> Tensor:
    return _flat_in(x, sent_back(g, apply(pooling.winners, x, z, slide=slide), x))


def _avg_pool(g: Tensor, z: Tensor, x: Tensor, *, slide: Slide) -> Tensor:
    inside = slide.patches(np, np.ones((1, *dims_of(x)[1:-1], 1), np.int32), 0)
    shares = array.expand_dims(g / like(inside.sum(-2), g), -2)
    shape = (*dims_of(g)[:-1], inside.shape[-2], dims_of(g)[-1])
    return apply(_overlaid, spread(shares, shape), slide=slide, shape=dims_of(x))


each(pooling._max_pool, _max_pool)
each(pooling._max_and_place, _max_pool)
each(pooling._avg_pool, _avg_pool)


@joint(pooling._dilation)
def _dilation(g: Tensor, z: Tensor, x: Tensor, filters: Tensor, *, slide: Slide) -> list[Any]:
    inside = Tensor(slide.patches(np, np.ones((1, *dims_of(x)[1:-1], 1), bool), False))
    sums = apply(_patches, x, slide=slide) + array.reshape(filters, [-1, dims_of(x)[-1]])
    winners = math.argmax(array.where(inside, sums, -np.inf), -2)
    shares = array.one_hot(winners, dims_of(sums)[-2], axis=3, dtype=g.dtype) * array.expand_dims(g, -2)
    return [
        apply(_overlaid, shares, slide=slide, shape=dims_of(x)),
        reshaped(total(shares, range(3)), dims_of(filters)),
    ]
