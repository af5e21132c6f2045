"""Runs a function on many rows at once, each in a lane of its own."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tf2jax_ctrl._base import _config, _progress
from tf2jax_ctrl._core.cells import Cell, noting_writes
from tf2jax_ctrl._core.checks import FAILURE
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.dtypes import as_dtype
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.lanes import LANE, lane_within
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.static import static_int
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._program.control import loop_ops, loop_recording
from tf2jax_ctrl._program.control.rows import common_length
from tf2jax_ctrl._program.control.running import Loop, stage_nest
from tf2jax_ctrl._program.control.scanning import check_allocation_for, no_rows, row, stack_outputs
from tf2jax_ctrl._runtime import policy

Lane = Callable[[Tensor, list[Tensor]], Any]  # from the lane's number and its rows


def map_lanes(loop: Loop, lane: Lane, xs: list[Tensor], count: Any = None, mesh: Any = None) -> Any:
    """The stacked results: by `vmap` on JAX, unless the lanes assign to Variables and so must take turns.

    There is a lane for each row of `xs`, or with no `xs`, `count` lanes. A tensor of one row goes to each.
    """
    if recording() is not None:
        with _progress.inside_loop():
            return loop_recording.add_lanes(MAP, loop, lane, xs, count, mesh)
    length = (
        common_length(loop.op, xs, broadcasts=True)
        if xs
        else static_int(loop.op, "the number of lanes", count)
    )
    assert length is not None
    if length < 0:
        raise ValueError(f"{loop.op}: the number of lanes must be at least 0, not {length}.")
    shared = {k: row([x], 0)[0] for k, x in enumerate(xs) if x.shape[0] != length}
    own = [x for k, x in enumerate(xs) if k not in shared]

    def whole(index: Tensor, rows: list[Tensor]) -> Any:
        given = iter(rows)
        return lane(index, [shared[k] if k in shared else next(given) for k in range(len(xs))])

    cost = loop.lane_cost if all(type(x._value) is np.ndarray for x in xs) else None
    return loop.run(
        lambda: _compiled(loop, whole, own, length, mesh),
        lambda: in_turn(loop, whole, own, length),
        always=_config.on_jax() and not (mesh is None and policy.lanes_run_in_turn(length, cost)),
    )


MAP = register(OpDef("Map", functools.partial(loop_ops.run_lanes, map_lanes)))


def in_turn(loop: Loop, lane: Lane, xs: list[Tensor], length: int) -> Any:
    """The same, lane by lane in Python."""
    if not length:
        return no_rows(lambda: lane(Tensor(np.zeros((), np.int32)), row(xs, 0)))
    outer, outputs = LANE.value, []
    ends: dict[Cell, Any] = {}  # state that every lane starts afresh, as each one left it
    try:
        with noting_writes() as before:
            for number in range(length):
                index = np.asarray(number, np.int32)
                with np.errstate(over="ignore"):
                    LANE.value = np.asarray(lane_within(np, outer, index))
                outputs.append(lane(Tensor(index), row(xs, number)))
                for cell, start in before.items():
                    if cell.merge:
                        ends.setdefault(cell, {})[number], cell.value = cell.value, start
                if not number:
                    check_allocation_for(loop.op, length, outputs[0])
    finally:
        LANE.value = outer
    for cell, found in ends.items():
        assert cell.merge
        cell.write(apply(cell.merge, Tensor(np.stack([found.get(k, cell.value) for k in range(length)]))))
    return stack_outputs(loop.op, outputs)


def _compiled(loop: Loop, lane: Lane, xs: list[Tensor], length: int, mesh: Any) -> Any:
    from tf2jax_ctrl._runtime import staging
    from tf2jax_ctrl._runtime.frame import Frame

    def in_lane(args: list[Tensor]) -> Any:
        LANE.write(apply(lane_within, LANE.read(), args[0]))
        with setting(on_mesh=context.on_mesh or mesh is not None):
            result = lane(args[0], args[1:])
        del cast(Frame, context.trace).writes[LANE]
        return result

    arguments = [staging.Argument((), np.dtype(np.int32)), *staging.rows_of(xs)]
    program, layout = stage_nest(in_lane, arguments, lambda result: packing.pack_row(result, length), True)
    for result in program.types:
        check_allocation(loop.op, (length, *result.shape), as_dtype(result.dtype))
    closure = staging.Closure(program)
    carried = [k for k, cell in enumerate(closure.written) if not cell.merge]
    if carried and FAILURE in closure.written:  # lanes that take turns write nothing after one has failed
        carried = sorted([*carried, closure.written.index(FAILURE)])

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
            state[k] = cell.merge(jnp, next(ends)) if cell.merge and k not in carried else next(last)
        return [*stacked[: program.count], *state]

    reach = [frozenset(i - 1 for i in sources if i) for sources in closure.reach(program, 1 + len(xs))]
    return layout.rebuild(closure.call(loop.as_op(closure, run, reach), xs))
