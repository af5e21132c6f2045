"""`while_loop`, in TensorFlow's signature."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _progress
from tf2jax_ctrl.backend import _checks, _leaves, _select
from tf2jax_ctrl.backend._protocol import Array, Flat
from tf2jax_ctrl.backend._template import Template, until_settled
from tf2jax_ctrl.backend._watched import watched


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
    *,
    progress: _progress.ProgressBar | bool | None = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and returns the last of them.

    On JAX it has every derivative, with or without a bound, at a cost that follows the steps taken. Under
    `vmap` each lane stops on its own.

    Args:
        cond: Returns a scalar.
        body: Returns values with the structure, dtypes and shapes of `loop_vars`.
        loop_vars: A list or tuple of arrays, or of nests of them.
        shape_invariants: For each array, a shape with None where it may change. Only on NumPy can it change.
        parallel_iterations: A hint, with no effect.
        back_prop: If false, the results have no derivative.
        swap_memory: A hint, with no effect.
        maximum_iterations: The most steps to take: an integer scalar, which may be traced.
        name: Not used.
        progress: A ProgressBar, or True for the default one.
    """
    _checks.require_callable("while_loop", cond=cond, body=body)
    _checks.require_parallel_iterations("while_loop", parallel_iterations)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(
            f"while_loop: loop_vars must be a list or tuple, not a {type(loop_vars).__name__}. Pass [value]."
        )
    if not loop_vars:
        raise ValueError("while_loop: loop_vars is empty. Pass at least one value for the loop to carry.")
    state = Template("while_loop", "loop_vars", loop_vars, "body")
    if shape_invariants is not None:
        state.relax(shape_invariants)
    bound = _as_bound(maximum_iterations)

    def test(carry: Flat) -> Array:
        with _progress.inside_loop():
            return _leaves.as_flag(cond(*state.pack(carry)), "while_loop: the result of cond")

    def step(carry: Flat) -> Flat:
        with _progress.inside_loop():
            result = body(*state.pack(carry))
        if len(loop_vars) == 1 and not (isinstance(result, list | tuple) and len(result) == 1):
            result = [result]
        return _leaves.detached(state.match(result), back_prop)

    def view(carry: Flat, _: Flat | None) -> dict[str, Any]:
        return {"carry": state.pack(carry), "y": None}

    impl = watched(_select.current(), _progress.resolve(progress), view)
    return state.pack(
        until_settled(lambda: impl.while_loop(test, step, _leaves.detached(state.arrays, back_prop), bound))
    )


def _as_bound(value: Any) -> Array | None:
    if value is None:
        return None
    if isinstance(value, int | np.integer):
        return int(value)
    bound = _leaves.as_array(value, "while_loop: maximum_iterations")
    if bound.ndim:
        raise ValueError(f"while_loop: maximum_iterations must be a scalar, but has shape {bound.shape}.")
    if _leaves.kind(bound.dtype) != "i":
        raise TypeError(
            f"while_loop: maximum_iterations must be an integer, not {bound.dtype.name}. Cast it."
        )
    return int(np.asarray(value)) if isinstance(bound, np.ndarray) else bound
