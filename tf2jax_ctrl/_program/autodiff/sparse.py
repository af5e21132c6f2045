"""The gradient of a Variable that is only gathered from is IndexedSlices, as in TensorFlow.

It matters to results: optimizers such as Adam then leave the other rows, and their moments, alone.
"""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.op import Taped
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._program.autodiff.recorded import gradients_of


def _gathers(nodes: Sequence[Taped], sources: Sequence[Any]) -> list[tuple[Cell, Taped]]:
    """Each gather of rows straight from a cell among the sources."""
    wanted = set(map(id, sources))
    cells = {id(x): x for x in sources if isinstance(x, Cell) and x.fixed_shape}  # and what is read from each
    gathers = []
    for node in nodes:
        if (cell := cells.get(id(node.inputs[0]))) is None:
            continue
        if node.kernel is kernels.identity and id(node.outputs[0]) not in wanted:
            cells[id(node.outputs[0])] = cell
        elif passes.is_row_lookup(node):
            gathers.append((cell, node))
    return gathers


def _indices_of(gather: Taped) -> Any:
    return (
        gather.arguments()["indices"]
        if isinstance(gather, Node) and "indices" in gather.attrs
        else gather.inputs[1]
    )


def _slices(parts: Sequence[tuple[Taped, Tensor]]) -> array.IndexedSlices:
    shape = parts[0][0].inputs[0].shape
    indices = [array.reshape(_indices_of(node), [-1]) for node, _ in parts]
    values = [array.reshape(rows, [array.size(at), *shape[1:]]) for (_, rows), at in zip(parts, indices)]
    if len({at.dtype for at in indices}) > 1:
        indices = [math.cast(at, dtypes.int64) for at in indices]
    return array.IndexedSlices(array.concat(values, 0), array.concat(indices, 0), convert_to_tensor(shape))


def backpropagate_sparsely(
    nodes: Sequence[Taped], targets: Sequence[Any], seeds: Sequence[Tensor], sources: Sequence[Any]
) -> list[Any]:
    """`backpropagate`, stopping at those gathers. Their rows stay apart unless there is a dense part."""
    gathers = _gathers(nodes, sources)
    gathered = [node.outputs[0] for _, node in gathers]
    found = gradients_of(nodes, targets, seeds, [*sources, *gathered], gathered)
    parts: dict[int, list[tuple[Taped, Tensor]]] = {}
    for (cell, node), rows in reversed(list(zip(gathers, found[len(sources) :]))):
        if rows is not None:
            parts.setdefault(id(cell), []).append((node, rows))

    def whole(source: Any, dense: Tensor | None) -> Any:
        if id(source) not in parts:
            return dense
        slices = _slices(parts[id(source)])
        return slices if dense is None else dense + slices

    return [whole(source, dense) for source, dense in zip(sources, found)]
