"""How a graph that is being recorded takes in what was made outside it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.op import IDENTITY, Application
from tf2jax_ctrl._core.shapes import shape_of
from tf2jax_ctrl._core.tensor import Tensor, inaccessible
from tf2jax_ctrl._graph.tensors import CELL, FLOAT_CELL, LOG, GraphTensor, is_small

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.builder import GraphBuilder


class Captures:
    """A constant becomes a node. Anything else from outside becomes a placeholder, once.

    A body or a branch takes each value from the graph just around it. A function takes it as it is, since
    it may be called from elsewhere later.
    """

    def __init__(self, builder: "GraphBuilder") -> None:
        self._builder = builder
        self.outside: list[Any] = []  # for each of the graph's captures
        self._inside: dict[int, tuple[Any, GraphTensor]] = {}  # by the id of the value, which is kept alive

    def inside(self, value: Tensor | Cell) -> GraphTensor:
        if type(value) is GraphTensor and value._frame is self._builder:
            return value
        if id(value) not in self._inside:
            self._inside[id(value)] = value, self._taken_in(value)
        return self._inside[id(value)][1]

    def _taken_in(self, value: Any) -> GraphTensor:
        builder = self._builder
        if isinstance(value, Tensor):
            owner: Any = value._frame
            is_of_a_graph = isinstance(owner, type(builder))
            if owner is not None and (is_of_a_graph or value._traced) and not owner.encloses(builder):
                if not value._known or owner.is_body:
                    raise inaccessible(value)
                return builder.constant(origins.evaluate(value))
            if _is_copied(value):
                return builder.constant(origins.evaluate(value), value._name)
            if is_of_a_graph and type(value) is not GraphTensor:
                if owner is not builder:  # a gradient may go to it, so every graph must see one tensor
                    return self.inside(owner.capture(value))
                if value._traced:
                    return builder.plain_jax_now().tensor_for(value._value)
                return builder.constant(np.asarray(value._value), value._name)
        if builder.is_body and (outer := builder.parent.capture(value)) is not value:
            return self.inside(outer)
        return self._placeholder(value)

    def _placeholder(self, value: Any) -> GraphTensor:
        builder = self._builder
        if isinstance(value, Cell):
            dtype = FLOAT_CELL if value.dtype._differentiable else CELL
            tensor = builder.new_placeholder(shape_of(()), dtype, _short_name(value))
            tensor._cell = value
        elif type(value) is GraphTensor:
            name = value.op.name.rpartition("/")[2] + "_log" * (value.dtype is LOG)
            tensor = builder.new_placeholder(value.shape, value.dtype, name)
            kept = ("_known", "_from_shapes", "_entries", "_is_external", "_cell")
            vars(tensor).update({key: x for key, x in vars(value).items() if key in kept})
        else:
            tensor = builder.new_placeholder(value.shape, value.dtype, "capture")
            tensor._known, tensor._is_external = value._known and value.dtype is not dtypes.resource, True
        tensor._node = tensor._link = Application(IDENTITY, [value], [tensor])
        builder.graph.captures.append(tensor)
        self.outside.append(value)
        return tensor


def _is_copied(tensor: Tensor) -> bool:
    """Whether it is a constant that no gradient can go to, and that each graph may have for itself."""
    if not tensor._known or tensor.dtype._differentiable or tensor.dtype is dtypes.resource:
        return False
    return tensor.dtype is dtypes.string or (not tensor._traced and is_small(tensor))


def _short_name(cell: Cell) -> str:
    return "state" if cell.owner is None else cell.owner._name.removesuffix(":0").rpartition("/")[2]
