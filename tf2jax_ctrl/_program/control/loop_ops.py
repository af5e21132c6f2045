"""What the nodes of loops and lanes do when they run.

Each runs the very same loop as eager code does, on a flat list of real values, with a subgraph for its body.
So a loop in a graph is lowered as any other.
"""

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._base._progress import ProgressBar
from tf2jax_ctrl._core import checks, dtypes
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, setting, tracing
from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.packing import ABSENT
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.node import STATEFUL
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._program.control.carry import Carry
from tf2jax_ctrl._program.control.rows import common_length
from tf2jax_ctrl._program.control.running import Loop
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import Bound


@dataclasses.dataclass(frozen=True)
class LoopAttrs:
    """A body takes the state and a row.

    It gives the state, a return value that the loop may set, and an output.
    """

    op: str  # as the user wrote it
    site: _errors.Site
    key: Any  # the same for one loop of the user's code, however it is run
    back_prop: bool = True
    carried: tuple[int, ...] = ()  # the parts of the state that the body changes
    returned: int = 0  # the number of tensors in the return value
    names: tuple[str, ...] = ()  # the user's, for each part that is carried
    output_names: tuple[str, ...] = ()
    element_shapes: tuple[TensorShape | None, ...] = ()  # for each TensorArray of the state
    bar: ProgressBar | None = None
    caption_layout: packing.Layout | None = None

    def __str__(self) -> str:
        return self.op


def or_zeros(values: Sequence[Any], like: Sequence[Tensor]) -> list[Any]:
    """Zeros stand for a return value that has not been set, and so will not be read."""
    return [
        filled([size or 0 for size in x.shape or ()], 0, x.dtype) if value is ABSENT else value
        for value, x in zip(values, like)
    ]


def _without_rows(like: Sequence[Tensor]) -> list[Tensor]:
    return [filled([0, *(size or 0 for size in x.shape or ())], 0, x.dtype) for x in like]


class _Assigned(NamedTuple):
    """Stands for a cell in a caption, which is worked out inside the compiled loop that assigns to it."""

    value: Tensor

    def read(self) -> Tensor:
        return self.value


class _FlatLoop:
    """One run of a recorded loop, whose state is a flat list of the values that change."""

    def __init__(self, attrs: LoopAttrs, state: list[Any], body: Bound, caption: Bound | None) -> None:
        self._attrs, self._body, self._caption_graph = attrs, body, caption
        self._init = [
            x if shape is None else x._knowing(shape) for x, shape in zip(state, attrs.element_shapes)
        ]
        self.start = [self._init[k] for k in attrs.carried] + [ABSENT] * attrs.returned

    def loop(self) -> Loop:
        loop = Loop.recorded_as(self._attrs)
        if self._caption_graph is not None and loop.bar is not None:
            loop.bar = copy.copy(loop.bar)
            loop.bar._describe = functools.partial(self._caption, loop.cells)
        return loop

    def carry(self, *more: Tensor) -> Carry:
        leaves = [*self.start, *more]
        names = [name.strip("`") for name in self._attrs.names] + ["the return value"] * len(leaves)
        structure = _nest.Structure(list, tuple(range(len(leaves))), (_nest.LEAF,) * len(leaves))
        return Carry(self._attrs.op, names, structure, leaves)

    def args(self, state: Sequence[Any]) -> list[Any]:
        args = self._init.copy()
        for k, value in zip(self._attrs.carried, state):
            args[k] = value
        return args

    def step(self, state: Sequence[Any], row: Sequence[Tensor] = ()) -> tuple[list[Any], list[Any]]:
        results, count = self._body([*self.args(state), *row]), len(self._init)
        end = count + self._attrs.returned
        return [results[k] for k in self._attrs.carried] + results[count:end], results[end:]

    def outputs(self, state: Sequence[Any]) -> list[Any]:
        count = len(self._attrs.carried)
        if len(state) == count:
            return list(state)
        return [*state[:count], *or_zeros(state[count:], self._body.program.graph.outputs[len(self._init) :])]

    def _caption(self, assigned: dict[Any, Tensor], step: dict[str, Any]) -> Any:
        caption, layout = self._caption_graph, self._attrs.caption_layout
        assert caption and layout
        captures = [
            _Assigned(assigned[x]) if isinstance(x, Cell) and x in assigned else x for x in caption.captures
        ]
        args = [cast(step["i"], dtypes.int32), *self.args(step["carry"]), *(step["y"] or ())]
        with setting(executor=None):
            return layout.rebuild(caption.program(args, captures))


