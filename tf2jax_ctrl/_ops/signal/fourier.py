"""Discrete Fourier and cosine transforms."""

import math
from typing import Any, Protocol

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import ShapeRule
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, static_axes, static_shape
from tf2jax_ctrl._ops.array.rearranging import roll
from tf2jax_ctrl._ops.math._common import COMPLEX, FULL_FLOAT, named, operand
from tf2jax_ctrl._ops.shape_rules import (
    integer,
    like,
    partial,
    shape_from,
)


def _result_dtype(kind: str, dtype: Any) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if kind == "irfftn" else np.result_type(dtype, np.complex64)


def _fft(xp: Namespace, x: Array, *, kind: str, sizes: Shape, axes: Shape, norm: str | None) -> Array:
    dtype = _result_dtype(kind, x.dtype)
    if not (x.size and all(sizes)):
        shape = np.array(x.shape)
        shape[list(axes)] = (*sizes[:-1], sizes[-1] // 2 + 1) if kind == "rfftn" and sizes[-1] else sizes
        return xp.zeros(shape, dtype)
    return getattr(xp.fft, kind)(x, sizes, axes, norm).astype(dtype)


def _kind_and_operand(op: str, input: TensorLike, norm: str | None) -> tuple[str, Tensor]:
    kind = op[: op.index("fft")] + "fftn"
    x = convert_to_tensor(input, dtype_hint=dtypes.float32 if kind == "rfftn" else dtypes.complex64)
    if "r" in kind and x.dtype.name not in (FULL_FLOAT if kind == "rfftn" else COMPLEX):
        raise ValueError(f"{op} cannot take {x.dtype.name}. Use tf.cast.")
    x = operand(op, x, FULL_FLOAT if kind == "rfftn" else COMPLEX)
    if norm not in (None, "backward", "forward", "ortho"):
        raise ValueError(f'{op}: norm must be None, "backward", "forward" or "ortho", not {norm!r}.')
    return kind, x


def _transformed(
    op: str, input: TensorLike, lengths: TensorLike, axes: Any, norm: str | None = None
) -> TensorSpec:
    kind, x = _kind_and_operand(op, input, norm)
    dtype = dtypes.as_dtype(_result_dtype(kind, x.dtype._numpy))
    if x.ndim is None:
        return TensorSpec(None, dtype)
    given, dims = None if lengths is None else shape_from(op, lengths, "fft_length")._dims, x.shape.as_list()
    if axes is None and (lengths is None or given is not None):
        axes = list(range(-len(given or dims), 0))
    if axes is None or (axes := partial(axes)) is None or None in axes:
        return TensorSpec([None] * x.ndim, dtype)
    axes = static_axes(op, axes, x.ndim)
    if given is not None and len(given) != len(axes):
        raise invalid_argument(f"{op}: fft_length needs {len(axes)} entries, not {list(given)}.")
    sizes = [dims[axis] for axis in axes] if lengths is None else list(given or [None] * len(axes))
    if kind == "rfftn":
        sizes[-1] = sizes[-1] and sizes[-1] // 2 + 1
    elif kind == "irfftn" and lengths is None:
        sizes[-1] = sizes[-1] and 2 * (sizes[-1] - 1)
    for axis, size in zip(axes, sizes):
        dims[axis] = size
    return TensorSpec(dims, dtype)


def _transform(op: str, input: TensorLike, lengths: TensorLike, axes: Any, norm: str | None = None) -> Tensor:
    kind, x = _kind_and_operand(op, input, norm)
    given = None if lengths is None else static_shape(op, lengths, "fft_length")
    axes = static_axes(op, list(range(-len(given or dims_of(x)), 0)) if axes is None else axes, x.ndim)
    sizes = tuple(dims_of(x)[axis] for axis in axes)
    if kind == "irfftn":
        sizes = (*sizes[:-1], max(2 * (sizes[-1] - 1), 0))
    if given is not None and len(given) != len(axes):
        raise invalid_argument(f"{op}: fft_length needs {len(axes)} entries, not {list(given)}.")
    if "r" in kind and not (given or sizes)[-1] and (x._value.size or given):
        raise ValueError(f"{op}: the last entry of fft_length must be positive.")
    return apply(_fft, x, kind=kind, sizes=given or sizes, axes=axes, norm=norm)


class Complex(Protocol):
    def __call__(self, input: TensorLike, name: str | None = None) -> Tensor: ...


class Real(Protocol):
    def __call__(
        self, input_tensor: TensorLike, fft_length: Any = None, name: str | None = None
    ) -> Tensor: ...


class General(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        fft_length: Any = None,
        axes: Any = None,
        norm: Any = None,
        name: Any = None,
    ) -> Tensor: ...


def _described(function: Any, shape: ShapeRule, op: str, axes: str) -> Any:
    inverse, real = "inverse " * op.startswith("i"), " of a real signal" * ("r" in op)
    return operation(f"signal.{op}", shape=shape, tf=op.upper())(
        named(function, op, f"The {inverse}discrete Fourier transform{real}, over {axes}.")
    )


def _complex(op: str, rank: int) -> Complex:
    def function(input: TensorLike, name: str | None = None) -> Tensor:
        return _transform(op, input, None, list(range(-rank, 0)))

    def shape(input: TensorLike, name: str | None = None) -> TensorSpec:
        return _transformed(op, input, None, list(range(-rank, 0)))

    return _described(function, shape, op, f"the last {rank} of the axes")


def _real(op: str, rank: int) -> Real:
    def function(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
        return _transform(op, input_tensor, fft_length, list(range(-rank, 0)))

    def shape(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> TensorSpec:
        return _transformed(op, input_tensor, fft_length, list(range(-rank, 0)))

    return _described(function, shape, op, f"the last {rank} of the axes")


def _general(op: str) -> General:
    def function(
        input_tensor: TensorLike, fft_length: Any = None, axes: Any = None, norm: Any = None, name: Any = None
    ) -> Tensor:
        return _transform(op, input_tensor, fft_length, axes, norm)

    def shape(
        input_tensor: TensorLike, fft_length: Any = None, axes: Any = None, norm: Any = None, name: Any = None
    ) -> TensorSpec:
        return _transformed(op, input_tensor, fft_length, axes, norm)

    return _described(function, shape, op, "`axes`, by default all of them")


fft, fft2d, fft3d = _complex("fft", 1), _complex("fft2d", 2), _complex("fft3d", 3)
ifft, ifft2d, ifft3d = _complex("ifft", 1), _complex("ifft2d", 2), _complex("ifft3d", 3)
rfft, rfft2d, rfft3d = _real("rfft", 1), _real("rfft2d", 2), _real("rfft3d", 3)
irfft, irfft2d, irfft3d = _real("irfft", 1), _real("irfft2d", 2), _real("irfft3d", 3)
fftnd, ifftnd, rfftnd, irfftnd = map(_general, ("fftnd", "ifftnd", "rfftnd", "irfftnd"))


def _shift(op: str, x: TensorLike, axes: Any, sign: int) -> Tensor:
    x = convert_to_tensor(x)
    axes = static_axes(op, list(range(x.ndim)) if axes is None else axes, x.ndim)
    return roll(x, [sign * (dims_of(x)[axis] // 2) for axis in axes], axes)


@operation("signal.fftshift", shape=lambda x, *_, **__: like(x))
def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle of each axis."""
    return _shift("fftshift", x, axes, 1)


@operation("signal.ifftshift", shape=lambda x, *_, **__: like(x))
def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shift("ifftshift", x, axes, -1)


def _dct(xp: Namespace, x: Array, *, type: int, size: int, ortho: bool) -> Array:
    x = xp.pad(x[..., :size], [(0, 0)] * (x.ndim - 1) + [(0, max(size - x.shape[-1], 0))])
    if type == 1:
        return xp.fft.rfft(xp.concatenate([x, x[..., -2:0:-1]], -1)).real
    if type == 4:
        odd_terms = _dct(xp, x, type=2, size=2 * size, ortho=False)[..., 1::2]
        return odd_terms * math.sqrt(0.5 / size) if ortho else odd_terms
    k, dtype = np.arange(size), np.result_type(x.dtype, np.complex64)
    turns = np.exp(0.5j * np.pi * k / size)
    scale = np.sqrt(np.where(k, 0.5, 0.25 if type == 2 else 1) / size) if ortho else 1
    if type == 2:
        return (xp.fft.rfft(x, 2 * size)[..., :size] * (2 * scale / turns).astype(dtype)).real
    return xp.fft.irfft(x * (2 * size * scale * turns).astype(dtype), 2 * size)[..., :size]


def _dct_operand(input: TensorLike, type: int, n: Any, axis: int, norm: Any) -> tuple[Tensor, int | None]:
    """The input, and the length of the transform if that is known."""
    x = operand("dct", input, FULL_FLOAT)
    if axis != -1:
        raise NotImplementedError(f"dct: axis must be -1, not {axis}. Use tf.transpose.")
    size = x.shape[-1] if n is None else integer("dct", "n", n)
    too_short = size is not None and size < 1 + (type == 1)
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or too_short or (norm and type == 1):
        raise ValueError(
            f'dct needs a type from 1 to 4, a positive length and a norm of None or "ortho", not {type}, '
            f"{size} and {norm!r}. Type 1 needs two elements and has no norm."
        )
    return x, size


def _dct_shape(
    input: TensorLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, name: str | None = None
) -> TensorSpec:
    x, size = _dct_operand(input, type, n, axis, norm)
    return TensorSpec(x.shape[:-1] + [size], x.dtype)


@operation("signal.dct", shape=_dct_shape)
def dct(
    input: TensorLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, name: str | None = None
) -> Tensor:
    """The discrete cosine transform of type 1, 2, 3 or 4 over the last axis, cut or padded to `n`."""
    x, size = _dct_operand(input, type, None if n is None else static_int("dct", "n", n), axis, norm)
    return apply(_dct, x, type=type, size=size, ortho=bool(norm))


@operation("signal.idct", shape=FROM_PARTS)
def idct(
    input: TensorLike, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, name: str | None = None
) -> Tensor:
    """Undoes `dct`: exactly with `norm="ortho"`, and otherwise up to a factor."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
