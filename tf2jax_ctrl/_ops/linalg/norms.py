"""Norms of vectors and matrices."""

from numbers import Real
from typing import Any

import numpy as np

from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_axis
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, stop_gradient
from tf2jax_ctrl._ops.linalg.common import numbers, single_precision
from tf2jax_ctrl._ops.linalg.decompositions import singular_values
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._ops.shape_rules import (
    reduced,
)

Axes = tuple[int, ...]


def _magnitude(xp: Namespace, x: Array) -> Array:
    # JAX's `abs` has slope 1 at zero, and TensorFlow's has 0.
    return xp.abs(xp.where(x == 0, stop_gradient(xp, x), x))


def _largest(xp: Namespace, x: Array, axes: Axes) -> Array:
    if x.size:
        return xp.max(x, axes, keepdims=True)
    return xp.max(x, axes, keepdims=True, initial=-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def _total(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sum(x, axes, keepdims=True, dtype=x.dtype)


def _vector_norm(xp: Namespace, x: Array, order: float, axes: Axes) -> Array:
    if order == 2:
        squares = _total(xp, (x * xp.conj(x)).real, axes)
        # The root's slope is infinite at zero, where TensorFlow's gradient is 0.
        return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares))).astype(x.dtype)
    x = _magnitude(xp, x)
    if order == np.inf:
        return _largest(xp, x, axes)
    return _total(xp, x, axes) if order == 1 else _total(xp, x**order, axes) ** (1 / order)


def _induced_norm(xp: Namespace, x: Array, order: float, axes: Axes) -> Array:
    if order == 2:
        values = singular_values(xp, xp.moveaxis(x, axes, (-2, -1)))
        return xp.expand_dims(_largest(xp, values, (-1,))[..., 0], axes)
    summed, compared = axes if order == 1 else axes[::-1]
    return _largest(xp, _total(xp, _magnitude(xp, x), (summed,)), (compared,))


@single_precision
def _norm(xp: Namespace, x: Array, *, order: float, axes: Axes, induced: bool, keepdims: bool) -> Array:
    result = (_induced_norm if induced else _vector_norm)(xp, x, order, axes)
    return result if keepdims else xp.squeeze(result, axes)


def _checked(tensor: TensorLike, ord: Any, axis: Any) -> tuple[Tensor, float, bool]:
    """The tensor, the order, and whether the norm is one that a vector norm induces on matrices."""
    (x,) = numbers("norm", tensor)
    of_matrix = isinstance(axis, list | tuple) and len(axis) == 2
    if not (of_matrix or axis is None or isinstance(axis, int | np.integer)):
        raise ValueError(f"norm: axis must be None, an integer or a pair of integers, not {axis!r}.")
    if of_matrix and ord not in ("euclidean", "fro", 1, 2, np.inf):
        raise ValueError(f"norm: a matrix norm takes an ord of 'euclidean', 'fro', 1, 2 or inf, not {ord!r}.")
    if not (of_matrix or ord == "euclidean" or (isinstance(ord, Real) and float(ord) > 0)):
        raise ValueError(
            f"norm: a vector norm takes an ord of 'euclidean' or a positive number, not {ord!r}."
        )
    named = isinstance(ord, str)
    order = 2.0 if named else float(ord)
    if x.dtype.is_integer and order not in (1, np.inf):
        raise ValueError(f"norm with ord={ord!r} takes floats, not {x.dtype.name}. Use tf.cast.")
    return x, order, of_matrix and not named


def _norm_spec(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None, name: Any = None
) -> TensorSpec:
    x, order, induced = _checked(tensor, ord, axis)
    dtype = x.dtype if order == 2 and not induced else x.dtype.real_dtype
    return TensorSpec(reduced("norm", x.shape, axis, keepdims), dtype)


@operation("linalg.norm", shape=_norm_spec)
def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """A vector norm along one axis or over all elements, or a matrix norm over a pair of axes."""
    x, order, induced = _checked(tensor, ord, axis)
    chosen = range(x.ndim) if axis is None else axis if isinstance(axis, list | tuple) else [axis]
    axes = tuple(static_axis("norm", i, x.ndim) for i in chosen)
    if len(set(axes)) != len(axes):
        raise ValueError(f"norm: a matrix norm takes two different axes, not {axis}.")
    return apply(_norm, x, order=order, axes=axes, induced=induced, keepdims=bool(keepdims))


@operation("linalg.normalize", shape=FROM_PARTS)
def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor divided by its norm, and that norm with the reduced axes kept."""
    (x,) = numbers("normalize", tensor)
    size = cast(norm(x, ord, axis, keepdims=True), x.dtype)
    return x / size, size
