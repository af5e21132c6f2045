"""Products of vectors and matrices."""

from typing import Any

from tf2jax_ctrl._base._errors import InvalidArgumentError
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array as ops
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.linalg import products
from tf2jax_ctrl._ops.numpy import shape_rules
from tf2jax_ctrl._ops.numpy.creation import diagonal
from tf2jax_ctrl._ops.numpy.promotion import asarray, promoted, refuse
from tf2jax_ctrl._ops.numpy.shaping import moveaxis, ravel, with_rank


def tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> Tensor:
    a, b = promoted(a, b)
    return products.tensordot(a, b, axes)


@operation("experimental.numpy.dot", shape=shape_rules.dot)
def dot(a: TensorLike, b: TensorLike) -> Tensor:
    a, b = promoted(a, b)
    return tensordot(a, b, [[-1], [-min(b.ndim, 2)]]) if a.ndim and b.ndim else a * b


@operation("experimental.numpy.inner", shape=shape_rules.inner)
def inner(a: TensorLike, b: TensorLike) -> Tensor:
    a, b = promoted(a, b)
    return tensordot(a, b, [[-1], [-1]]) if a.ndim and b.ndim else a * b


def vdot(a: TensorLike, b: TensorLike) -> Tensor:
    a, b = promoted(a, b)
    return dot(math.conj(ravel(a)), ravel(b))


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    a, b = promoted(a, b)
    return ravel(a)[:, None] * ravel(b)


@operation("experimental.numpy.matmul", shape=shape_rules.matmul)
def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = promoted(x1, x2)
    try:
        return dot(x1, x2) if min(x1.ndim, x2.ndim) == 1 else products.matmul(x1, x2)
    except InvalidArgumentError as error:
        raise ValueError(error.message) from None


@operation("experimental.numpy.kron", shape=shape_rules.kron)
def kron(a: TensorLike, b: TensorLike) -> Tensor:
    a, b = promoted(a, b)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return ops.reshape(blocks, [m * n for m, n in zip(a.shape, b.shape)])


@operation("experimental.numpy.cross", shape=shape_rules.cross)
def cross(
    a: TensorLike, b: TensorLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """A vector of two stands for one whose third entry is 0."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = (ops.unstack(x, axis=along) for x, along in zip(promoted(a, b), axes))
    if {len(u), len(v)} - {2, 3}:
        raise ValueError(f"cross takes vectors of 2 or 3 entries, not {len(u)} and {len(v)}.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = ([*w, ops.zeros_like(w[0])] for w in (u, v))
    return moveaxis(ops.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]), 0, axes[2])


def trace(a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return math.reduce_sum(diagonal(asarray(a, dtype), offset, axis1, axis2), -1)


def einsum(subscripts: str, *operands: TensorLike, **kwargs: Any) -> Tensor:
    """`optimize` is a hint, and `casting` may be "safe" or "no"."""
    casting, _ = kwargs.pop("casting", "safe"), kwargs.pop("optimize", None)
    refuse("einsum", casting=None if casting in ("safe", "no") else casting, **kwargs)
    return products.einsum(
        subscripts, *(promoted(*operands) if casting == "safe" else map(asarray, operands))
    )
