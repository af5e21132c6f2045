"""`Node`: one call of an op in a graph, as data."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.kernel import Kernel
from tf2jax_ctrl._core.op import Indices, Reach, affected_outputs
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import Effects, OpDef
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import GraphTensor, snapshot

if TYPE_CHECKING:
    from tf2jax_ctrl._core.variable import Variable
    from tf2jax_ctrl._graph.graph import Graph

# A node with any of these runs even if nothing uses its outputs.
STATEFUL = Effects.WRITES | Effects.RANDOM | Effects.EXTERNAL | Effects.CHECKS


@dataclasses.dataclass(frozen=True, slots=True)
class Input:
    """In an attribute, stands for one of the node's inputs."""

    index: int
    as_variable: bool = False  # the input is a cell, and the op takes the Variable that owns it


@dataclasses.dataclass(frozen=True, slots=True)
class Subgraph:
    """A body, a branch or a function, with a value for each of its captures. The op gets a callable."""

    graph: "Graph"
    captures: tuple[Any, ...]


@dataclasses.dataclass(frozen=True, slots=True)
class Composite:
    """An argument that is a composite, or another container of tensors, taken apart."""

    structure: _nest.Structure
    leaves: tuple[Any, ...]


@dataclasses.dataclass(frozen=True, eq=False, slots=True, repr=False)
class Node:
    """To run it is to call `op.run` on `attrs`, with a value in the place of each `Input`.

    A derivative has further inputs that no attribute names. They are the tensors inside its logs, through
    which its own derivative goes.
    """

    name: str  # unique in its graph
    op: OpDef
    inputs: tuple[GraphTensor, ...]
    attrs: Mapping[str, Any]  # by the names of the op's parameters
    outputs: tuple[GraphTensor, ...]
    effects: Effects  # the op's own, and those of its subgraphs
    reach: Reach | None  # for each output, the inputs that it has a derivative for; None for all
    kernel: Kernel | None  # the one kernel that takes the inputs to the output, if there is such
    cost: int  # about how many kernels it runs
    site: _errors.Site
    serial: int  # the order of recording, across graphs

    @property
    def type(self) -> str:
        """TensorFlow's name for the op, where this call is one op there."""
        applies = self.op.kernel_applies is None or self.op.kernel_applies(**self.arguments())
        return self.op.tf if self.op.tf and applies else self.op.name

    def arguments(self) -> dict[str, Any]:
        """The attributes, with the graph's own tensors in them."""
        return {key: replaced(value, lambda x: self.inputs[x.index]) for key, value in self.attrs.items()}

    def get_attr(self, name: str) -> Any:
        if name not in self.attrs:
            raise ValueError(
                f"Operation {self.name!r} has no attr named {name!r}. It has {list(self.attrs)}."
            )
        return self.arguments()[name]

    def values(self) -> tuple[GraphTensor, ...]:
        return self.outputs

    @property
    def subgraphs(self) -> list[Subgraph]:
        attrs = self.attrs.values()
        return [x for attr in attrs for x in (attr if type(attr) is list else [attr]) if type(x) is Subgraph]

    def affected(self, wrt: Indices) -> Indices:
        return affected_outputs(self.outputs, self.reach, wrt)

    def differentiable_inputs(self) -> list[GraphTensor]:
        """Those that some output has a derivative for."""
        reached = range(len(self.inputs)) if self.reach is None else sorted(frozenset().union(*self.reach))
        return [self.inputs[i] for i in reached if self.inputs[i].dtype._differentiable]

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


@functools.cache
def signature_of_op(op: OpDef) -> inspect.Signature:
    return inspect.signature(op.run)


def as_attr(value: Any, values: list[Any]) -> Any:
    """An argument as an attribute. Its tensors and cells are appended to `values`."""
    cls = type(value)
    if isinstance(value, Operand | Cell):
        is_variable = not isinstance(value, Tensor | Cell)
        values.append(cast("Variable", value)._cell if is_variable else value)
        return Input(len(values) - 1, is_variable)
    if cls is tuple or isinstance(value, list):
        return (tuple if cls is tuple else list)([as_attr(item, values) for item in value])
    if cls is dict:
        return {key: as_attr(item, values) for key, item in value.items()}
    if cls is slice:
        return slice(*as_attr((value.start, value.stop, value.step), values))
    if cls is Subgraph:
        return Subgraph(value.graph, as_attr(value.captures, values))
    if isinstance(value, tuple | dict) or composites.is_composite(value):
        leaves, structure = composites.flatten(value)
        if any(isinstance(leaf, Operand) for leaf in leaves):
            return Composite(structure, as_attr(tuple(leaves), values))
    return snapshot(value)


def replaced(attr: Any, value_of: Callable[[Input], Any]) -> Any:
    """The argument again."""
    cls = type(attr)
    if cls is Input:
        return value_of(attr)
    if cls is list or cls is tuple:
        return cls([replaced(item, value_of) for item in attr])
    if cls is dict:
        return {key: replaced(item, value_of) for key, item in attr.items()}
    if cls is slice:
        return slice(*replaced((attr.start, attr.stop, attr.step), value_of))
    if cls is Subgraph:
        return Subgraph(attr.graph, replaced(attr.captures, value_of))
    return attr.structure.unflatten(replaced(attr.leaves, value_of)) if cls is Composite else attr


def parts_of(attr: Any) -> Iterator[Input | Subgraph]:
    """The inputs and the subgraphs in an attribute."""
    cls = type(attr)
    if cls is Input or cls is Subgraph:
        yield attr
    elif cls is list or cls is tuple or cls is dict:
        for item in attr.values() if cls is dict else attr:
            yield from parts_of(item)
    elif cls is slice:
        yield from parts_of((attr.start, attr.stop, attr.step))
    elif cls is Composite:
        yield from parts_of(attr.leaves)
