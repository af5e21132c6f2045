"""Small kernels that libraries call under `tf.raw_ops`, mostly from their own gradient rules."""

from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import ELEMENTWISE, operation
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, lax, no_gradient, per_backend, scipy
from tf2jax_ctrl._ops.linalg import diagonals
from tf2jax_ctrl._ops.math._common import FLOAT, operands


class _Axes(NamedTuple):
    r0: Tensor
    r1: Tensor


def _axes_shape(s0: TensorLike, s1: TensorLike, name: str | None = None) -> _Axes:
    axes: Any = TensorSpec([None], convert_to_tensor(s0, dtype_hint=dtypes.int32).dtype)
    return _Axes(axes, axes)


@operation("raw_gradients.BroadcastGradientArgs", shape=_axes_shape, tf="BroadcastGradientArgs")
def BroadcastGradientArgs(s0: TensorLike, s1: TensorLike, name: str | None = None) -> _Axes:
    """For each of two shapes, the axes over which the gradient of their broadcast is summed."""
    shapes = [static_ints("BroadcastGradientArgs", "a shape", shape) for shape in (s0, s1)]
    try:
        rank = len(np.broadcast_shapes(*shapes))
    except ValueError:
        raise invalid_argument(f"BroadcastGradientArgs: shapes {shapes} do not broadcast together.") from None
    dtype = convert_to_tensor(s0, dtype_hint=dtypes.int32).dtype
    padded = [np.array((1,) * (rank - len(shape)) + shape) for shape in shapes]
    return _Axes(
        *(convert_to_tensor(np.flatnonzero((p == 1) & (shapes[0] != shapes[1])), dtype) for p in padded)
    )


@per_backend
def _igamma_slope(xp: Namespace, a: Array, x: Array) -> Array:
    # SciPy lacks it. The log of the smaller tail is smooth in `a`, so a five-point difference serves.
    special, dtype = scipy(xp, "special"), a.dtype
    a, x = a.astype(np.float64), x.astype(np.float64)
    lower, step = x < a, 1e-3 * np.minimum(a, np.sqrt(a))

    def tail(shift: int) -> Array:
        return np.where(lower, special.gammainc(a + shift * step, x), special.gammaincc(a + shift * step, x))

    slope = (8 * np.log(tail(1) / tail(-1)) - np.log(tail(2) / tail(-2))) / (12 * step)
    found = np.where(lower, 1, -1) * tail(0) * slope
    return np.where((tail(2) == 0) | (tail(-2) == 0), 0, found).astype(dtype)


@_igamma_slope.on_jax
def _(xp: Namespace, a: Array, x: Array) -> Array:
    return lax().igamma_grad_a(*xp.broadcast_arrays(a, x))


@no_gradient
def _igamma_grad_a(xp: Namespace, a: Array, x: Array) -> Array:
    return _igamma_slope(xp, a, x)


@per_backend
def _gamma_sample_slope(xp: Namespace, a: Array, x: Array) -> Array:
    dtype, a, x = a.dtype, a.astype(np.float64), x.astype(np.float64)
    density = np.exp((a - 1) * np.log(x) - x - scipy(xp, "special").gammaln(a))
    return np.where(x == 0, 0, -_igamma_slope(xp, a, x) / density).astype(dtype)


@_gamma_sample_slope.on_jax
def _(xp: Namespace, a: Array, x: Array) -> Array:
    return lax().random_gamma_grad(*xp.broadcast_arrays(a, x))


@no_gradient
def _random_gamma_grad(xp: Namespace, a: Array, x: Array) -> Array:
    return _gamma_sample_slope(xp, a, x)


@operation("raw_gradients.IgammaGradA", shape=ELEMENTWISE, tf="IgammaGradA", no_gradient=True)
def IgammaGradA(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The derivative of `igamma(a, x)` with respect to `a`."""
    return apply(_igamma_grad_a, *operands("IgammaGradA", a, x, FLOAT))


@operation("raw_gradients.RandomGammaGrad", shape=ELEMENTWISE, tf="RandomGammaGrad", no_gradient=True)
def RandomGammaGrad(alpha: TensorLike, sample: TensorLike, name: str | None = None) -> Tensor:
    """The derivative of a gamma draw with respect to `alpha`, at a fixed quantile."""
    return apply(_random_gamma_grad, *operands("RandomGammaGrad", alpha, sample, FLOAT))


def MatrixDiagPartV2(input: TensorLike, k: Any, padding_value: Any, name: str | None = None) -> Tensor:
    """`tf.linalg.diag_part`, with every diagonal aligned to the left."""
    return diagonals.diag_part(input, k=k, padding_value=padding_value, align="LEFT_LEFT")
