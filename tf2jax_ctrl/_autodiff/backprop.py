"""Reverse mode over recorded nodes. Each step goes through the funnel, so outer tapes record it too."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.funnel import apply, call
from tf2jax_ctrl._core.op import IDENTITY, Indices, Node
from tf2jax_ctrl._core.tensor import Tensor


def backpropagate(
    nodes: Sequence[Node],
    targets: Sequence[Any],
    seeds: Sequence[Tensor],
    sources: Sequence[Any],
    constants: Sequence[Any] = (),
) -> list[Tensor | None]:
    """The gradient for each source, a tensor or a cell, or None where no target depends on it.

    `nodes` are in the order in which they ran. No gradient passes back through `constants`.
    """
    varying, stopped = set(map(id, sources)), set(map(id, constants))
    path = []
    for node in nodes:
        if wrt := tuple(i for i, t in enumerate(node.inputs) if id(t) in varying and t.dtype._differentiable):
            affected = [j for j in node.affected(wrt) if id(node.outputs[j]) not in stopped]
            varying.update(id(node.outputs[j]) for j in affected)
            path.append((node, wrt, affected))

    gradients: dict[int, Tensor] = {}
    wanted = set(map(id, sources))

    def add(receiver: Any, gradient: Tensor | None) -> None:
        if gradient is not None:
            earlier = gradients.get(id(receiver))
            gradients[id(receiver)] = gradient if earlier is None else apply(kernels.add, earlier, gradient)

    for target, seed in zip(targets, seeds):
        add(target, seed)
    for node, wrt, affected in reversed(path):
        keys = {j: id(node.outputs[j]) for j in affected if id(node.outputs[j]) in gradients}
        cotangents = {j: gradients[key] if key in wanted else gradients.pop(key) for j, key in keys.items()}
        if cotangents:
            for i, gradient in _pull(node, wrt, cotangents):
                add(node.inputs[i], gradient)
    return [gradients.get(id(source)) for source in sources]


def _pull(node: Node, wrt: Indices, cotangents: dict[int, Tensor]) -> Any:
    """Pairs of an input's number and its gradient."""
    if node.op is IDENTITY:
        return [(0, cotangents[0])]
    if node.backward is not None:
        found = node.backward([cotangents.get(j) for j in range(len(node.outputs))])
        return [(i, found[i]) for i in wrt]
    used, count = tuple(cotangents), len(node.inputs)
    if (reach := node.op.reach(node)) is not None:
        wrt = tuple(i for i in wrt if any(i in reach[j] for j in used))
    op, inputs = node.op.vjp(count, wrt, used), [*node.inputs, *cotangents.values()]
    pullback = node.pullback
    if pullback is None or not set(wrt) <= set(node.wrt) or node.outputs[0]._frame is not context.frame:
        return zip(wrt, call(op, inputs))

    def from_residuals(values: list[Any]) -> list[Any]:
        found = dict(zip(node.wrt, pullback(used, values[count:])))
        return [found[i] for i in wrt]

    return zip(wrt, call(op, inputs, from_residuals))
