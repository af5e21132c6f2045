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
from tf2jax_ctrl._core.tensor import Abstract, Array, SymbolicValueError, Tensor

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph

# The dtypes of flows, the tensors that stand for TensorArrays. A tape follows those of floats.
FLOW, FLOAT_FLOW = object.__new__(DType), object.__new__(DType)
vars(FLOW).update(vars(dtypes.variant))
vars(FLOAT_FLOW).update(vars(dtypes.variant), _differentiable=True)


class GraphTensor(Tensor):
    """The result of a step, or a placeholder. An op sees its `_value` only where the whole shape is known."""

    _traced, _known = True, False
    device = ""
    _frame: "Graph"
    _from_shapes = False  # it follows from constants and from sizes, so it is known once the sizes are
    _entries: tuple[int | None, ...] | None = None  # of a shape or a part of one, with None for the unknown
    _stands_for: Any = None  # a flow's TensorArray
    _start: Any = None  # a placeholder's value the first time, if there is one

    def __init__(self, graph: "Graph", shape: TensorShape, dtype: DType, name: str = "Tensor") -> None:
        self._frame, self._shape, self.dtype, self._name = graph, shape, dtype, context.name_scope + name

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
    def name(self) -> str:
        return f"{self._name}:0"

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. That is checked when the graph runs."""
        super().set_shape(shape)
        merged = self._shape.merge_with(shape)
        if merged != self._shape:
            self._frame.expect(self, merged)
            self._shape = merged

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
