"""Products of matrices and tensors."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.kernel import Linearity, kernel
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import require_static, static_ints, static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.linalg import shape_rules
from tf2jax_ctrl._ops.linalg.common import hermitian_transpose, numbers, single_precision

Axes = tuple[int, ...]
# Below this many input elements, NumPy's search for an order of contraction costs more than it saves.
_WORTH_PLANNING = 2048


def _oriented(xp: Namespace, x: Array, transpose: bool, adjoint: bool) -> Array:
    return hermitian_transpose(xp, x) if adjoint else x.mT if transpose else x


def _unbatched(x: Array) -> Array:
    return x.reshape(x.shape[-2:]) if math.prod(x.shape[:-2]) == 1 else x


@kernel(cost=1, linear=Linearity.EACH)
@single_precision
def _matmul(xp: Namespace, a: Array, b: Array, *, left: tuple[bool, bool], right: tuple[bool, bool]) -> Array:
    if xp is np and a.ndim == b.ndim == 2:
        return xp.matmul(_oriented(xp, a, *left), _oriented(xp, b, *right))
    # XLA copies a batch of one matrix to transpose it, and NumPy multiplies a batch matrix by matrix.
    rank, a, b = max(a.ndim, b.ndim), _oriented(xp, _unbatched(a), *left), _unbatched(b)
    if xp is not np and b.ndim == 2 and right == (True, False):
        # Times a single row, XLA would not fold the transpose into the product, and would read across rows.
        product = xp.tensordot(a, b, (-1, -1))
    elif xp is np and b.ndim == 2 and a.flags.c_contiguous:
        b = _oriented(xp, b, *right)
        product = (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[-1])
    else:
        product = xp.matmul(a, _oriented(xp, b, *right))
    return product.reshape((1,) * (rank - product.ndim) + product.shape)


def _orientation(op: str, side: str, transpose: bool, adjoint: bool) -> tuple[bool, bool]:
    if transpose and adjoint:
        raise ValueError(f"{op}: set only one of transpose_{side} and adjoint_{side}.")
    return bool(transpose), bool(adjoint)


def _widened_operands(a: TensorLike, b: TensorLike, output_type: Any) -> list[Tensor]:
    dtype, operands = dtypes.as_dtype(output_type), [convert_to_tensor(a), convert_to_tensor(b)]
    if dtype is dtypes.int32 and all(x.dtype in (dtypes.int8, dtypes.uint8) for x in operands):
        return [apply(kernels.cast, x, dtype=dtype) for x in operands]
    operands = numbers("matmul", a, b)
    if operands[0].dtype is not dtype:
        raise invalid_dtype(
            f"matmul: output_type {dtype.name} does not go with {operands[0].dtype.name} inputs. Only 8-bit "
            "integers widen, to int32. Use tf.cast on the inputs."
        )
    return operands


def _matmul_spec(
    a: Any,
    b: Any,
    transpose_a: Any = False,
    transpose_b: Any = False,
    adjoint_a: Any = False,
    adjoint_b: Any = False,
    a_is_sparse: Any = False,
    b_is_sparse: Any = False,
    output_type: Any = None,
    *hints: Any,
    **named: Any,
) -> TensorSpec:
    op = "matmul"
    a, b = numbers(op, a, b) if output_type is None else _widened_operands(a, b, output_type)
    left = shape_rules.matrices(op, a.shape, any(_orientation(op, "a", transpose_a, adjoint_a)))
    right = shape_rules.matrices(op, b.shape, any(_orientation(op, "b", transpose_b, adjoint_b)))
    return TensorSpec(shape_rules.matrix_product(op, left, right), a.dtype)


@operation("linalg.matmul", shape=_matmul_spec, tf="BatchMatMulV2", kernel=_matmul)
def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product, with batch axes broadcast. `*_is_sparse` and `grad_*` are hints with no effect."""
    left = _orientation("matmul", "a", transpose_a, adjoint_a)
    right = _orientation("matmul", "b", transpose_b, adjoint_b)
    a, b = numbers("matmul", a, b) if output_type is None else _widened_operands(a, b, output_type)
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError(
            f"matmul takes matrices, of rank 2 or more, not shapes {a.shape} and {b.shape}. For vectors, "
            "use tf.linalg.matvec or tf.tensordot."
        )
    return apply(_matmul, a, b, left=left, right=right)


@kernel(cost=1, linear=Linearity.EACH)
@single_precision
def _matvec(xp: Namespace, a: Array, b: Array, *, left: tuple[bool, bool]) -> Array:
    a = _oriented(xp, a, *left)
    return xp.matmul(a, b) if b.ndim == 1 else xp.matmul(a, b[..., None])[..., 0]


