"""Runs a graph's steps, by making their calls again on other values.

A replay knows nothing of where it runs. On concrete tensors the calls run at once, under a JAX trace they
are compiled, and while another graph is recorded they join that graph.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.funnel import alias, apply
from tf2jax_ctrl._core.op import Node
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._graph.steps import Run, Step
from tf2jax_ctrl._graph.tensors import GraphTensor, is_flow

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph


@_errors.shown_as_base
class FalseShapeError(ValueError):
    """A tensor does not have the static shape that the graph was recorded for."""


class Log:
    """A recorder that keeps the ops of the steps that will be differentiated."""

    _runs_ops = False

    def __init__(self, tracked: dict[int, Any]) -> None:
        self.nodes: list[Node] = []
        self._tracked = tracked

    def _tracks(self, tensor: Any) -> bool:
        return id(tensor) in self._tracked

    def _record(self, node: Node) -> None:
        self.nodes.append(node)
        tracked = self._tracked
        for tensor in node.inputs:
            if id(tensor) in tracked:
                for output in node.outputs:
                    if output.dtype._differentiable:
                        tracked[id(output)] = output
                return

    def _lose(self, tensor: Any) -> None:
        """The tape of the recording has warned already."""


class Replay:
    """The values that a graph's tensors have in one run. Whatever has no entry stands for itself."""

    def __init__(self, keys: Iterable[Any] = (), values: Iterable[Any] = ()) -> None:
        self.values: dict[int, Any] = dict(zip(map(id, keys), values))
        self._tracked: dict[int, Any] = {}

    def get(self, keys: Iterable[Any]) -> list[Any]:
        values = self.values
        return [values.get(id(key), key) for key in keys]

    def set(self, keys: Iterable[Any], values: Iterable[Any]) -> None:
        self.values.update(zip(map(id, keys), values))

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.step(step, step.logged)

    def step(self, step: Step, logged: bool, instead: Run | None = None) -> None:
        """Runs a step, or `instead` as another way to its results."""
        values, running = self.values, _errors.running
        args, outer, running.step = [values.get(id(use), use) for use in step.uses], running.step, step
        try:
            plain = instead or step.run
            run = functools.partial(_renewed, step, plain) if step.renews else plain
            outputs = self.logging([step], run, args) if logged else run(args)
            if step.shapes is not None:
                check_shapes(step.op.name, step.shapes, outputs)
        finally:
            running.step = outer
        for key, value in zip(step.outputs, outputs):
            values[id(key)] = value

    def logging(self, steps: Sequence[Step], run: Any, args: Any) -> Any:
        """`run(args)`, whose ops become the value of each of `steps`."""
        log, outer = Log(self._tracked), context.recorders
        for step in steps:
            self.values[id(step)] = log.nodes
            for value in self.get(step.varying):
                if type(value) is not GraphTensor:
                    value = resolve(value) if isinstance(value, Tensor) else value
                    self._tracked[id(value)] = value
        context.recorders = (*outer, log)  # type: ignore[assignment]
        try:
            return run(args)
        finally:
            context.recorders = outer


def apart(values: Sequence[Any]) -> list[Any]:
    """A new tensor for each of floats. A gradient goes by identity, and two of a graph's may run as one."""
    renew = alias if context.recording is None else functools.partial(apply, kernels.identity)
    return [renew(x) if isinstance(x, Tensor) and x.dtype._differentiable else x for x in values]


def _renewed(step: Step, run: Run, args: list[Any]) -> Sequence[Any]:
    """`apart(run(args))`. The one result of an op on tensors is new already, unless it is one of them."""
    outputs = run(args)
    if context.recording is not None and set(map(id, outputs)).isdisjoint(map(id, args)):
        return outputs
    if len(outputs) != 1 or step.subgraphs or step.calls_python:
        return apart(outputs)
    for arg in args:
        if arg is outputs[0] or type(arg) is not Tensor:
            return apart(outputs)
    return outputs


def check_shapes(what: str, shapes: Sequence[Any], values: Sequence[Any]) -> None:
    if len(shapes) != len(values):
        raise FalseShapeError(f"{what} gives {len(values)} results, where {len(shapes)} were expected")
    for dims, value in zip(shapes, values):
        if dims is None or not isinstance(value, Tensor):
            continue
        if type(value) is Tensor and _fits(value._value.shape, dims):
            continue
        if type(value) is GraphTensor and value._shape.is_compatible_with(dims):
            if value._frame is context.recording and value._node is not None:
                value._shape = value._shape.merge_with(dims)
                if isinstance(value._node, Step):
                    value._node.shapes = [output._shape._dims for output in value._node.outputs]
            continue
        found = value.shape._dims
        if found != dims and not value.shape.is_compatible_with(dims):
            raise FalseShapeError(
                f"{_errors.user_site()}: {what} has shape {value.shape}, where {list(dims)} was inferred"
            )


@functools.lru_cache(maxsize=1024)
def _fits(shape: tuple[int, ...], dims: tuple[int | None, ...]) -> bool:
    return len(shape) == len(dims) and all(dim is None or dim == size for size, dim in zip(shape, dims))


def run_subgraph(graph: "Graph", args: Sequence[Any], outside: dict[int, Any]) -> list[Any]:
    """The results of a loop's body, a branch or the like. `outside` has the values that it takes, by id."""
    replay = Replay()
    if context.recording is not None:
        replay.values.update({id(x): x._stands_for for x in graph.free if is_flow(x)})
    replay.values.update(outside)
    replay.set(graph.inputs, apart(args) if graph.differentiates else args)
    check_shapes("the state of a loop", graph.input_shapes, args)
    if context.hosting is None:
        replay.run(graph.steps)
    else:
        context.hosting.run(graph, replay)
    return replay.get(graph.results)


def first_value(tensor: Tensor, replay: Replay) -> Any:
    """What `tensor` is on the first step of the first call, or None. It runs the steps that are needed."""
    needed: dict[int, Step] = {}
    pending: list[Any] = [tensor]
    aliases: dict[int, GraphTensor] = {}
    while pending:
        value = pending.pop()
        if type(value) is GraphTensor and id(value) not in replay.values:
            if value._node is not None:
                pending.append(value._node)
            elif value._start is None:
                return None
            else:
                aliases[id(value)] = value
                pending.append(value._start)
        elif isinstance(value, Step) and id(value) not in needed:
            needed[id(value)] = value
            pending += value.uses
        elif isinstance(value, Tensor) and value._traced and not isinstance(value, GraphTensor):
            return None

    def started(value: Any) -> Any:
        while id(value) in aliases:
            value = value._start
        return replay.get([value])[0]

    for step in sorted(needed.values(), key=lambda step: step.serial):
        replay.set(step.uses, [started(use) for use in step.uses])
        replay.step(step, logged=True)
    return started(tensor)
