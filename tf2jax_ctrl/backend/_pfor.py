"""`pfor`, in TensorFlow's signature."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors, _progress
from tf2jax_ctrl.backend import _checks, _leaves, _memory, _select
from tf2jax_ctrl.backend._template import Results, until_settled
from tf2jax_ctrl.backend._watched import watched


def pfor(
    loop_fn: Callable[[Any], Any],
    iters: Any,
    fallback_to_while_loop: bool = True,
    parallel_iterations: int | None = None,
    warn: bool = False,
    *,
    mesh: Any = None,
    progress: _progress.ProgressBar | bool | None = None,
) -> Any:
    """The stacked results of `loop_fn(i)` for each int32 `i` below `iters`. On JAX it is one `vmap`.

    Args:
        loop_fn: Returns an array, or a nest of them.
        iters: The number of lanes, which cannot be traced.
        fallback_to_while_loop: A hint, with no effect: every op can be vectorized.
        parallel_iterations: A hint, with no effect.
        warn: A hint, with no effect.
        mesh: A `jax.sharding.Mesh` over which to split the lanes, so that each device's loops stop on their
            own. NumPy runs the lanes one after another.
        progress: A ProgressBar, or True for the default one. On JAX it covers the outermost loops in
            `loop_fn`, whose lanes run together. On NumPy it counts the lanes.
    """
    _checks.require_callable("pfor", loop_fn=loop_fn)
    _checks.require_parallel_lanes("pfor", parallel_iterations)
    lanes = _lane_numbers(iters)
    results = Results("pfor", "the first result", "a later call of loop_fn")

    def view(_: Any, y: Any) -> dict[str, Any]:
        return {"carry": None, "y": results.pack(y)}

    def run() -> Any:
        impl = watched(_select.current(), bar, view)
        return impl.pfor(lambda row: results.match(loop_fn(*row)), [lanes], lanes.shape[0], mesh)

    bar = _progress.resolve(progress)
    with _progress.inside_loop():
        return results.pack(until_settled(run))


def _lane_numbers(iters: Any) -> Any:
    if _leaves.is_traced(iters):
        raise _errors.DynamicShapeError("pfor: iters is traced, but it is the length of the results")
    if _config.on_jax():
        import jax

        if jax.export.is_symbolic_dim(iters):
            return jax.lax.broadcasted_iota(np.int32, (iters,), 0)
    try:
        count = operator.index(iters)
    except TypeError:
        raise TypeError(f"pfor: iters must be an integer scalar, not {iters!r}.") from None
    if count < 0:
        raise ValueError(f"pfor: iters must be 0 or more, not {count}.")
    _memory.require_for_stack(4 * count, count)
    if count >= 2**31:
        raise ValueError(f"pfor: iters is {count}, but lanes are numbered in int32. Work in batches.")
    return jax.lax.iota(np.int32, count) if _config.on_jax() else np.arange(count, dtype=np.int32)
