"""Loops and lanes as steps of a graph.

A body is recorded once, on placeholders for the tensors of its state. The step then runs the very same loop
on a flat list of real tensors, with a replay of that graph for its body. So the user's Python and containers
are seen only here, and a loop in a graph is lowered as any other.
"""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.packing import ABSENT
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph, Type
from tf2jax_ctrl._graph.nested import add_nested
from tf2jax_ctrl._graph.replay import Replay, run_subgraph
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl._ops.math import cast, minimum
from tf2jax_ctrl._program.control.carry import Carry, FirstStepDiffers, SpecWidens
from tf2jax_ctrl._program.control.graph_array import GraphArray, in_graph
from tf2jax_ctrl._program.control.rows import common_length
from tf2jax_ctrl._program.control.running import Loop, parts, predicate
from tf2jax_ctrl._program.control.tensor_array import TensorArray

Outside = dict[int, Any]


@dataclasses.dataclass
class Cost:
    """What a loop tells whoever must choose between running it step by step and compiling it."""

    loop: Loop
    # From the values of the step's uses to the number of steps, if that is known beforehand.
    trips: Callable[[list[Any]], int] | None = None
    # Runs at most so many steps. Gives the results, and the values for the rest if there is a rest.
    advance: Callable[[list[Any], int], tuple[list[Any], list[Any] | None]] | None = None
    moving: Sequence[int] = ()  # the uses that differ for the rest
    # The step's `run`, for one more value: the most steps to take.
    limited: Callable[[list[Any]], list[Any]] | None = None
    # From the values, the results of `limited` and its limit, to the values for the rest.
    resumed: Callable[[list[Any], list[Any], int], list[Any]] | None = None
    falters: bool = False  # compiled, it has met a step with other shapes


def _is_value(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | TensorArray)


def _value_of(leaf: Any) -> Tensor:
    return in_graph(leaf).flow if isinstance(leaf, TensorArray) else leaf


def _placeholders(graph: Graph, carry: Carry) -> list[Any]:
    """The leaves of the state as a body or a condition sees them."""

    def stand_in(leaf: Any, shape: TensorShape | None) -> Any:
        if isinstance(leaf, GraphArray):
            return GraphArray._of(leaf._lineage, graph.placeholder(*leaf._lineage.flow_type))
        if not isinstance(leaf, Tensor):
            return leaf
        return graph.placeholder(leaf.shape if shape is None else shape, leaf.dtype, start=leaf)

    return [stand_in(*pair) for pair in zip(carry.leaves, carry.shapes())]


def _joining(carry: Carry) -> Carry:
    """`carry`, whose arrays belong to the graph."""
    if not any(type(leaf) is TensorArray for leaf in carry.leaves):
        return carry
    return carry.holding([in_graph(x) if isinstance(x, TensorArray) else x for x in carry.leaves])


def test_of(loop: Loop, carry: Carry, test: Callable[[Any], Any]) -> Graph:
    graph, carry = Graph(loop.op, is_body=True), _joining(carry)
    return graph.record(
        lambda: [predicate(loop.op, test(carry.structure.unflatten(_placeholders(graph, carry))))]
    )


def inline(graph: Graph, carry: Carry) -> list[Any]:
    """The results of a body or a condition for this state. Its steps join the graph around it."""
    return run_subgraph(graph, [leaf for leaf in _joining(carry).leaves if _is_value(leaf)], {})


def or_zeros(values: Sequence[Any], types: Sequence[Type]) -> list[Any]:
    """Zeros stand for a return value that has not been set, and so will not be read."""
    return [
        filled([size or 0 for size in shape or ()], 0, dtype) if value is ABSENT else value
        for value, (shape, dtype) in zip(values, types)
    ]


