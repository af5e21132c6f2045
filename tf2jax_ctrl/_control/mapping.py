"""Runs a function on many rows at once, each in a lane of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl import _config
from tf2jax_ctrl._control.running import Loop, stage_nest
from tf2jax_ctrl._control.scanning import no_rows, require_room_for, row, stack_outputs
from tf2jax_ctrl._core.cells import Cell, journaled
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.dtypes import as_dtype
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.lanes import LANE, lane_within
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.allocation import require_room

Lane = Callable[[Tensor, list[Tensor]], Any]  # from the lane's number and its rows


def map_lanes(loop: Loop, lane: Lane, xs: list[Tensor], length: int, mesh: Any = None) -> Any:
    """The stacked results: by `vmap` on JAX, unless the lanes assign to Variables and so must take turns."""
    return loop.run(
        lambda: _compiled(loop, lane, xs, length, mesh),
        lambda: in_turn(loop, lane, xs, length),
        always=_config.on_jax(),
    )


def in_turn(loop: Loop, lane: Lane, xs: list[Tensor], length: int) -> Any:
    """The same, lane by lane in Python."""
    if not length:
        return no_rows(lambda: lane(Tensor(np.zeros((), np.int32)), row(xs, 0)))
    outer, outputs = LANE.value, []
    ends: dict[Cell, Any] = {}  # state that every lane starts afresh, as each one left it
    try:
        for number in range(length):
            index = np.asarray(number, np.int32)
            with np.errstate(over="ignore"):
                LANE.value = np.asarray(lane_within(np, outer, index))
            with journaled() as journal:
                outputs.append(lane(Tensor(index), row(xs, number)))
            if not number:
                require_room_for(loop.op, length, outputs[0])
            for cell, start in journal.items():
                if cell.merge:
                    ends.setdefault(cell, {})[number], cell.value = cell.value, start
    finally:
        LANE.value = outer
    for cell, found in ends.items():
        assert cell.merge
        cell.write(apply(cell.merge, Tensor(np.stack([found.get(k, cell.value) for k in range(length)]))))
    return stack_outputs(loop.op, outputs)


def _compiled(loop: Loop, lane: Lane, xs: list[Tensor], length: int, mesh: Any) -> Any:
    from tf2jax_ctrl._tracing import staging

    def in_lane(args: list[Tensor]) -> Any:
        LANE.write(apply(lane_within, LANE.read(), args[0]))
        with setting(on_mesh=context.on_mesh or mesh is not None):
            result = lane(args[0], args[1:])
        del context.frame.writes[LANE]
        return result

    program, layout = stage_nest(in_lane, [staging.Argument((), np.dtype(np.int32)), *staging.rows_of(xs)])
    for result in program.types:
        require_room(loop.op, (length, *result.shape), as_dtype(result.dtype))
    closure = staging.Closure(program)
    carried = [k for k, cell in enumerate(closure.written) if not cell.merge]

    def run(values: Flat) -> Flat:
        jnp, outside = runtime().jnp, values[len(xs) :]
        start, rows = closure.state(outside), [jnp.arange(length, dtype=np.int32), *values[: len(xs)]]

        def one(shared: Flat, x: Flat) -> tuple[Flat, Flat]:
            current = dict(zip(carried, shared))
            results, state = closure.run(
                program, x, outside, [current.get(k, s) for k, s in enumerate(start)]
            )
            return [state[k] for k in carried], results + [s for k, s in enumerate(state) if k not in current]

        if carried:
            shared, stacked = loop.backend().scan(one, [start[k] for k in carried], rows, length)
        else:
            shared, stacked = [], loop.backend().pfor(lambda x: one([], x)[1], rows, length, mesh)
        last, ends, state = iter(shared), iter(stacked[program.count :]), list(start)
        for k, cell in enumerate(closure.written if length else ()):
            state[k] = cell.merge(jnp, next(ends)) if cell.merge else next(last)
        return [*stacked[: program.count], *state]

    reach = [frozenset(i - 1 for i in sources if i) for sources in closure.reach(program, 1 + len(xs))]
    return layout.rebuild(closure.call(loop.as_op(closure, run, reach), xs))
