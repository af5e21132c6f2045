"""A TensorArray while a graph is recorded. Its flow, a tensor of the graph, runs as a real array."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context, invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.tensors import FLOAT_FLOW, FLOW, Type
from tf2jax_ctrl._program.control.tensor_array import TensorArray


@dataclasses.dataclass(eq=False)
class Lineage:
    """What all the versions of one array share. As in TensorFlow, a write tells each the elements' shape."""

    dtype: dtypes.DType
    size: int | None  # where it is static and the array cannot grow
    dynamic_size: bool
    infer_shape: bool
    element_shape: TensorShape

    @property
    def flow_type(self) -> Type:
        return TensorShape([]), FLOAT_FLOW if self.dtype._differentiable else FLOW

    def rebuild(self, tensors: Iterator[Tensor]) -> "GraphArray":
        return GraphArray._of(self, next(tensors))

    def joined(self, other: "Lineage") -> "Lineage":
        if other is self:
            return self
        shape = self.element_shape.most_specific_compatible_shape(other.element_shape)
        return dataclasses.replace(
            self, size=self.size if self.size == other.size else None, element_shape=shape
        )


class GraphArray(TensorArray):
    flow: Any
    _lineage: Lineage
    _rows: int | None = None  # where `unstack` or `split` has replaced the elements, how many there are
    _replaced = False
    _declared: int | None = None

    def _begin(
        self, dtype: Any, size: Any, dynamic_size: bool, infer_shape: bool, shape: Any, clears: bool
    ) -> None:
        size, declared = convert_to_tensor(size, dtype_hint=dtypes.int32), TensorShape(shape)
        known = static_value(size)
        if known is not None and known.min(initial=0) < 0:
            raise invalid_argument(f"TensorArray: the size must be at least 0, not {known}.")
        fixed = None if known is None or dynamic_size else int(known.item())
        self._lineage = lineage = Lineage(dtype, fixed, dynamic_size, infer_shape, declared)
        arguments = {"dtype": dtype, "size": size, "dynamic_size": dynamic_size, "element_shape": declared}
        self.flow = _add(_CREATE, arguments, lineage.flow_type)

    @classmethod
    def _of(cls, lineage: Lineage, flow: Tensor) -> "GraphArray":
        array = object.__new__(cls)
        array._lineage, array.flow = lineage, flow
        return array

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        return self._lineage.dtype

    @property
    def dynamic_size(self) -> bool:  # type: ignore[override]
        return self._lineage.dynamic_size

    @property
    def element_shape(self) -> TensorShape:  # type: ignore[override]
        return self._lineage.element_shape

    @property
    def _infer_shape(self) -> bool:  # type: ignore[override]
        return self._lineage.infer_shape

    def _node(self, method: str, args: Sequence[Tensor], result: Type) -> Tensor:
        arguments = {"array": self.flow, "args": list(args), "element_shape": self.element_shape}
        return _add(_METHODS[method], arguments, result)

    def _changed(self, method: str, args: Sequence[Tensor], shape: TensorShape) -> "GraphArray":
        lineage = self._lineage
        if not lineage.element_shape.is_compatible_with(shape):
            raise self._misfit(shape)
        if lineage.infer_shape:
            lineage.element_shape = lineage.element_shape.merge_with(shape)
        result = copy.copy(self)
        result.flow = self._node(method, args, lineage.flow_type)
        return result

    def _tensor(self, method: str, args: Sequence[Tensor], *leading: int | None, drops: int = 0) -> Tensor:
        shape = TensorShape(leading).concatenate(self.element_shape[drops:])
        return self._node(method, args, (shape, self._value_dtype))

    @property
    def _value_dtype(self) -> dtypes.DType:
        return self.dtype if dtypes.X64 else dtypes.narrowed(self.dtype)

    def size(self, name: str | None = None) -> Tensor:
        if (known := self._lineage.size if self._declared is None else self._declared) is not None:
            return convert_to_tensor(known, dtypes.int32)
        return self._node("size", (), (TensorShape([]), dtypes.int32))

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        return self._tensor("read", [self._indices("read", index, rank=0)])

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> "GraphArray":
        value = self._value("write", value)
        return self._changed("write", [self._indices("write", index, rank=0), value], value.shape)

    def stack(self, name: str | None = None) -> Tensor:
        return self._tensor("stack", (), self._rows if self._replaced else self._lineage.size)

    def _holding(self, rows: int | None) -> "GraphArray":
        self._replaced, self._rows = True, None if self.dynamic_size else rows
        if self._rows != self._lineage.size and self._lineage.size is not None:
            # TensorFlow's `size()` goes on saying what was declared. Later versions know no static length.
            self._declared, self._lineage = self._lineage.size, dataclasses.replace(self._lineage, size=None)
        return self

    def unstack(self, value: TensorLike, name: str | None = None) -> "GraphArray":
        value = self._value("unstack", value)
        if value.ndim == 0:
            raise invalid_argument("TensorArray.unstack needs a tensor with rows, not a scalar.")
        return self._changed("unstack", [value], value.shape[1:])._holding(value.shape[0])

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        indices = self._indices("gather", indices)
        return self._tensor("gather", [indices], indices.shape[0])

    def scatter(self, indices: TensorLike, value: TensorLike, name: str | None = None) -> "GraphArray":
        value = self._value("scatter", value)
        return self._changed("scatter", [self._indices("scatter", indices), value], value.shape[1:])

    def concat(self, name: str | None = None) -> Tensor:
        count = self._rows if self._replaced else self._lineage.size
        each = self.element_shape[0] if self.element_shape.rank else None
        return self._tensor("concat", (), None if count is None or each is None else count * each, drops=1)

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> "GraphArray":
        value, lengths = self._value("split", value), convert_to_tensor(lengths, dtype_hint=dtypes.int64)
        known = static_value(lengths)
        each = int(known[0]) if known is not None and len(set(known.tolist())) == 1 else None
        shape = TensorShape([each]).concatenate(value.shape[1:])
        return self._changed("split", [value, lengths], shape)._holding(lengths.shape[0])

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self.dtype.name} element_shape={self.element_shape}>"

    def _static_size_or_none(self) -> None:
        return None

    def _decompose(self) -> tuple[packing.Form, list[Tensor]]:
        return self._lineage, [self.flow]