class Body:
    """One step of a loop, recorded. Its graph takes the state's values and a row.

    It gives the state's values, then those of a return value that the loop may set, then the step's output.
    """

    def __init__(
        self, loop: Loop, carry: Carry, body: Callable[..., tuple[Any, Any]], rows: Sequence[Tensor] = ()
    ) -> None:
        self.loop, self.carry, self._rows = loop, carry, rows
        while True:
            try:
                self._record(_joining(self.carry), body)
                break
            except SpecWidens as wider:
                self.carry = wider.args[0]
        n = len(self.init)
        inputs, results = self.graph.inputs[:n], self.graph.results
        self.carried = [k for k in range(n) if results[k] is not inputs[k]]
        self.types: list[Type] = [(inputs[k].shape, inputs[k].dtype) for k in self.carried]
        self.types += [(t.shape, t.dtype) for t in results[n : n + self._returned]]
        self.output_types: list[Type] = [(t.shape, t.dtype) for t in results[n + self._returned :]]
        self.caption = self._recorded_caption()
        # A shape that only a run can confirm must be checked, even if nothing else needs the loop.
        unsure = any(not results[k].shape.is_subtype_of(inputs[k].shape) for k in self.carried)
        self.fields: dict[str, Any] = {"differentiable": loop.back_prop}
        if unsure or loop.bar:
            self.fields["stateful"] = True

    def _record(self, carry: Carry, body: Callable[..., tuple[Any, Any]]) -> None:
        self.graph = graph = Graph(self.loop.op, is_body=True)
        self._first, self.init = carry.leaves, [_value_of(x) for x in carry.leaves if _is_value(x)]
        differs: list[Any] = []

        def run() -> list[Any]:
            leaves = _placeholders(graph, carry)
            row = [graph.placeholder(x.shape[1:], x.dtype) for x in self._rows]
            state, y = body(carry.structure.unflatten(leaves), row)
            try:
                after = _joining(carry.after(state, compiled=True)).leaves
            except FirstStepDiffers as error:
                layout, tensors = packing.pack(_arrays_in_graph(carry.after(state).value))
                differs.extend([error.args[0], layout])
                return tensors
            self._forms = {k: x._lineage for k, x in enumerate(after) if isinstance(x, GraphArray)}
            returned = {k: packing.pack(x) for k, x in enumerate(after) if carry.leaves[k] is ABSENT is not x}
            self._layouts = {k: layout for k, (layout, _) in returned.items()}
            extra = [t for _, tensors in returned.values() for t in tensors]
            self._returned, y = len(extra), packing.stackable(y)
            self.row_layout, outputs = packing.pack(y)
            self.stacked_layout = packing.pack_row(y, common_length(self.loop.op, self._rows))[0]
            return [_value_of(x) for x, old in zip(after, carry.leaves) if _is_value(old)] + extra + outputs

        graph.record(run)
        if differs:
            name, layout = differs
            raise FirstStepDiffers(name, lambda _: _rebuilt(layout, inline(graph, carry)))

    def _recorded_caption(self) -> tuple[Graph, _nest.Structure] | None:
        describe = self.loop.bar._describe if self.loop.bar else None
        if describe is None:
            return None
        graph, structures = Graph("caption", is_body=True), []

        def run() -> list[Any]:
            i = graph.placeholder([], dtypes.int32)
            state = self.carry.structure.unflatten(_placeholders(graph, self.carry.holding(self._first)))
            y = self.row_layout.rebuild([graph.placeholder(*each) for each in self.output_types])
            leaves, structure = _nest.flatten(describe({"i": i, "carry": state, "y": y}))
            structures.append(structure)
            return [x if isinstance(x, str) else packing.to_tensor(x) for x in leaves]

        return graph.record(run), structures[0]

    @property
    def graphs(self) -> list[Graph]:
        return [self.graph, *([self.caption[0]] if self.caption else [])]

    def final(self, outputs: Sequence[Tensor]) -> Any:
        """The state after the loop. What the body passes through is still what went in."""
        changed, rest = dict(zip(self.carried, outputs)), iter(outputs[len(self.carried) :])
        numbers = iter(range(len(self.init)))

        def last(place: int, leaf: Any) -> Any:
            if place in self._layouts:
                return self._layouts[place].rebuild(rest)
            if not _is_value(leaf) or (number := next(numbers)) not in changed:
                return leaf
            if isinstance(leaf, GraphArray):
                return GraphArray._of(leaf._lineage.joined(self._forms[place]), changed[number])
            return changed[number]

        return self.carry.structure.unflatten([last(*each) for each in enumerate(self._first)])

    def replayed(self, init: list[Any], outside: Outside) -> "Replayed":
        arrays = [leaf for leaf in self._first if _is_value(leaf)]
        init = [x._knowing(a.element_shape) if isinstance(a, GraphArray) else x for x, a in zip(init, arrays)]
        return Replayed(self, init, outside)


def _arrays_in_graph(value: Any) -> Any:
    return _nest.map_leaves(lambda x: in_graph(x) if isinstance(x, TensorArray) else x, value)


def _rebuilt(layout: packing.Layout, values: Sequence[Any]) -> Any:
    return layout.rebuild([x.flow if isinstance(x, GraphArray) else x for x in values])


