"""To TensorFlow's tape a call is one op, so a source of only its unused results gets zeros, not None."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.funnel import record
from tf2jax_ctrl._core.op import Application, Op, Taped, reach_of
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl._program.autodiff.recorded import zeros_for_key
from tf2jax_ctrl._runtime.interpreter import Log


def _reached(nodes: Sequence[Taped], sources: Sequence[Any], results: Sequence[Any]) -> list[frozenset[int]]:
    """For each source, the numbers of the results that have a derivative with respect to it."""
    reach = reach_of(nodes, sources, results)
    return [frozenset(j for j, numbers in enumerate(reach) if i in numbers) for i in range(len(sources))]


def _may_be_watched(key: Any) -> bool:
    return (isinstance(key, Cell) and key.trainable) or any(r._tracks(key) for r in context.recorders)


class ZeroFiller:
    """Does that for the eager calls of one graph."""

    def __init__(self, graph: Graph) -> None:
        parameters = [*graph.inputs, *graph.captures]
        reached = [] if any(map(is_flow, graph.outputs)) else _reached(graph.nodes, parameters, graph.outputs)
        self._name = graph.name
        self._reached = {
            k: outputs for k, outputs in enumerate(reached) if outputs and not is_flow(parameters[k])
        }

    def __call__(self, results: list[Any], parameters: Sequence[Any], log: Log | None) -> list[Any]:
        """`log` has the ops that ran, where those may connect less than the graph does."""
        if not self._reached:
            return results
        keys, reached = [parameters[k] for k in self._reached], list(self._reached.values())
        floats = [j for j, x in enumerate(results) if x.dtype._differentiable]
        if log:
            keys = list(filter(_may_be_watched, keys))
            reached = _reached(log.applications, keys, results)
        partial = [(key, outputs) for key, outputs in zip(keys, reached) if len(outputs) < len(floats)]
        if not partial:
            return results
        inputs = [key.read() if isinstance(key, Cell) else key for key, _ in partial]
        copies, count = {j: Tensor(results[j]._value) for j in floats}, len(floats)
        reach = [frozenset([k, *range(count, count + len(inputs))]) for k in range(count)]
        op = Op(self._name, lambda values: values[:count], reach)
        application = Application(op, [*(results[j] for j in floats), *inputs], list(copies.values()))

        def backward(cotangents: list[Any]) -> list[Any]:
            used = {j for j, cotangent in zip(floats, cotangents) if cotangent is not None}
            zeros = [None if used & outputs else zeros_for_key(x) for x, (_, outputs) in zip(inputs, partial)]
            return [*cotangents, *zeros]

        application.backward = backward
        record(application)
        return [copies.get(j, result) for j, result in enumerate(results)]