def _create(dtype: dtypes.DType, size: Tensor, dynamic_size: bool, element_shape: TensorShape) -> TensorArray:
    # The shapes have been compared, as far as they are static. Other sizes may differ by element.
    return TensorArray(dtype, size, dynamic_size, infer_shape=False, element_shape=element_shape)


def _method(name: str, array: TensorArray, args: list[Tensor], element_shape: TensorShape) -> list[Any]:
    return [getattr(array._knowing(element_shape), name)(*args)]


def _rebuild(form: packing.Form, tensors: list[Tensor]) -> Any:
    return form.rebuild(iter(tensors))


_CREATE = register(OpDef("TensorArray", _create))
_REBUILD = register(OpDef("TensorArray.rebuild", _rebuild))
_METHODS = {
    name: register(OpDef(f"TensorArray.{name}", functools.partial(_method, name)))
    for name in ("size", "read", "write", "stack", "unstack", "gather", "scatter", "concat", "split")
}


def _add(op: OpDef, arguments: dict[str, Any], result: Type) -> Tensor:
    if context.graph is None:
        raise _errors.InaccessibleTensorError(
            "This TensorArray was made inside a tf.function, and is used outside it. Return it from there."
        )
    return context.graph.add(op, arguments, [result])[0]


def lineage_of(array: TensorArray) -> Lineage:
    if isinstance(array, GraphArray):
        return array._lineage
    size = None if array.dynamic_size else array._static_size_or_none()
    return Lineage(array.dtype, size, array.dynamic_size, array._infer_shape, array.element_shape)


def in_graph(array: TensorArray) -> GraphArray:
    """An array from outside the graph, as it is now."""
    if isinstance(array, GraphArray):
        return array
    (form, tensors), lineage = array._decompose(), lineage_of(array)
    return GraphArray._of(lineage, _add(_REBUILD, {"form": form, "tensors": tensors}, lineage.flow_type))


TensorArray._graph_class, TensorArray._in_graph = GraphArray, staticmethod(in_graph)
