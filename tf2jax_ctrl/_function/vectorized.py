"""`tf.vectorized_map` and `pfor`. As in TensorFlow, their function always runs in graph mode."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._control.functional import elements
from tf2jax_ctrl._control.mapping import map_lanes
from tf2jax_ctrl._control.running import Loop, user_function
from tf2jax_ctrl._control.scanning import row
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._function.graph import call_in_graph


def _in_graph(op: str, fn: Any) -> Callable[[Any], Any]:
    converted = user_function(op, "fn", fn)
    return converted if context.graph else lambda x: call_in_graph(fn, True, (x,), {})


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
    loop, lane_fn = Loop("vectorized_map", fn, progress=False), _in_graph("vectorized_map", fn)
    structure, xs, length = elements(loop.op, elems, broadcasts=True)
    shared = {k: row([x], 0)[0] for k, x in enumerate(xs) if x._value.shape[0] != length}

    def lane(_: Tensor, rows: list[Tensor]) -> Any:
        own = iter(rows)
        return lane_fn(structure.unflatten(shared[k] if k in shared else next(own) for k in range(len(xs))))

    with journaled():
        return map_lanes(loop, lane, [x for k, x in enumerate(xs) if k not in shared], length, mesh)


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
    loop, lane_fn = Loop("pfor", loop_fn, progress=False), _in_graph("pfor", loop_fn)
    length = static_int("pfor", "the number of lanes", iters)
    if length < 0:
        raise ValueError(f"pfor: the number of lanes must be at least 0, not {length}.")
    with journaled():
        return map_lanes(loop, lambda index, _: lane_fn(index), [], length, mesh)
