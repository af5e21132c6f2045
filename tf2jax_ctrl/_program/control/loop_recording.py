"""Records loops and lanes as nodes.

A body is recorded once, on placeholders for the tensors of its state. So the user's Python and containers are
seen only here, and the node holds flat lists.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import Effects, OpDef
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.packing import ABSENT
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.node import STATEFUL, Subgraph
from tf2jax_ctrl._graph.tensors import Type, is_flow
from tf2jax_ctrl._program.control.carry import Carry, FirstStepDiffers, SpecWidens
from tf2jax_ctrl._program.control.graph_array import GraphArray, in_graph
from tf2jax_ctrl._program.control.loop_ops import LoopAttrs
from tf2jax_ctrl._program.control.nested import (
    add_call,
    add_nested,
    captures_read,
    passed_on,
    reaching_outputs,
    types_of,
)
from tf2jax_ctrl._program.control.rows import common_length
from tf2jax_ctrl._program.control.running import Loop, predicate
from tf2jax_ctrl._program.control.tensor_array import TensorArray


def _is_value(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | TensorArray)


def _value_of(leaf: Any) -> Tensor:
    return in_graph(leaf).flow if isinstance(leaf, TensorArray) else leaf


def _placeholders(builder: GraphBuilder, carry: Carry) -> list[Any]:
    """The leaves of the state as a body or a condition sees them."""

    def stand_in(leaf: Any, shape: TensorShape | None) -> Any:
        if isinstance(leaf, GraphArray):
            return GraphArray._of(leaf._lineage, builder.placeholder(*leaf._lineage.flow_type))
        if not isinstance(leaf, Tensor):
            return leaf
        return builder.placeholder(leaf.shape if shape is None else shape, leaf.dtype, start=leaf)

    return [stand_in(*pair) for pair in zip(carry.leaves, carry.shapes())]


def _joining(carry: Carry) -> Carry:
    """`carry`, whose arrays belong to the graph."""
    if not any(type(leaf) is TensorArray for leaf in carry.leaves):
        return carry
    return carry.holding([in_graph(x) if isinstance(x, TensorArray) else x for x in carry.leaves])


def test_of(loop: Loop, carry: Carry, test: Callable[[Any], Any]) -> Subgraph:
    builder, carry = GraphBuilder("cond", is_body=True), _joining(carry)
    return builder.record(
        lambda: [predicate(loop.op, test(carry.structure.unflatten(_placeholders(builder, carry))))]
    )


def call_on(subgraph: Subgraph, carry: Carry) -> list[Any]:
    """The outputs of a body or a condition for this state."""
    return add_call(subgraph, [_value_of(leaf) for leaf in carry.leaves if _is_value(leaf)])


class Body:
    """One iteration of a loop, recorded. `LoopAttrs` says what its graph takes and gives."""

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
        count, graph = len(self.init), self.subgraph.graph
        self.carried = [k for k in range(count) if graph.outputs[k] is not graph.inputs[k]]
        self.types = [(graph.inputs[k]._inferred, graph.inputs[k].dtype) for k in self.carried]
        self.types += types_of(graph.outputs[count : count + self._returned])
        self.outputs = graph.outputs[count + self._returned :]

    def _record(self, carry: Carry, body: Callable[..., tuple[Any, Any]]) -> None:
        builder = GraphBuilder("body", is_body=True)
        self._first, self.init = carry.leaves, [_value_of(x) for x in carry.leaves if _is_value(x)]
        differs: list[Any] = []

        def run() -> list[Any]:
            leaves = _placeholders(builder, carry)
            row = [builder.placeholder(x.shape[1:], x.dtype) for x in self._rows]
            state, y = body(carry.structure.unflatten(leaves), row)
            try:
                after = _joining(carry.after(state, compiled=True)).leaves
            except FirstStepDiffers as error:
                layout, tensors = packing.pack(_arrays_in_graph(carry.after(state).value))
                differs.extend([error.args[0], layout])
                return tensors
            self._lineages = {k: x._lineage for k, x in enumerate(after) if isinstance(x, GraphArray)}
            returned = {k: packing.pack(x) for k, x in enumerate(after) if carry.leaves[k] is ABSENT is not x}
            self._layouts = {k: layout for k, (layout, _) in returned.items()}
            extra = [t for _, tensors in returned.values() for t in tensors]
            self._returned, y = len(extra), packing.stackable(y)
            self._row_layout, outputs = packing.pack(y)
            self.stacked_layout = packing.pack_row(y, common_length(self.loop.op, self._rows))[0]
            return [_value_of(x) for x, old in zip(after, carry.leaves) if _is_value(old)] + extra + outputs

        self.subgraph = subgraph = builder.record(run)
        if differs:
            name, layout = differs
            raise FirstStepDiffers(name, lambda _: layout.rebuild(call_on(subgraph, carry)))

    def _caption(self) -> tuple[Subgraph | None, packing.Layout | None]:
        describe = self.loop.bar._describe if self.loop.bar else None
        if describe is None:
            return None, None
        builder, layouts = GraphBuilder("caption", is_body=True), []

        def run() -> list[Any]:
            i = builder.placeholder([], dtypes.int32)
            state = self.carry.structure.unflatten(_placeholders(builder, self.carry.holding(self._first)))
            y = self._row_layout.rebuild([builder.placeholder(*each) for each in types_of(self.outputs)])
            leaves, structure = _nest.flatten(describe({"i": i, "carry": state, "y": y}))
            layout, tensors = packing.pack_leaves(
                structure, [x if isinstance(x, str) else packing.to_tensor(x) for x in leaves]
            )
            layouts.append(layout)
            return tensors

        return builder.record(run), layouts[0]

    def add(
        self, op: OpDef, arguments: dict[str, Any], stacked: Sequence[Type] = ()
    ) -> tuple[Any, list[Tensor]]:
        """Appends the loop's node. Gives the last state, and the stacked outputs."""
        loop, graph, (caption, caption_layout) = self.loop, self.subgraph.graph, self._caption()
        values = [(path, x) for path, x in zip(self.carry.structure.paths(), self._first) if _is_value(x)]
        output_paths = [
            path
            for path, form in zip(self._row_layout.structure.paths(), self._row_layout.forms)
            if form is packing.TENSOR
        ]
        attrs = dataclasses.replace(
            _attrs_of(loop),
            carried=tuple(self.carried),
            returned=self._returned,
            names=tuple(loop.name_of(values[k][0]) for k in self.carried),
            output_names=tuple(map(loop.name_of, output_paths)),
            element_shapes=tuple(x.element_shape if isinstance(x, GraphArray) else None for _, x in values),
            caption_layout=caption_layout,
        )
        arguments = {
            "state": self.init,
            **arguments,
            "body": self.subgraph,
            "loop": attrs,
            "caption": caption,
        }
        running = [x for x in arguments.values() if isinstance(x, Subgraph)]
        sources = [*self.init, *self._rows, *(x for each in running for x in captures_read(each))]
        effects = Effects.EXTERNAL if loop.bar else Effects.NONE
        # A shape that only a run can confirm must be checked, even if nothing else needs the loop.
        if any(not graph.outputs[k].shape.is_subtype_of(graph.inputs[k]._inferred) for k in self.carried):
            effects |= Effects.CHECKS
        types = [*self.types, *stacked]
        outputs = add_nested(
            op, arguments, types, loop.name, sources if loop.back_prop else (), running, effects
        )
        return self._final(outputs), outputs[len(self.types) :]

    def _final(self, outputs: Sequence[Tensor]) -> Any:
        changed, rest = dict(zip(self.carried, outputs)), iter(outputs[len(self.carried) :])
        numbers = iter(range(len(self.init)))

        def last(place: int, leaf: Any) -> Any:
            if place in self._layouts:
                return self._layouts[place].rebuild(rest)
            if not _is_value(leaf) or (number := next(numbers)) not in changed:
                return passed_on(leaf) if isinstance(leaf, Tensor) else leaf
            if isinstance(leaf, GraphArray):
                return GraphArray._of(leaf._lineage.joined(self._lineages[place]), changed[number])
            return changed[number]

        return self.carry.structure.unflatten([last(*each) for each in enumerate(self._first)])


