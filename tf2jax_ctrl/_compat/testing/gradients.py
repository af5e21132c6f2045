"""`tf.test.compute_gradient`: Jacobians by back-propagation and by central differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._program.autodiff.tape import GradientTape

Jacobians = tuple[np.ndarray, ...]


def _reals(value: Any) -> np.ndarray:
    """A copy as a real vector, with two entries for each complex number."""
    tensor = convert_to_tensor(value)
    return np.array(tensor.numpy()).reshape(-1).view(tensor.dtype.real_dtype.as_numpy_dtype)


def _like(reals: np.ndarray, model: Tensor) -> Tensor:
    return convert_to_tensor(reals.view(model.dtype.as_numpy_dtype).reshape(model.shape))


def _theoretical(f: Callable[..., Any], xs: list[Tensor]) -> Jacobians:
    with GradientTape(persistent=True) as tape:
        tape.watch(xs)
        y = convert_to_tensor(f(*xs))
    seeds = np.eye(_reals(y).size, dtype=_reals(y).dtype)
    found = tuple(np.zeros((len(seeds), _reals(x).size), _reals(x).dtype) for x in xs)
    for row, seed in enumerate(seeds):
        for jacobian, gradient in zip(found, tape.gradient(y, xs, _like(seed, y))):
            if gradient is not None:
                jacobian[row] = _reals(gradient)
    return found


def _numerical(f: Callable[..., Any], xs: list[Tensor], which: int, rows: int, delta: float) -> np.ndarray:
    def moved(column: int, by: float) -> np.ndarray:
        reals = _reals(xs[which])
        reals[column] += by
        return _reals(f(*xs[:which], _like(reals, xs[which]), *xs[which + 1 :]))

    own = _reals(xs[which])
    jacobian = np.zeros((rows, own.size), own.dtype)
    for column in range(own.size):
        jacobian[:, column] = (moved(column, delta) - moved(column, -delta)) / (2 * delta)
    return jacobian


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[Jacobians, Jacobians]:
    """The theoretical and numerical Jacobians of `f(*x)` for each argument, of shape `[outputs, inputs]`."""
    if not isinstance(x, list | tuple):
        raise ValueError(f"compute_gradient: x must be a list or tuple of f's arguments, not {x!r}.")
    xs = [*map(convert_to_tensor, x)]
    if wrong := [each.dtype.name for each in xs if not (each.dtype.is_floating or each.dtype.is_complex)]:
        raise ValueError(f"compute_gradient takes floats or complex numbers, not {wrong[0]}. Use tf.cast.")
    theoretical, step = _theoretical(f, xs), 2**-10 if delta is None else delta
    return theoretical, tuple(_numerical(f, xs, i, len(each), step) for i, each in enumerate(theoretical))