def run_while(
    While: Any,
    state: list[Any],
    cond: Bound,
    body: Bound,
    loop: LoopAttrs,
    bound: Tensor | None,
    verdict: Tensor | None,
    caption: Bound | None = None,
    limit: Tensor | None = None,
) -> list[Any]:
    """`verdict` is the first test, for one that has effects. With a `limit` the loop is resumable.

    It then also gives the number of iterations, and whether its test still holds. It stops early if an array
    is full.
    """
    flat = _FlatLoop(loop, state, body, caption)

    def test(leaves: Sequence[Any]) -> Tensor:
        return cond(flat.args(leaves))[0]  # type: ignore[no-any-return]

    if limit is None:
        return flat.outputs(
            While(flat.loop(), test, lambda x: flat.step(x)[0], bound, verdict).run(flat.carry())
        )
    goes_on = test(flat.start) if verdict is None else verdict
    if not tracing():
        leaves, taken, most = flat.start, 0, int(limit)
        with setting(depth=context.depth + 1):
            while taken < most and goes_on:
                leaves, taken = flat.step(leaves)[0], taken + 1
                goes_on = test(leaves)
        return [*flat.outputs(leaves), Tensor(np.asarray(taken, np.int32)), goes_on]

    def within_limits(leaves: Sequence[Any]) -> Tensor:
        *own, count, holds = leaves
        spare = [x._has_spare_capacity() for x in own if isinstance(x, TensorArray) and x.dynamic_size]
        return functools.reduce(operator.and_, spare, holds & (count < limit))

    def counted(leaves: Sequence[Any]) -> list[Any]:
        own = flat.step(leaves[:-2])[0]
        return [*own, leaves[-2] + 1, test(own)]

    carry = flat.carry(Tensor(np.zeros((), np.int32)), goes_on)
    *leaves, count, goes_on = While(flat.loop(), within_limits, counted, bound).run(carry)
    checks.note_iterations(count)
    return [*flat.outputs(leaves), count, goes_on]


def run_scan(
    scan_rows: Callable[..., tuple[Any, Any]],
    state: list[Any],
    rows: list[Tensor],
    body: Bound,
    loop: LoopAttrs,
    reverse: bool,
    caption: Bound | None = None,
) -> list[Any]:
    flat = _FlatLoop(loop, state, body, caption)
    if common_length(loop.op, rows) == 0 and not tracing():
        return [
            *flat.outputs(flat.start),
            *_without_rows(body.program.graph.outputs[len(state) + loop.returned :]),
        ]
    final, stacked = scan_rows(flat.loop(), flat.step, flat.carry(), rows, reverse)
    return [*flat.outputs(final), *stacked]


def run_lanes(
    map_lanes: Callable[..., Any],
    rows: list[Tensor],
    count: Tensor | None,
    body: Bound,
    loop: LoopAttrs,
    mesh: Any,
) -> list[Any]:
    graph, lanes = body.program.graph, Loop.recorded_as(loop)
    if not tracing() and (common_length(loop.op, rows, True) if count is None else int(count)) == 0:
        return _without_rows(graph.outputs)
    if not (passes.effects_of(graph) & STATEFUL or policy.control_flow(graph.nodes)):
        lanes.lane_cost = passes.cost_of(graph)
    return list(map_lanes(lanes, lambda index, row: body([index, *row]), rows, count, mesh))
