"""Writes the nodes that hold graphs or TensorArrays, and those of derivatives."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._graph.node import Node, Subgraph
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl._library.saved_model.writing import flow
from tf2jax_ctrl._library.saved_model.writing.backward import Rows, backpropagate, dense, zeros_for
from tf2jax_ctrl._library.saved_model.writing.nodes import Walk, expand, handles, inline
from tf2jax_ctrl._library.saved_model.writing.wires import Items, Scope, Step, Wire
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._program.control.loop_ops import LoopAttrs


def _unset(scope: Scope, like: Any) -> Wire:
    """Stands for a return value that has not been set, and so will not be read."""
    if is_flow(like):
        raise NotImplementedError("it returns a TensorArray early")
    fill = b"" if like.dtype is dtypes.string else 0
    return scope.constant(np.full([size or 0 for size in like.shape or ()], fill, like.dtype._numpy))


def _as_int32(scope: Scope, wire: Wire) -> Wire:
    return wire if wire.dtype is dtypes.int32 else scope.one("Cast", wire, DstT=dtypes.int32)


class _Body:
    """A recorded body, whose state is what it changes and then the loop's return value."""

    def __init__(self, walk: Walk, node: Node, state: list[Wire], body: Subgraph, loop: LoopAttrs) -> None:
        self._walk, self._state, self._body, self._loop = walk, state, body, loop
        returned = body.graph.outputs[len(state) : len(state) + loop.returned]
        self.start = [state[k] for k in loop.carried] + [_unset(walk.scope, x) for x in returned]
        self.shapes = [x._inferred for x in node.outputs[: len(self.start)]]

    def run(
        self, scope: Scope, graph: Subgraph, state: Sequence[Wire], row: Sequence[Wire] = ()
    ) -> list[Wire]:
        args = dict(enumerate(self._state)) | dict(zip(self._loop.carried, state))
        return inline(scope, graph, [*args.values(), *row], self._walk.lowerings)

    def step(self, scope: Scope, state: Sequence[Wire], row: Sequence[Wire] = ()) -> list[Wire]:
        """The next state, and then the outputs."""
        results = self.run(scope, self._body, state, row)
        return [results[k] for k in self._loop.carried] + results[len(self._state) :]

    def results(self, wires: list[Wire]) -> list[Wire]:
        stop = functools.partial(self._walk.scope.one, "StopGradient")
        return [x if self._loop.back_prop or x.items else stop(x) for x in wires]


@handles("While")
def _while(
    walk: Walk, node: Node, state: list[Wire], cond: Subgraph, body: Subgraph, loop: LoopAttrs, **rest: Any
) -> list[Wire]:
    """A test that has effects has run already. Its verdict is then carried, and the body ends with it."""
    own, bound, verdict = _Body(walk, node, state, body, loop), rest["bound"], rest["verdict"]

    def test(scope: Scope, state: list[Wire]) -> Wire:
        holds = state[-1] if verdict else own.run(scope, cond, state[1:])[0]
        if bound is None:
            return holds
        return expand(
            scope,
            lambda i, most, ok: (math.cast(i, dtypes.int64) < math.cast(most, dtypes.int64)) & ok,
            [state[0], bound, holds],
        )[0]

    def step(scope: Scope, state: list[Wire]) -> list[Wire]:
        after = own.step(scope, state[1:])
        return after + own.run(scope, cond, after) if verdict else after

    extra = [verdict] if verdict else []
    final = flow.loop(walk.scope, own.start + extra, test, step, own.shapes + [flow.SCALAR] * len(extra))
    return own.results(final[1 : 1 + len(own.start)])


