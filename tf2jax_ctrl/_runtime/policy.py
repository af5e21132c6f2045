"""When to compile.

Work is counted in small eager ops and never by the clock, so every run takes the same path.

Code is interpreted until, at one set of shapes, it has done about as much work as compiling it would take. A
function on static shapes is compiled at once, unless there are signs that its trace will not last.
"""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import tier
from tf2jax_ctrl._core.context import context, runtime, tracing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import ops, passes
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.tensors import is_small, is_static

# What a compile costs: to begin with, for each op, and for each loop or branch.
_COMPILE, _COMPILE_OP, _COMPILE_LOOP = 1200, 120, 2500
_WITH_GRADIENT = 3  # how many times as much it costs with the gradient
COMPILED_CALL = 4  # what a compiled call costs, so a lighter segment is never worth compiling
_TAPED_CALL = 24  # one that keeps its residuals, with the call for its gradient
_COMPILED_BODY = 10  # the most that an iteration on the host costs, once its body is compiled
MOST_ITERATION_COST = 100  # that is counted for an iteration on the host, towards compiling a chunk
CHUNK = 32  # iterations. Fewer pay more for each call, and more gain nothing.
CHUNK_CALL = 16  # what one costs, with the cutting and joining of its rows
_ELEMENTS_IN_AN_OP = 1 << 14
_MOST_TRACES = 4  # a function with more may go on making them
_TINY = 1 << 13  # elements
_MOST_LANES, _MOST_LANE_OPS = 64, 2000  # that run in turn, so as to compile nothing
_LIGHT_ELEMENT = 50  # up to this many ops on an element, NumPy is about as quick as a compiled call


def control_flow(nodes: Sequence[Node]) -> list[Node]:
    """The loops, branches and custom gradients among them, also inside calls."""
    inner = [x for node in nodes if node.op is ops.CALL for x in control_flow(node.subgraphs[0].graph.nodes)]
    return [*inner, *(node for node in nodes if node.op is not ops.CALL and node.subgraphs)]


def has_loops(graph: Graph) -> bool:
    return any("state" in node.attrs and "loop" in node.attrs for node in passes.walk(graph.nodes))


def compiles_everything() -> bool:
    """An accelerator would compile op by op anyway, and determinism asks that counts decide nothing."""
    return bool(context.observer or tracing() or tier.is_pinned() or not runtime().on_cpu())


def compile_cost(cost: int, nested: int, with_gradient: bool) -> int:
    return (_COMPILE + _COMPILE_OP * cost + _COMPILE_LOOP * nested) * (_WITH_GRADIENT if with_gradient else 1)


def worth_compiling(cost: int, nested: int, is_taped: bool) -> bool:
    return bool(nested) or cost > (_TAPED_CALL if is_taped else COMPILED_CALL)


def iteration_cost(loop: Node) -> int:
    return min(loop.cost, _COMPILED_BODY) + 2


def element_work(values: Sequence[Any], cost: int) -> int:
    """What the size of its inputs adds to the work of interpreting a segment."""
    return sum(x._value.size for x in values if isinstance(x, Tensor)) * min(cost, 8) // _ELEMENTS_IN_AN_OP


def compile_on_first_call(graph: Graph, traces: int, takes_numbers: bool, may_be_replaced: bool) -> bool:
    """For a function's latest trace. With reduce_retracing, a more general one often replaces it soon."""
    if traces > (1 if takes_numbers else _MOST_TRACES) and not control_flow(graph.nodes):
        return False
    if not (may_be_replaced and _config.on_jax() and runtime().on_cpu()):
        return True
    outputs = (x for node in passes.walk(graph.nodes) for x in node.outputs)
    return not all(is_small(x, _TINY) for x in outputs if is_static(x))


def lanes_run_in_turn(count: int, cost: int | None) -> bool:
    """`cost` is that of a lane of plain ops on the host, and None for any other."""
    if context.executor is not None and count <= _MOST_LANES:
        return True
    return (
        cost is not None and not context.observer and tier.is_open() and count * (cost + 3) <= _MOST_LANE_OPS
    )


def elements_are_compiled(graph: Graph) -> bool:
    """For a dataset's function.

    On NumPy it need not wait for a training step, and meets any size at no cost.
    """
    nodes = list(passes.walk(graph.nodes))
    if any("loop" in node.attrs or node.op is ops.JAX for node in nodes):
        return True
    is_fixed = all(is_static(x) for x in (*graph.inputs, *(x for node in nodes for x in node.outputs)))
    return passes.cost_of(graph) > _LIGHT_ELEMENT and (runtime().on_cpu() or is_fixed)
