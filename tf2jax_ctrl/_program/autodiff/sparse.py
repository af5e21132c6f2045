"""The gradient of a Variable that is only gathered from is IndexedSlices, as in TensorFlow.

It matters to results: optimizers such as Adam then leave the other rows, and their moments, alone.
"""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.op import IDENTITY, Node
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.gathering import gather_rows
from tf2jax_ctrl._program.autodiff.recorded import gradients_of


def _gathers(nodes: Sequence[Node], sources: Sequence[Any]) -> list[tuple[Cell, Node]]:
    """Each gather of rows straight from a cell among the sources."""
    wanted, reads, found = set(map(id, sources)), {}, []
    for node in nodes:
        if node.op is IDENTITY and isinstance(node.inputs[0], Cell) and node.inputs[0].fixed_shape:
            if id(node.inputs[0]) in wanted and id(node.outputs[0]) not in wanted:
                reads[id(node.outputs[0])] = node.inputs[0]
        elif node.op.kernel is gather_rows and id(node.inputs[0]) in reads:
            found.append((reads[id(node.inputs[0])], node))
    return found


def _slices(parts: Sequence[tuple[Node, Tensor]]) -> array.IndexedSlices:
    shape = parts[0][0].inputs[0].shape
    indices = [array.reshape(node.inputs[1], [-1]) for node, _ in parts]
    values = [array.reshape(rows, [array.size(at), *shape[1:]]) for (_, rows), at in zip(parts, indices)]
    if len({at.dtype for at in indices}) > 1:
        indices = [math.cast(at, dtypes.int64) for at in indices]
    return array.IndexedSlices(array.concat(values, 0), array.concat(indices, 0), convert_to_tensor(shape))


def backpropagate_sparsely(
    nodes: Sequence[Node], targets: Sequence[Any], seeds: Sequence[Tensor], sources: Sequence[Any]
) -> list[Any]:
    """`backpropagate`, stopping at those gathers. Their rows stay apart unless there is a dense part."""
    gathers = _gathers(nodes, sources)
    gathered = [node.outputs[0] for _, node in gathers]
    found = gradients_of(nodes, targets, seeds, [*sources, *gathered], gathered)
    parts: dict[int, list[tuple[Node, Tensor]]] = {}
    for (cell, node), rows in reversed(list(zip(gathers, found[len(sources) :]))):
        if rows is not None:
            parts.setdefault(id(cell), []).append((node, rows))

    def whole(source: Any, dense: Tensor | None) -> Any:
        if id(source) not in parts:
            return dense
        slices = _slices(parts[id(source)])
        return slices if dense is None else dense + slices

    return [whole(source, dense) for source, dense in zip(sources, found)]