@operation("linalg.matvec", shape=shape_rules.matvec, kernel=_matvec)
def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors, with batch axes broadcast. `*_is_sparse` are hints with no effect."""
    left = _orientation("matvec", "a", transpose_a, adjoint_a)
    a, b = numbers("matvec", a, b)
    if a.ndim < 2 or not b.ndim:
        raise ValueError(f"matvec takes matrices and vectors, not shapes {a.shape} and {b.shape}.")
    return apply(_matvec, a, b, left=left)


@single_precision
def _einsum(xp: Namespace, *operands: Array, equation: str) -> Array:
    if xp is np:
        plan = len(operands) > 2 or sum(x.size for x in operands) > _WORTH_PLANNING
        return np.einsum(equation, *operands, optimize=plan).astype(operands[0].dtype, copy=False)
    return xp.einsum(equation, *operands).astype(operands[0].dtype)


def _terms(equation: str, count: int) -> tuple[list[str], str | None]:
    """The labels of each input, and of the output if they are given. A star is the ellipsis."""
    inputs, arrow, output = equation.replace("...", "*").partition("->")
    terms = inputs.split(",")
    if len(terms) != count:
        raise ValueError(f"einsum: {equation!r} names {len(terms)} inputs, and {count} were given.")
    if len(set(output)) < len(output) or not set(output) <= {*inputs, "*"}:
        raise ValueError(f"einsum: the output of {equation!r} must name axes of the inputs, each once.")
    return terms, output if arrow else None


@functools.lru_cache(maxsize=1024)
def _einsum_fault(equation: str, shapes: tuple[Axes, ...]) -> str | None:
    """Why TensorFlow refuses these shapes. NumPy and JAX would broadcast or sum over some of them."""
    terms, output = _terms(equation, len(shapes))
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes):
        head, ellipsis, tail = term.partition("*")
        spare = len(shape) - len(head) - len(tail)
        if spare < 0 or (spare and not ellipsis):
            return f"{term.replace('*', '...')!r} does not fit an input of shape {shape}"
        if spare and output is not None and "*" not in output:
            return "the inputs have axes under '...', so the output needs '...' too"
        for label, size in zip(head + tail, shape[: len(head)] + shape[len(head) + spare :]):
            if sizes.setdefault(label, size) != size:
                return f"axis {label!r} has size {sizes[label]} in one place and {size} in another"
    return None


def _checked(equation: str, inputs: Sequence[TensorLike], kwargs: dict[str, Any]) -> tuple[str, list[Tensor]]:
    if unknown := sorted(set(kwargs) - {"name", "optimize"}):
        raise TypeError(f"einsum takes the keywords name and optimize, not {', '.join(unknown)}.")
    equation = equation.replace(" ", "")
    if not (inputs and re.fullmatch(r"[a-zA-Z*,]*(->[a-zA-Z*]*)?", equation.replace("...", "*"))):
        raise ValueError(f"einsum needs an equation such as 'ij,jk->ik' and its inputs, not {equation!r}.")
    return equation, numbers("einsum", *inputs)


def _einsum_spec(equation: str, *inputs: Any, **kwargs: Any) -> TensorSpec:
    equation, operands = _checked(equation, inputs, kwargs)
    terms, output = _terms(equation, len(operands))
    return TensorSpec(shape_rules.contraction(terms, output, [x.shape for x in operands]), operands[0].dtype)


@operation("linalg.einsum", shape=_einsum_spec, tf="Einsum")
def einsum(equation: str, *inputs: TensorLike, **kwargs: Any) -> Tensor:
    """A contraction in Einstein's notation. Takes `name`, and `optimize` as a hint with no effect."""
    equation, operands = _checked(equation, inputs, kwargs)
    if fault := _einsum_fault(equation, tuple(x._value.shape for x in operands)):
        raise invalid_argument(f"einsum cannot use {equation!r}: {fault}.")
    return apply(_einsum, *operands, equation=equation)


@kernel(cost=1, linear=Linearity.EACH)
@single_precision
def _tensordot(xp: Namespace, a: Array, b: Array, *, axes: tuple[Axes, Axes]) -> Array:
    return xp.tensordot(a, b, axes)


def _contracted_axes(axes: Any, rank_a: int, rank_b: int) -> tuple[Axes, Axes]:
    if not isinstance(axes, int | Sequence):
        axes = require_static("tensordot", "axes", axes).tolist()
    if isinstance(axes, int):
        if not 0 <= axes <= min(rank_a, rank_b):
            raise ValueError(
                f"tensordot: cannot contract {axes} axes of tensors of ranks {rank_a}, {rank_b}."
            )
        return tuple(range(rank_a - axes, rank_a)), tuple(range(axes))
    sides = [static_ints("tensordot", "axes", side) for side in axes]
    if len(sides) != 2 or len(sides[0]) != len(sides[1]):
        raise ValueError(f"tensordot: axes must be a count or two lists of one length, not {axes}.")
    left, right = (tuple(i + rank * (i < 0) for i in side) for side, rank in zip(sides, (rank_a, rank_b)))
    return left, right


def _tensordot_spec(a: Any, b: Any, axes: Any, name: Any = None) -> TensorSpec:
    a, b = numbers("tensordot", a, b)
    parts = axes if isinstance(axes, Sequence) else [axes]
    if a.ndim is None or b.ndim is None or any(static_value(part) is None for part in parts):
        return TensorSpec(None, a.dtype)
    return TensorSpec(
        shape_rules.contracted(a.shape, b.shape, *_contracted_axes(axes, a.ndim, b.ndim)), a.dtype
    )


@operation("linalg.tensordot", shape=_tensordot_spec, kernel=_tensordot)
def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    a, b = numbers("tensordot", a, b)
    return apply(_tensordot, a, b, axes=_contracted_axes(axes, a.ndim, b.ndim))


@single_precision
def _cross(xp: Namespace, a: Array, b: Array) -> Array:
    return xp.cross(a, b)


@operation("linalg.cross", shape=shape_rules.cross, tf="Cross")
def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross products of the 3-vectors along the last axis."""
    a, b = numbers("cross", a, b)
    if a.dtype.is_complex:
        raise invalid_dtype(f"cross takes real numbers, not {a.dtype.name}.")
    if a.shape != b.shape or not a.ndim or a.shape[-1] != 3:
        raise invalid_argument(f"cross takes two tensors of one shape [..., 3], not {a.shape} and {b.shape}.")
    return apply(_cross, a, b)
