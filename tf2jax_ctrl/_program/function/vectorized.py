"""`tf.vectorized_map` and `pfor`. As in TensorFlow, their function always runs in graph mode."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._program.control import uneven
from tf2jax_ctrl._program.control.mapping import map_lanes
from tf2jax_ctrl._program.control.rows import elements
from tf2jax_ctrl._program.control.running import Loop, user_function
from tf2jax_ctrl._program.function.modes import call_in_graph
from tf2jax_ctrl._program.function.unrecorded import once
from tf2jax_ctrl.backend import _checks


def _lanes(loop: Loop, fn: Any, lane: Callable[..., Any], xs: list[Tensor], count: Any, mesh: Any) -> Any:
    """`lane(fn, index, rows)` for each lane. Outside a graph, this makes one."""
    converted = user_function(loop.op, "fn", fn)

    def each_lane(call: Callable[[Any], Any]) -> Any:
        stacked = map_lanes(loop, lambda *given: uneven.from_lane(lane(call, *given)), xs, count, mesh)
        return uneven.from_lanes(stacked)

    if context.in_function:
        return each_lane(converted)

    def in_graph(arg: Any) -> Any:
        return call_in_graph(fn, True, (arg,), {})

    return once(loop.op, lambda: each_lane(in_graph))


@filtered
def vectorized_map(
    fn: Callable[[Any], Any],
    elems: Any,
    fallback_to_while_loop: bool = True,
    warn: bool = True,
    *,
    mesh: Any = None,
) -> Any:
    """`fn` of each row of `elems`, all at once by `jax.vmap`, stacked.

    A tensor of one row goes to every lane. Each lane's loops stop on their own. `mesh` splits the lanes
    over devices. `fallback_to_while_loop` and `warn` are hints, since every op can be vectorized.
    """
    loop = Loop("vectorized_map", fn, progress=False)
    structure, xs, _ = elements(loop.op, elems, broadcasts=True)
    return _lanes(loop, fn, lambda fn, _, rows: fn(structure.unflatten(rows)), xs, None, mesh)


@filtered
def pfor(
    loop_fn: Callable[[Tensor], Any],
    iters: TensorLike,
    fallback_to_while_loop: bool = True,
    parallel_iterations: int | None = None,
    warn: bool = False,
    *,
    mesh: Any = None,
) -> Any:
    """`loop_fn(i)` for each `i` below `iters`, as `vectorized_map` would run it."""
    _checks.require_parallel_lanes("pfor", parallel_iterations)
    return _lanes(Loop("pfor", loop_fn, progress=False), loop_fn, lambda fn, i, _: fn(i), [], iters, mesh)