class Replayed:
    """One run of a recorded loop, whose state is a flat list of the values that change."""

    def __init__(self, body: Body, init: list[Any], outside: Outside) -> None:
        self._body, self._init, self._outside = body, init, outside
        # In another graph the state stays whole: what shows it later must hold no tensor of that graph.
        self._carried = list(range(len(init))) if context.recording else body.carried
        leaves = [init[k] for k in self._carried] + [ABSENT] * body._returned
        places = [k for k, leaf in enumerate(body._first) if _is_value(leaf)]
        self.carry = Carry(
            body.loop.op, _Names(body.carry, places, self._carried), _flat(len(leaves)), leaves
        )
        self.loop = loop = body.loop.again()
        loop.shown = self._shown
        if body.caption:
            assert loop.bar
            loop.bar = copy.copy(loop.bar)
            loop.bar._describe = self._caption

    def args(self, state: Sequence[Any]) -> list[Any]:
        args = list(self._init)
        for k, value in zip(self._carried, state):
            args[k] = value
        return args

    def step(self, state: Sequence[Any], row: Sequence[Tensor] = ()) -> tuple[list[Any], list[Any]]:
        results = run_subgraph(self._body.graph, [*self.args(state), *row], self._outside)
        n = len(self._init)
        end = n + self._body._returned
        return [results[k] for k in self._carried] + results[n:end], results[end:]

    def outputs(self, state: Sequence[Any]) -> list[Any]:
        args = self.args(state)
        return or_zeros(
            [*(args[k] for k in self._body.carried), *state[len(self._carried) :]], self._body.types
        )

    def _shown(self, state: Sequence[Any], y: Any) -> tuple[Any, Any]:
        body, args = self._body, iter(self.args(state))
        state = body.carry.structure.unflatten([next(args) if _is_value(x) else x for x in body._first])
        y = None if y is None else body.row_layout.rebuild(y)
        return body.loop.shown(state, y) if body.loop.shown else (state, y)

    def _caption(self, step: dict[str, Any]) -> Any:
        assert self._body.caption
        (graph, structure), replay = self._body.caption, Replay()
        replay.values.update(self._outside)
        replay.set(
            graph.inputs, [cast(step["i"], dtypes.int32), *self.args(step["carry"]), *(step["y"] or ())]
        )
        for each in graph.steps:
            if (assigned := self.loop.cells.get(replay.get([each.reads])[0])) is not None:
                replay.set(each.outputs, [assigned])
            else:
                replay.step(each, each.logged)
        return structure.unflatten(replay.get(graph.results))


class _Names(Sequence[str]):
    """The user's name for each item of a flat state, worked out only for a message."""

    def __init__(self, carry: Carry, places: Sequence[int], carried: Sequence[int]) -> None:
        self._carry, self._places, self._carried = carry, places, carried

    def __len__(self) -> int:
        return len(self._carried)

    def __getitem__(self, index: Any) -> Any:
        if index >= len(self):
            return "the return value"
        return self._carry._name_of(self._places[self._carried[index]]).strip("`")


def _flat(count: int) -> _nest.Structure:
    return _nest.Structure(list, tuple(range(count)), (_nest.LEAF,) * count)


def add_while(While: Any, body: Body, test: Graph, bound: Tensor | None, verdict: Any) -> Any:
    """Appends the step for a while loop, and gives its last state."""
    loop, n = body.loop, len(body.init)
    bounds = [] if bound is None else [bound]
    verdicts = [convert_to_tensor(verdict)] if verdict is not None and test.stateful else []

    def started(own: list[Any], outside: Outside) -> tuple[Replayed, Any]:
        init, bound, verdict = parts(own, n, len(bounds))
        run = body.replayed(init, outside)

        def holds(state: Any) -> Any:
            return run_subgraph(test, run.args(state), outside)[0]

        options = bound[0] if bound else None, verdict[0] if verdict else None
        return run, While(run.loop, holds, lambda state: run.step(state)[0], *options)

    def replay(own: list[Any], outside: Outside) -> list[Any]:
        run, plain = started(own, outside)
        return run.outputs(plain.run(run.carry))

    def advance(values: list[Any], most: int) -> tuple[list[Any], list[Any] | None]:
        count = n + len(bounds)
        run, plain = started(values[:count], dict(zip(map(id, step.uses[count:]), values[count:])))
        state, left = run.carry.leaves, None if plain.bound is None else max(int(plain.bound), 0)
        for taken in range(most + 1):
            if taken == left or not plain.test(state):
                return run.outputs(state), None
            if taken < most:
                state = plain.step(state)
        return [], [*run.args(state), *([plain.bound - most] if bounds else []), *values[count:]]

    def limited(values: list[Any]) -> list[Any]:
        *values, most = values
        count = n + len(bounds)
        run, plain = started(values[:count], dict(zip(map(id, step.uses[count:]), values[count:])))
        most = most if plain.bound is None else minimum(cast(most, plain.bound.dtype), plain.bound)
        return run.outputs(dataclasses.replace(plain, bound=most).run(run.carry))

    def resumed(values: list[Any], outputs: list[Any], taken: int) -> list[Any]:
        changed = {**dict(zip(body.carried, outputs)), **({n: values[n] - taken} if bounds else {})}
        return [changed.get(k, value) for k, value in enumerate(values)]

    cost = Cost(
        loop,
        limited=None if body._returned else limited,
        resumed=resumed,
        advance=None if test.stateful or loop.bar or not loop.back_prop else advance,
        moving=[*body.carried, *range(n, n + len(bounds))],
    )
    own, graphs = [*body.init, *bounds, *verdicts], [test, *body.graphs]
    step = add_nested(loop.op, replay, own, graphs, body.types, loop=cost, **body.fields)
    return body.final(step.outputs)