def _attrs_of(loop: Loop) -> LoopAttrs:
    return LoopAttrs(loop.op, loop.site, loop.key, loop.back_prop, bar=loop.bar)


def _arrays_in_graph(value: Any) -> Any:
    return _nest.map_leaves(lambda x: in_graph(x) if isinstance(x, TensorArray) else x, value)


def _stacked(rows: Sequence[Tensor], length: int | None) -> list[Type]:
    return [(TensorShape([length]).concatenate(x.shape), x.dtype) for x in rows]


def add_while(op: OpDef, body: Body, test: Subgraph, bound: Tensor | None, verdict: Any) -> Any:
    """Gives the last state. `verdict` is the first test, if that has run already."""
    if not passes.effects_of(test.graph) & STATEFUL:
        verdict = None
    else:
        verdict = add_call(test, body.init)[0] if verdict is None else predicate(body.loop.op, verdict)
    return body.add(op, {"cond": test, "bound": bound, "verdict": verdict})[0]


def add_scan(op: OpDef, body: Body, xs: list[Tensor], reverse: bool) -> tuple[Any, Any]:
    """Gives the last state and the stacked outputs."""
    if any(map(is_flow, body.outputs)):
        raise _errors.DynamicShapeError(f"{body.loop.op} stacks a TensorArray")
    final, ys = body.add(
        op, {"rows": xs, "reverse": reverse}, _stacked(body.outputs, common_length(body.loop.op, xs))
    )
    return final, body.stacked_layout.rebuild(ys)


def add_lanes(op: OpDef, loop: Loop, lane: Any, xs: list[Tensor], count: Any, mesh: Any) -> Any:
    """Gives the stacked results."""
    count = None if xs else convert_to_tensor(count)
    known = common_length(loop.op, xs, broadcasts=True) if xs else static_value(count)
    length = None if known is None else max(int(known), 0)
    builder, layouts = GraphBuilder("lane", is_body=True), []

    def run() -> list[Tensor]:
        index = builder.placeholder([], dtypes.int32)
        layout, tensors = packing.pack_row(
            lane(index, [builder.placeholder(x.shape[1:], x.dtype) for x in xs]), length
        )
        layouts.append(layout)
        return tensors

    body = builder.record(run)
    arguments = {"rows": xs, "count": count, "body": body, "loop": _attrs_of(loop), "mesh": mesh}
    types, sources = _stacked(body.graph.outputs, length), [*xs, *reaching_outputs(body)]
    return layouts[0].rebuild(add_nested(op, arguments, types, loop.name, sources, [body]))