def _over_rows(
    walk: Walk, count: Wire, own: Any, step: Any, outputs: Sequence[Any], reverse: bool
) -> list[Wire]:
    """A loop of `count` iterations. `step` takes a scope, an index and the state, and adds the rows."""
    scope, (start, shapes) = walk.scope, own
    lists = [flow.new_list(scope, count, Items(x.dtype, False), x.shape[1:]) for x in outputs]

    def body(inner: Scope, state: list[Wire]) -> list[Wire]:
        i = expand(inner, lambda i, n: n - 1 - i, [state[0], count])[0] if reverse else state[0]
        results = step(inner, i, state[1 : 1 + len(start)])
        pairs = zip(state[1 + len(start) :], results[len(start) :])
        return results[: len(start)] + [flow.with_item(inner, items, i, row) for items, row in pairs]

    def test(inner: Scope, state: list[Wire]) -> Wire:
        return inner.one("Less", state[0], count)

    final = flow.loop(scope, start + lists, test, body, shapes + [flow.SCALAR] * len(lists))[1:]
    return final[: len(start)] + [
        _stacked(scope, x, y.shape[1:]) for x, y in zip(final[len(start) :], outputs)
    ]


def _length(scope: Scope, rows: list[Wire], broadcasts: bool) -> Wire:
    def common(*rows: Any) -> Any:
        lengths = [array.shape(x)[0] for x in rows]
        length = lengths[0]
        for other in lengths[1:]:
            length = array.where(math.equal(length, 1), other, length) if broadcasts else length
            if not (length is other or None not in [x.shape[0] for x in rows]):
                fits = math.equal(other, length) | (math.equal(other, 1) & broadcasts)
                sizes.require(fits, "The tensors of a loop must have the same number of rows.")
        return length

    return expand(scope, common, rows)[0]


def _rows_at(scope: Scope, rows: list[Wire], i: Wire, broadcasts: bool = False) -> list[Wire]:
    def row(i: Any, x: Any) -> Any:
        return array.gather(x, math.minimum(i, array.shape(x)[0] - 1) if broadcasts else i)

    return expand(scope, lambda i, *rows: [row(i, x) for x in rows], [i, *rows])


@handles("Scan")
def _scan(
    walk: Walk, node: Node, state: list[Wire], rows: list[Wire], body: Subgraph, loop: LoopAttrs, **rest: Any
) -> list[Wire]:
    own, count = _Body(walk, node, state, body, loop), _length(walk.scope, rows, False)

    def step(scope: Scope, i: Wire, state: list[Wire]) -> list[Wire]:
        return own.step(scope, state, _rows_at(scope, rows, i))

    outputs = node.outputs[len(own.start) :]
    return own.results(_over_rows(walk, count, (own.start, own.shapes), step, outputs, rest["reverse"]))


@handles("Map")
def _map(
    walk: Walk, node: Node, rows: list[Wire], count: Wire | None, body: Subgraph, **_: Any
) -> list[Wire]:
    """The lanes run in turn."""
    if count is None:
        length = _length(walk.scope, rows, True)
    else:
        (length,) = expand(walk.scope, lambda n: math.maximum(math.cast(n, dtypes.int32), 0), [count])

    def step(scope: Scope, i: Wire, state: list[Wire]) -> list[Wire]:
        return inline(scope, body, [i, *_rows_at(scope, rows, i, len(rows) > 1)], walk.lowerings)

    return _over_rows(walk, length, ([], []), step, node.outputs, False)


@handles("Switch")
def _switch(
    walk: Walk, node: Node, label: str, index: Wire, branches: list[Subgraph], picks: Any
) -> list[Wire]:
    def arm(number: int, scope: Scope) -> list[Wire]:
        outputs = inline(scope, branches[number], [], walk.lowerings)
        return [
            _unset(scope, x) if pick[number] is None else outputs[pick[number]]
            for pick, x in zip(picks, node.outputs)
        ]

    if index.value is not None:
        return arm(int(index.value), walk.scope)
    index = index if index.dtype.is_bool else _as_int32(walk.scope, index)
    return flow.branch(walk.scope, index, [functools.partial(arm, k) for k in range(len(branches))])


# TensorArrays


@handles("TensorArray")
def _array(
    walk: Walk, node: Node, dtype: Any, size: Wire, dynamic_size: bool, element_shape: Any
) -> list[Wire]:
    return [flow.new_list(walk.scope, _as_int32(walk.scope, size), Items(dtype, dynamic_size), element_shape)]


