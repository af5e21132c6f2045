"""Rules for products of matrices and tensors."""

import string
from typing import Any

import numpy as np

from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.gradient_rules.table import each, joint
from tf2jax_ctrl._ops.gradient_rules.tools import like, reshaped, spread, summed_to
from tf2jax_ctrl._ops.linalg import products

Side = tuple[bool, bool]  # transposed, adjoint
_PLAIN, _TRANSPOSED = (False, False), (True, False)


def _times(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Tensor:
    left, right = _TRANSPOSED if flip_a else _PLAIN, _TRANSPOSED if flip_b else _PLAIN
    return apply(products._matmul, a, b, left=left, right=right)


def _other(x: Tensor, side: Side) -> Tensor:
    """The factor by which the other one's gradient is multiplied, but for its orientation."""
    return math.conj(x) if x.dtype.is_complex and not side[1] else x


def _left(g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, left: Side, right: Side) -> Tensor:
    b = _other(b, right)
    found = _times(b, g, any(right), True) if any(left) else _times(g, b, False, not any(right))
    return math.conj(found) if left[1] else found


def _right(g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, left: Side, right: Side) -> Tensor:
    a = _other(a, left)
    is_shared = a.ndim > 2 and all(size == 1 for size in dims_of(b)[:-2])
    if is_shared and not any(left) and a._value.size and g._value.size:
        # One product sums over the batch too.
        a, g = (reshaped(x, (x._value.size // dims_of(x)[-1], dims_of(x)[-1])) for x in (a, g))
    found = _times(g, a, True, any(left)) if any(right) else _times(a, g, not any(left), False)
    found = reshaped(found, dims_of(b)) if found.ndim == 2 else found
    return math.conj(found) if right[1] else found


each(products._matmul, _left, _right)


@joint(products._matvec)
def _matvec(g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, left: Side) -> list[Any]:
    g, column = reshaped(g, (*dims_of(g), 1)), reshaped(b, (*dims_of(b), 1))

    def for_vector() -> Tensor:
        found = _times(_other(a, left), g, not any(left), False)
        return reshaped(found, dims_of(found)[:-1])

    return [lambda: _left(g, z, a, column, left=left, right=_PLAIN), for_vector]


def _spelled_out(equation: str, ranks: list[int]) -> tuple[list[str], str, list[str]]:
    """The inputs' terms and the output's, with letters in place of `...`, and the letters left over."""
    inputs, arrow, output = equation.replace("...", "*").partition("->")
    terms, spare = inputs.split(","), [letter for letter in string.ascii_letters if letter not in equation]
    if not arrow:
        output = "*" + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    counts = [rank - len(term) + 1 if "*" in term else 0 for term, rank in zip(terms, ranks)]
    batch = "".join(spare[: max(counts)])
    terms = [term.replace("*", batch[len(batch) - count :]) for term, count in zip(terms, counts)]
    return terms, output.replace("*", batch), spare[len(batch) :]


@joint(products._einsum)
def _einsum(g: Tensor, z: Tensor, *operands: Tensor, equation: str) -> list[Any]:
    terms, output, spare = _spelled_out(equation, [x.ndim for x in operands])

    def gradient(i: int) -> Tensor:
        factors = [(output, g), *((terms[k], math.conj(x)) for k, x in enumerate(operands) if k != i)]
        own, fresh, shape = "", iter(spare), dims_of(operands[i])
        for letter, size in zip(terms[i], shape):
            if letter in own:  # the op read a diagonal, so the gradient lies on one
                factors.append((letter + (letter := next(fresh)), like(np.eye(size), g)))
            own += letter
        given = ",".join(term for term, _ in factors)
        kept = "".join(letter for letter in own if letter in given)
        found = apply(products._einsum, *(x for _, x in factors), equation=f"{given}->{kept}")
        found = reshaped(found, tuple(dims_of(found)[kept.index(c)] if c in kept else 1 for c in own))
        return summed_to(spread(found, np.broadcast_shapes(dims_of(found), shape)), shape)

    return [lambda i=i: gradient(i) for i in range(len(operands))]


@joint(products._tensordot)
def _tensordot(g: Tensor, z: Tensor, a: Tensor, b: Tensor, *, axes: Any) -> list[Any]:
    free = [tuple(k for k in range(x.ndim) if k not in summed) for x, summed in zip((a, b), axes)]
    in_result = tuple(range(len(free[0]))), tuple(range(len(free[0]), g.ndim))

    def gradient(i: int, other: Tensor) -> Tensor:
        found = apply(products._tensordot, g, math.conj(other), axes=(in_result[1 - i], free[1 - i]))
        order = [*free[i], *(own for _, own in sorted(zip(axes[1 - i], axes[i])))]
        return array.transpose(found, np.argsort(order).tolist())

    return [lambda: gradient(0, b), lambda: gradient(1, a)]


each(products._cross, lambda g, z, a, b: products.cross(b, g), lambda g, z, a, b: products.cross(g, a))
