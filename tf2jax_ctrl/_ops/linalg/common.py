"""Argument checks and kernel helpers that the matrix ops share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.blas import uses_blas
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Kernel, Namespace

_HALVES = ("float16", "bfloat16")


def single_precision(kernel: Kernel) -> Kernel:
    """For a kernel on LAPACK or BLAS, which lack 16-bit floats. With those it runs in float32."""
    kernel = uses_blas(kernel)

    @functools.wraps(kernel)
    def widened(xp: Namespace, *arrays: Array, **options: Any) -> Any:
        dtype = arrays[0].dtype
        if dtype.itemsize != 2 or dtype.name not in _HALVES:
            return kernel(xp, *arrays, **options)
        found = kernel(xp, *(x.astype(np.float32) if x.dtype == dtype else x for x in arrays), **options)
        if isinstance(found, tuple | list):
            return [y.astype(dtype) if y.dtype == np.float32 else y for y in found]
        return found.astype(dtype)

    return widened


def hermitian_transpose(xp: Namespace, x: Array) -> Array:
    return xp.conj(x.mT) if x.dtype.kind == "c" else x.mT


def product(xp: Namespace, *matrices: Array) -> Array:
    """A matrix product in full precision, which a GPU does not use for float32 unless it is asked."""
    multiply = np.matmul if xp is np else functools.partial(xp.matmul, precision="highest")
    return functools.reduce(multiply, matrices)


def diagonal_of(xp: Namespace, x: Array) -> Array:
    return xp.diagonal(x, axis1=-2, axis2=-1)


def all_finite(xp: Namespace, x: Array) -> Array:
    """Whether each matrix is finite, in a shape that broadcasts against it."""
    return xp.all(xp.isfinite(x), axis=(-2, -1), keepdims=True)


def each_matrix(fn: Callable[..., Array], *batches: Array) -> Array:
    """Runs a routine of SciPy's over batches of one shape. Each result is like its last argument."""
    result = np.empty_like(batches[-1])
    if result.size:
        for index in np.ndindex(result.shape[:-2]):
            result[index] = fn(*(batch[index] for batch in batches))
    return result


def numbers(op: str, *values: TensorLike) -> list[Tensor]:
    """Tensors of one dtype other than bool."""
    tensors = convert_alike(op, *values)
    if tensors[0].dtype.is_bool:
        raise invalid_dtype(f"{op} takes numbers, not bool. Use tf.cast.")
    return tensors


def inexact(op: str, *values: TensorLike) -> list[Tensor]:
    """Tensors of one floating or complex dtype."""
    tensors = convert_alike(op, *values)
    if not tensors[0].dtype._differentiable:
        raise invalid_dtype(
            f"{op} takes floats or complex numbers, not {tensors[0].dtype.name}. Use tf.cast."
        )
    return tensors


def floats(op: str, *values: TensorLike) -> list[Tensor]:
    """Tensors of one floating dtype."""
    tensors = convert_alike(op, *values)
    if not tensors[0].dtype.is_floating:
        raise invalid_dtype(f"{op} takes floats, not {tensors[0].dtype.name}. Use tf.cast.")
    return tensors


def require_matrices(op: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.ndim is not None and tensor.ndim < 2:
            raise invalid_argument(f"{op} takes matrices, of rank 2 or more, not shape {tensor.shape}.")


def square_matrix(op: str, value: TensorLike) -> Tensor:
    """A batch of square matrices of floats or complex numbers."""
    (matrix,) = inexact(op, value)
    require_matrices(op, matrix)
    rows, columns = matrix.shape[-2], matrix.shape[-1]
    if rows is not None and columns is not None and rows != columns:
        raise invalid_argument(f"{op} takes square matrices, not shape {matrix.shape}.")
    return matrix