def _stacked(scope: Scope, items: Wire, shape: TensorShape) -> Wire:
    assert items.items
    return scope.one(
        "TensorListStack", items, flow.shape_vector(scope, shape), element_dtype=items.items.dtype
    )


_METHODS = ("size", "read", "write", "stack", "unstack", "gather", "scatter", "concat")


@handles(*(f"TensorArray.{name}" for name in _METHODS))
def _method(walk: Walk, node: Node, array: Wire, args: list[Wire], element_shape: TensorShape) -> list[Wire]:
    scope, method = walk.scope, node.op.name.partition(".")[2]
    if array.items is None:
        raise NotImplementedError("the TensorArray was not made in the function")
    shape, dtype = flow.shape_vector(scope, element_shape), array.items.dtype
    if method in ("read", "write", "gather", "scatter"):
        args = [_as_int32(scope, args[0]), *args[1:]]
    match method:
        case "size":
            return scope.add("TensorListLength", array)
        case "read":
            return [flow.item_of(scope, array, args[0], element_shape)]
        case "write":
            return [flow.with_item(scope, array, *args)]
        case "stack":
            return [_stacked(scope, array, element_shape)]
        case "gather":
            return scope.add("TensorListGather", array, args[0], shape, element_dtype=dtype)
        case "concat":
            lengths, shape = scope.constant(np.zeros(0, np.int64)), TensorShape([None]) + element_shape[1:]
            vector = flow.shape_vector(scope, shape)
            return scope.add("TensorListConcatV2", array, vector, lengths, element_dtype=dtype)[:1]
        case "unstack":
            result = scope.one("TensorListFromTensor", args[0], shape)
        case _:
            result = scope.one("TensorListScatterIntoExistingList", array, args[1], args[0])
    result.items = array.items
    return [result]


# Derivatives


@handles("CustomGradient")
def _custom_gradient(
    walk: Walk,
    node: Node,
    inputs: list[Wire],
    results: list[Wire],
    grad_fn: Any,
    given: Sequence[bool],
    **_: Any,
) -> list[Wire]:
    def gradient(scope: Scope, upstream: list[Wire]) -> list[Any]:
        floats = [dy for dy, y in zip(upstream, results) if y.dtype._differentiable]
        gradients = iter(inline(scope, grad_fn, floats, walk.lowerings))
        return [next(gradients) if flag else None for flag in given]

    return flow.with_gradient(
        walk.scope, inputs, results, gradient if isinstance(grad_fn, Subgraph) else None
    )


@handles("Gradient")
def _gradient(
    walk: Walk,
    node: Node,
    logs: list[list[Step]],
    targets: list[Wire],
    seeds: list[Wire],
    sources: list[Wire],
    stops: list[Wire],
    eager: Any,
    index_dtypes: Sequence[Any] | None = None,
) -> list[Wire]:
    """A source that has an index dtype gets its gradient as rows, whose indices follow all the values."""
    scope, steps = walk.scope, [step for log in logs for step in log]
    if eager or any(wire.scope is not scope for step in steps for wire in step.outputs):
        raise NotImplementedError("the tape recorded ops outside the function, loop or branch that asks it")
    seeds = [x if x.dtype is y.dtype else scope.one("Cast", x, DstT=y.dtype) for x, y in zip(seeds, targets)]
    targets, sources, stops = (list(map(scope.take, wires)) for wires in (targets, sources, stops))
    values, indices = [], []
    gradients = backpropagate(scope, steps, targets, seeds, sources, stops)
    for gradient, source, dtype in zip(gradients, sources, index_dtypes or [None] * len(sources)):
        if dtype is None:
            values.append(dense(scope, gradient, source) if gradient else zeros_for(scope, source))
        elif isinstance(gradient, Rows):
            rows, places = gradient.joined(scope, dtype)
            values.append(rows)
            indices.append(places)
        else:
            raise NotImplementedError("it is IndexedSlices that have come through more than tf.gather")
    return values + indices