def _stacked(types: Sequence[Type], length: int | None) -> list[Type]:
    return [(TensorShape([length]).concatenate(shape), dtype) for shape, dtype in types]


def _without_rows(types: Sequence[Type]) -> list[Tensor]:
    return [filled([0, *(size or 0 for size in shape or ())], 0, dtype) for shape, dtype in types]


def _runs_at_once() -> bool:
    return not (context.recording or tracing())


def add_scan(scan_rows: Any, body: Body, xs: list[Tensor], reverse: bool) -> tuple[Any, Any]:
    """Appends the step for a loop over rows, and gives its last state and its stacked outputs."""
    loop, n = body.loop, len(body.init)
    if any(map(is_flow, body.graph.results[n + body._returned :])):
        raise _errors.DynamicShapeError(f"{loop.op} stacks a TensorArray")

    def replay(own: list[Any], outside: Outside) -> list[Any]:
        init, rows = parts(own, n)
        run = body.replayed(init, outside)
        if common_length(loop.op, rows) == 0 and _runs_at_once():
            return [*run.outputs(run.carry.leaves), *_without_rows(body.output_types)]
        state, ys = scan_rows(run.loop, run.step, run.carry, rows, reverse)
        return [*run.outputs(state), *ys]

    types = body.types + _stacked(body.output_types, common_length(loop.op, xs))
    cost = Cost(loop, trips=lambda values: values[n].shape[0] if values[n].ndim else 0)
    step = add_nested(
        loop.op,
        replay,
        [*body.init, *xs],
        body.graphs,
        types,
        loop=cost,
        **body.fields,
    )
    final, ys = parts(step.outputs, len(body.types))
    return body.final(final), body.stacked_layout.rebuild(ys)


def add_lanes(map_lanes: Any, loop: Loop, lane: Any, xs: list[Tensor], count: Any, mesh: Any) -> Any:
    """Appends the step for `map_lanes`, and gives its stacked results."""
    own = xs or [convert_to_tensor(count)]
    known = common_length(loop.op, xs, broadcasts=True) if xs else static_value(own[0])
    length = None if known is None else max(int(known), 0)
    graph, layouts = Graph(loop.op, is_body=True), []

    def run() -> list[Tensor]:
        index = graph.placeholder([], dtypes.int32)
        layout, tensors = packing.pack_row(
            lane(index, [graph.placeholder(x.shape[1:], x.dtype) for x in xs]), length
        )
        layouts.append(layout)
        return tensors

    row_types = [(t.shape, t.dtype) for t in graph.record(run).results]

    if not (graph.stateful or any(step.subgraphs for step in graph.steps)):
        loop.weight = graph.weight

    def trips(values: list[Any]) -> int:
        return max(x.shape[0] for x in values[: len(xs)]) if xs else int(values[0])

    def replay(own: list[Any], outside: Outside) -> list[Any]:
        if _runs_at_once() and (common_length(loop.op, own, True) if xs else int(own[0])) == 0:
            return _without_rows(row_types)
        rows, count = (own, None) if xs else ([], own[0])
        return list(
            map_lanes(loop.again(), lambda i, row: run_subgraph(graph, [i, *row], outside), rows, count, mesh)
        )

    cost = Cost(loop, trips=trips if mesh is None else None)
    step = add_nested(
        loop.op, replay, own, [graph], _stacked(row_types, length), loop=cost, follows_data=True
    )
    return layouts[0].rebuild(step.outputs)
