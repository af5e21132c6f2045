"""Gradients that are IndexedSlices, wherever TensorFlow's are.

It matters to results: clipping takes the norm of the slices, repeats and all, and some optimizers leave the
other rows alone. `_graph/slices.py` has the rule, and foretells the same for a graph.
"""

import collections
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.kernel import Slices, facts_of
from tf2jax_ctrl._core.op import Application
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.slices import makes_slices, passes_slices
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import IndexedSlices


def can_pass(node: Application, i: int) -> bool:
    """Eager TensorFlow passes slices through a sum or a difference only if the other operand is a scalar."""
    if node.kernel in (kernels.add, kernels.subtract) and not node.in_function and node.inputs[1 - i].ndim:
        return False
    return node.depth <= context.depth and passes_slices(node, i)


def can_make(node: Application, i: int) -> bool:
    return makes_slices(node, i) and node.depth <= context.depth


def may_make(node: Application) -> bool:
    return node.backward is not None or makes_slices(node, 0)


def carriers(nodes: Sequence[Application], sources: Sequence[Any]) -> set[int]:
    """The ids of the values from which slices could come down to a source."""
    ids = set(map(id, sources))
    for node in nodes:
        for i, value in enumerate(node.inputs):
            if id(value) in ids and can_pass(node, i):
                ids.add(id(node.outputs[0]))
    return ids


def of_gather(node: Application, gradient: Tensor) -> IndexedSlices:
    table, indices = node.inputs[0], array.reshape(node.inputs[1], [-1])
    return IndexedSlices(array.reshape(gradient, [len(indices), *table.shape[1:]]), indices)


def passed_back(node: Application, i: int, slices: IndexedSlices) -> IndexedSlices:
    """The slices for input `i`."""
    values, indices, x = slices.values, slices.indices, node.inputs[i]
    if node.kernel is kernels.negative or (node.kernel is kernels.subtract and i == 1):
        return -slices
    if node.kernel is None or facts_of(node.kernel).slices is not Slices.SPLITS:
        return IndexedSlices(math.cast(values, x.dtype), indices)
    axis = node.op.options["axis"]
    start = sum(other.shape[axis] for other in node.inputs[:i])
    end = start + x.shape[axis]
    if axis:
        return IndexedSlices(values[(slice(None),) * axis + (slice(start, end),)], indices)
    own = (indices >= start) & (indices < end)
    return IndexedSlices(array.boolean_mask(values, own), array.boolean_mask(indices, own) - start)


def joined(parts: Sequence[IndexedSlices], shape: Sequence[int]) -> IndexedSlices:
    values, indices = [x.values for x in parts], [convert_to_tensor(x.indices) for x in parts]
    if len({each.dtype for each in indices}) > 1:
        indices = [math.cast(each, dtypes.int64) for each in indices]
    dense_shape = convert_to_tensor(list(shape), dtypes.int32)
    if len(parts) == 1:
        return IndexedSlices(values[0], indices[0], dense_shape)
    return IndexedSlices(array.concat(values, 0), array.concat(indices, 0), dense_shape)


def breadth_first(nodes: Sequence[Application]) -> dict[int, int]:
    """By serial, each node's turn in TensorFlow's backward pass, which is the order of its rows."""
    maker = {id(x): node for node in nodes for x in node.outputs}
    waiting = collections.Counter(
        maker[id(x)].serial for node in nodes for x in node.inputs if id(x) in maker
    )
    order = [node for node in nodes if not waiting[node.serial]]
    for node in order:
        for earlier in (maker[id(x)] for x in node.inputs if id(x) in maker):
            waiting[earlier.serial] -= 1
            if not waiting[earlier.serial]:
                order.append(earlier)
    return {node.serial: turn for turn, node in enumerate(order)}
