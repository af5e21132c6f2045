"""Solving with an operator by its products alone."""

from typing import NamedTuple

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linalg.norms import norm
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._program.control.while_loop import while_loop


class CGState(NamedTuple):
    i: Tensor  # the steps taken
    x: Tensor  # the solution so far
    r: Tensor  # its residual
    p: Tensor  # the direction of the next step
    gamma: Tensor  # the residual's squared length, in the preconditioner's measure


def _inner(a: Tensor, b: Tensor) -> Tensor:
    return math.reduce_sum(math.conj(a) * b, -1)


def conjugate_gradient(
    operator: LinearOperator,
    rhs: TensorLike,
    preconditioner: LinearOperator | None = None,
    x: TensorLike = None,
    tol: TensorLike = 1e-5,
    max_iter: TensorLike = 20,
    name: str | None = "conjugate_gradient",
) -> CGState:
    """Solves `operator @ x = rhs`, until every residual of the batch is within `tol` times its `rhs`.

    `preconditioner` stands for the operator's inverse, and `x` is a first guess.
    """
    if not (operator.is_self_adjoint and operator.is_positive_definite):
        raise ValueError(
            "conjugate_gradient needs an operator made with is_self_adjoint=True and "
            "is_positive_definite=True. Use `solvevec` for any other."
        )
    rhs = convert_to_tensor(rhs)
    if rhs.shape.rank == 0:
        raise ValueError("conjugate_gradient: rhs must be a vector or a batch of them, not a scalar.")
    for each in (operator,) if preconditioner is None else (operator, preconditioner):
        rhs = rhs + array.zeros(each.shape_tensor()[:-1], rhs.dtype)
    enough = math.real(norm(rhs, axis=-1)) * tol

    def corrected(residual: Tensor) -> Tensor:
        return residual if preconditioner is None else preconditioner.matvec(residual)

    def goes_on(now: CGState) -> Tensor:
        return (now.i < max_iter) & math.reduce_any(math.real(norm(now.r, axis=-1)) > enough)

    def step(now: CGState) -> list[CGState]:
        image = operator.matvec(now.p)
        length = (now.gamma / _inner(now.p, image))[..., None]
        residual = now.r - length * image
        descent = corrected(residual)
        gamma = _inner(residual, descent)
        direction = descent + (gamma / now.gamma)[..., None] * now.p
        return [CGState(now.i + 1, now.x + length * now.p, residual, direction, gamma)]

    guess = array.zeros_like(rhs) if x is None else array.zeros_like(rhs) + x
    residual = rhs if x is None else rhs - operator.matvec(guess)
    direction = corrected(residual)
    first = CGState(array.constant(0), guess, residual, direction, _inner(residual, direction))
    return while_loop(goes_on, step, [first])[0]  # type: ignore[no-any-return]
