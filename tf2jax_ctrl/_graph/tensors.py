"""A graph's tensors: a dtype and what is known of a shape, with no value."""

import copy
import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import SMALL
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.tensor import Abstract, Array, SymbolicValueError, Tensor

if TYPE_CHECKING:
    from tf2jax_ctrl._core.cells import Cell
    from tf2jax_ctrl._core.op import Application
    from tf2jax_ctrl._graph.builder import GraphBuilder
    from tf2jax_ctrl._graph.node import Node

Type = tuple[TensorShape, DType]


def _special(like: DType, differentiable: bool = False) -> DType:
    dtype = object.__new__(DType)
    vars(dtype).update(vars(like), _differentiable=differentiable)
    return dtype


# Some values of a graph are no arrays, and have dtypes of their own. A tape follows those that hold floats.
FLOW, FLOAT_FLOW = _special(dtypes.variant), _special(dtypes.variant, True)  # a TensorArray
CELL, FLOAT_CELL = _special(dtypes.resource), _special(dtypes.resource, True)  # a Variable
LOG = _special(dtypes.variant)  # the kernels that a node ran, for a derivative to walk back through


class GraphTensor(Tensor):
    """An output of a node. An op sees its `_value` only where the whole shape is known.

    `_op` is that node. `_node` is the last kernel inside it, by which a constant is worked out.
    """

    _traced, _known = True, False
    device = ""
    _frame: "GraphBuilder"
    _op: "Node"
    _from_shapes = False  # it follows from constants and from sizes, so it is known once the sizes are
    _entries: tuple[int | None, ...] | None = None  # of a shape or a part of one, with None for the unknown
    _start: Tensor | None = None  # a placeholder's value the first time, if there is one
    _link: "Application | None" = None  # for a capture, the identity from the value outside the graph
    _is_external = False  # it is a capture of one and the same tensor on every call
    _cell: "Cell"  # for a Variable, the one that was there while the graph was recorded

    def __init__(self, builder: Any, shape: TensorShape, dtype: DType) -> None:
        self._frame, self.dtype = builder, dtype
        self._shape = self._inferred = shape  # `set_shape` changes only the first

    @property
    def _value(self) -> Array:  # type: ignore[override]
        dims = self._shape._dims
        if dims is None or None in dims:
            raise _errors.DynamicShapeError(f"a tensor's shape is known only as {self._shape}")
        return Abstract(dims, self.dtype._numpy)

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        return self._shape

    @property
    def ndim(self) -> Any:
        return self._shape.rank

    @property
    def op(self) -> "Node":
        return self._op

    @property
    def graph(self) -> Any:
        return self._frame.graph

    @property
    def value_index(self) -> int:
        outputs = self._op.outputs
        return next((k for k, output in enumerate(outputs) if output is self), len(outputs))

    @property
    def name(self) -> str:
        return f"{self._op.name}:{'log' if self.dtype is LOG else self.value_index}"

    def __str__(self) -> str:
        name = f'"{self.name}", ' if self._op else ""
        shape = "" if self._shape.rank is None else f"shape={self._shape}, "
        return f"Tensor({name}{shape}dtype={self.dtype.name})"

    def __repr__(self) -> str:
        name = f"'{self.name}' " if self._op else ""
        return f"<tf.Tensor {name}shape={self._shape} dtype={self.dtype.name}>"

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. That is checked when the graph runs."""
        super().set_shape(shape)
        merged = self._shape.merge_with(shape)
        if merged != self._shape:
            (context.graph or self._frame).refine(self, merged)

    def _peek(self) -> None:
        return None

    def _array(self) -> Array:
        return self._frame.plain_jax_now().tracer_for(self)

    def __len__(self) -> int:
        if self._shape.rank == 0:
            raise TypeError("Scalar tensor has no `len()`")
        if self._shape[0] is None:
            raise TypeError(
                f"len is not well defined for a tensor of shape {self._shape}. Use tf.shape(x)[0]."
            )
        return int(self._shape[0])

    def __iter__(self) -> Iterator[Any]:
        if self._shape.rank != 0 and self._shape[0] is None:
            raise SymbolicValueError(
                f"{_errors.user_site()}: Python cannot iterate over a tensor of shape {self._shape}. Use a "
                "`for` statement under AutoGraph, tf.map_fn or tf.unstack(x, num)."
            )
        return super().__iter__()


def is_static(value: Any) -> bool:
    """Whether a tensor's or Variable's whole shape is known."""
    dims = value.shape._dims
    return dims is not None and None not in dims


def is_flow(value: Any) -> bool:
    return type(value) is GraphTensor and (value.dtype is FLOW or value.dtype is FLOAT_FLOW)


def is_cell(value: Any) -> bool:
    return value.dtype is CELL or value.dtype is FLOAT_CELL


def stays_on_host(value: Any) -> bool:
    """Whether a tensor or cell holds strings or a Python object."""
    dtype = getattr(value, "dtype", None)
    return dtype is dtypes.string or dtype is dtypes.resource


def is_small(tensor: Tensor, most: int = SMALL) -> bool:
    return is_static(tensor) and math.prod(tensor.shape) <= most


def frameless(tensor: Tensor) -> Tensor:
    """A concrete tensor's twin, which belongs to no trace."""
    twin = Tensor(tensor._value)
    twin._frame = None
    return twin


def tensors_in(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [leaf for leaf in composites.flatten(result)[0] if isinstance(leaf, Tensor)]


def snapshot(value: Any) -> Any:
    """An argument as it is now, whatever the caller does to it later."""
    return copy.copy(value) if isinstance(value, np.ndarray) else value


def broadcast_shapes(op: str, *shapes: TensorShape) -> TensorShape:
    """The shape that these broadcast to. An unknown size stays so unless another one settles it."""
    if any(shape.rank is None for shape in shapes):
        return TensorShape(None)
    dims = []
    for column in itertools.zip_longest(*(shape.as_list()[::-1] for shape in shapes), fillvalue=1):
        sizes = set(column) - {1, None}
        if len(sizes) > 1:
            raise ValueError(f"{op}: Incompatible shapes {' and '.join(map(str, shapes))} do not broadcast.")
        dims.append(None if None in column and not any(sizes) else max(sizes, default=1))
    return TensorShape(dims[::-1])
