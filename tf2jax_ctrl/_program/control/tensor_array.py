"""`TensorArray`: a list of tensors that loops can read and write."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check, check_indices
from tf2jax_ctrl._core.context import context, invalid_argument, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import require_static, static_int, static_ints, static_value
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._ops.array import buffers
from tf2jax_ctrl._program.control.slots import Slots

F = TypeVar("F", bound=Callable[..., Any])
_CLEARED = object()


def _joins_graph(method: F) -> F:
    """While a graph is recorded, the call goes to the array's twin there."""

    @functools.wraps(method)
    def call(self: "TensorArray", *args: Any, **kwargs: Any) -> Any:
        if context.graph is None or recording() is None:
            return method(self, *args, **kwargs)
        return getattr(self._in_graph(self), method.__name__)(*args, **kwargs)

    return cast(F, call)


class TensorArraySpec(TypeSpec):
    """A TensorArray's dtype and what is known of its elements' shape."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self.shape, self.dtype = TensorShape(element_shape), dtypes.as_dtype(dtype)
        self.dynamic_size, self.infer_shape = dynamic_size, infer_shape

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.dynamic_size, self.infer_shape


@dataclasses.dataclass(frozen=True)
class _Form:
    dtype: dtypes.DType
    size: int | None  # None where it is carried as a tensor
    dynamic_size: bool
    infer_shape: bool
    element_shape: TensorShape
    has_buffer: bool
    capacity: int

    def rebuild(self, tensors: Iterator[Tensor]) -> "TensorArray":
        array = object.__new__(TensorArray)
        array._begin(
            self.dtype, self.size or 0, self.dynamic_size, self.infer_shape, self.element_shape, False
        )
        array._buffer = next(tensors) if self.has_buffer else None
        array._size = next(tensors) if self.size is None else self.size
        array._capacity = self.capacity
        return array


class TensorArray(packing.Carried):
    """A list of tensors of one dtype. Use what `write`, `scatter`, `unstack` and `split` return.

    Elements written at a known index are kept as they are, in slots. A traced index, or a compiled
    loop, moves them into one buffer with a row for each. `tensor_array_name`,
    `colocate_with_first_write_call` and `name` have no effect on results.
    """

    handle = flow = None
    _capacity = 0  # the rows that a buffer gets once the elements' shape is known, while the size is a tensor
    _graph_class: Any  # these two are set by `graph_array`
    _in_graph: Any

    def __init__(
        self,
        dtype: Any,
        size: TensorLike = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None or handle is not None or flow is not None:
            raise ValueError(
                "TensorArray needs a size. `handle` and `flow` belong to v1 graphs, which are out of scope."
            )
        clears = clear_after_read is None or clear_after_read
        self._begin(dtypes.as_dtype(dtype), size, bool(dynamic_size), infer_shape, element_shape, clears)

    @functools.wraps(__init__, assigned=())  # type: ignore[misc]  # for `inspect.signature`
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        joins = cls is TensorArray and (args or kwargs) and recording() is not None
        return object.__new__(cls._graph_class if joins else cls)

    def _begin(
        self, dtype: Any, size: Any, dynamic_size: bool, infer_shape: bool, shape: Any, clears: bool
    ) -> None:
        self._size: int | Tensor = static_int("TensorArray", "the size", size)
        if self._size < 0:
            raise invalid_argument(f"TensorArray: the size must be at least 0, not {self._size}.")
        self.dtype, self.dynamic_size = dtype, dynamic_size
        self.element_shape, self._infer_shape, self._clears = TensorShape(shape), infer_shape, clears
        self._buffer: Tensor | None = None
        self._slots = Slots()  # these hide the buffer's rows

    def size(self, name: str | None = None) -> Tensor:
        return convert_to_tensor(self._size, dtypes.int32)

    @_joins_graph
    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        """The element at `index`, or zeros if there is none yet."""
        index, position = self._position("read", index, grows=False)
        if position is None:
            return apply(kernels.row, self._flushed(), index)
        element = self._slots.items().get(position)
        if element is _CLEARED and _eager():
            raise _errors.InvalidArgumentError(
                None,
                None,
                f"TensorArray.read: could not read index {position} twice, because the first read cleared "
                "it. Make the array with clear_after_read=False.",
            )
        element = self._element(position)
        if self._clears and _eager():
            self._slots = self._slots.with_item(position, _CLEARED)
        return element

    @_joins_graph
    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> "TensorArray":
        value, result = self._value("write", value), self._successor()
        index, position = self._position("write", index, grows=self.dynamic_size)
        result._learn_shape(value.shape)
        if position is not None and isinstance(self._size, int):
            result._slots, result._size = (
                self._slots.with_item(position, value),
                max(self._size, position + 1),
            )
            return result
        buffer = result._flushed(value.shape)
        if self.dynamic_size:
            result._grow(index, len(buffer))
        result._buffer, result._slots = apply(buffers.with_row, buffer, value, index), Slots()
        return result

    @_joins_graph
    def stack(self, name: str | None = None) -> Tensor:
        """All the elements as one tensor, with zeros for those not written."""
        size = self._static_size("stack")
        if not size:
            return filled((0, *self._known_shape()), 0, self.dtype)
        return buffers.resized(self._flushed(), size)

    @_joins_graph
    def unstack(self, value: TensorLike, name: str | None = None) -> "TensorArray":
        """Replaces the elements by the rows of `value`."""
        value, result = self._value("unstack", value), self._successor()
        if not value.ndim:
            raise invalid_argument("TensorArray.unstack needs a tensor with rows, not a scalar.")
        if _eager() and not self.dynamic_size and len(value) > self._static_size("unstack"):
            raise ValueError(
                f"Cannot unstack {len(value)} tensors into a TensorArray of static size {self._size}. "
                "Make it larger, or with dynamic_size=True."
            )
        result._learn_shape(value.shape[1:])
        result._buffer, result._slots, result._size = value, Slots(), len(value)
        return result

    @_joins_graph
    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        indices = self._indices("gather", indices)
        if self._is_uneven() and indices._known and len(indices):
            positions = (
                self._position("gather", i, False)[1] for i in static_ints("gather", "indices", indices)
            )
            return packing.stack([self._element(position) for position in positions if position is not None])
        self._check_range("gather", indices)
        return apply(buffers.rows, self._flushed(), indices)

    @_joins_graph
    def scatter(self, indices: TensorLike, value: TensorLike, name: str | None = None) -> "TensorArray":
        value, indices, result = (
            self._value("scatter", value),
            self._indices("scatter", indices),
            self._successor(),
        )
        if value.shape[:1] != indices.shape:
            raise invalid_argument(
                f"TensorArray.scatter: {len(indices)} indices for a value of shape {value.shape}."
            )
        result._learn_shape(value.shape[1:])
        if self.dynamic_size:
            last = require_static("TensorArray.scatter", "the last index", indices).max(initial=-1)
            result._size = max(self._static_size("scatter"), int(last) + 1)
        result._check_range("scatter", indices)
        buffer = result._flushed(value.shape[1:])
        result._buffer, result._slots = apply(buffers.with_rows, buffer, value, indices), Slots()
        return result

    @_joins_graph
    def concat(self, name: str | None = None) -> Tensor:
        """The elements joined along their first axis."""
        size = self._static_size("concat")
        if not size:
            return filled((0, *self._known_shape()[1:]), 0, self.dtype)
        if self._is_uneven():
            return packing.concatenate([self._element(position) for position in range(size)])
        rows = self.stack()
        if rows.ndim < 2:
            raise invalid_argument("TensorArray.concat cannot join scalars. Use stack().")
        return apply(kernels.reshape, rows, shape=(size * rows.shape[1], *rows.shape[2:]))

    @_joins_graph
    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> "TensorArray":
        """Replaces the elements by pieces of `value` with these lengths."""
        value, result = self._value("split", value), self._successor()
        sizes = static_ints("TensorArray.split", "the lengths", lengths)
        if value.shape[:1] != [sum(sizes)] or min(sizes, default=0) < 0:
            raise invalid_argument(
                f"TensorArray.split: lengths {list(sizes)} do not fit shape {value.shape}."
            )
        if _eager() and not self.dynamic_size and len(sizes) != self._size:
            raise invalid_argument(
                f"TensorArray.split: {len(sizes)} lengths for an array of size {self._size}."
            )
        ends = list(itertools.accumulate(sizes))
        pieces = [apply(buffers.between, value, start=end - size, stop=end) for size, end in zip(sizes, ends)]
        result._infer_shape = self._infer_shape and len(set(sizes)) == 1
        for piece in pieces:
            result._learn_shape(piece.shape)
        result._buffer, result._slots, result._size = None, Slots(dict(enumerate(pieces))), len(sizes)
        return result

    def identity(self) -> "TensorArray":
        return self._successor()

    def close(self, name: str | None = None) -> None:
        """Memory is freed when the array is, so there is nothing to do."""

    def mark_used(self) -> None:
        """TensorFlow warns of a write whose result is dropped unless this is called. Here nothing does."""

    def __repr__(self) -> str:
        return (
            f"<tf.TensorArray size={self._size} dtype={self.dtype.name} element_shape={self.element_shape}>"
        )

    def _successor(self) -> "TensorArray":
        """An eager array changes in place, as TensorFlow's does."""
        return self if _eager() else copy.copy(self)

    def _value(self, op: str, value: TensorLike) -> Tensor:
        tensor = convert_to_tensor(value, dtype_hint=self.dtype)
        if tensor.dtype is not self.dtype and (dtypes.X64 or tensor.dtype is not dtypes.narrowed(self.dtype)):
            message = (
                f"TensorArray.{op}: the array holds {self.dtype.name}, not {tensor.dtype.name}. Use tf.cast."
            )
            raise _errors.InvalidArgumentError(None, None, message)
        return tensor

    def _indices(self, op: str, indices: TensorLike, rank: int = 1) -> Tensor:
        tensor = convert_to_tensor(indices, dtype_hint=dtypes.int32)
        if not (rank or _eager()) and tensor.ndim and tensor.shape.is_compatible_with([1] * tensor.ndim):
            tensor = apply(kernels.reshape, tensor, shape=())
        if tensor.ndim not in (rank, None) or not tensor.dtype.is_integer:
            wanted = "a vector of integers" if rank else "an integer scalar"
            raise invalid_argument(f"TensorArray.{op} needs {wanted}, not {tensor.dtype.name}{tensor.shape}.")
        return tensor

    def _position(self, op: str, index: TensorLike, grows: bool) -> tuple[Tensor, int | None]:
        """The checked index, and its value if that is known and in range."""
        index = self._indices(op, index, rank=0)
        known = static_value(index)
        if (
            known is not None
            and isinstance(self._size, int)
            and 0 <= known < (2**31 if grows else self._size)
        ):
            return index, int(known)
        if grows:
            check_indices(f"TensorArray.{op}", index, 2**31 - 1, error=_range_error())
        else:
            self._check_range(op, index)
        return index, None

    def _check_range(self, op: str, indices: Tensor) -> None:
        if isinstance(self._size, int):
            check_indices(f"TensorArray.{op}", indices, self._size, error=_range_error())
        else:
            message = f"TensorArray.{op}: an index is not in [0, {{detail}})."
            check(apply(buffers.within, indices, self._size), message, self._size, _range_error())

    def _grow(self, index: Tensor, capacity: int) -> None:
        if isinstance(self._size, int):
            raise _errors.DynamicShapeError(
                "the size of a TensorArray with dynamic_size=True depends on data"
            )
        check_indices("TensorArray.write", index, capacity, error=_errors.BufferFullError)
        self._size = apply(buffers.size_with, self._size, index)

    def _static_size(self, op: str) -> int:
        return static_int(f"TensorArray.{op}", "the size", self._size)

    def _static_size_or_none(self) -> int | None:
        return self._size if isinstance(self._size, int) else None

    def _is_uneven(self) -> bool:
        """Whether the elements that were written one by one may differ in shape."""
        return not self.element_shape.is_fully_defined() and bool(self._slots.items())

    def _learn_shape(self, shape: TensorShape) -> None:
        if shape == self.element_shape:
            return
        if not self.element_shape.is_compatible_with(shape):
            raise self._misfit(shape)
        if self._infer_shape:
            self.element_shape = shape

    def _misfit(self, shape: TensorShape) -> Exception:
        return ValueError(
            f"TensorArray: a value of shape {shape} does not fit elements of shape {self.element_shape}. "
            "Make the array with infer_shape=False to let them differ."
        )

    def _knowing(self, shape: TensorShape) -> "TensorArray":
        """This array, with what a graph has inferred of its elements' shape."""
        if self.element_shape._dims == shape._dims or not self.element_shape.is_compatible_with(shape):
            return self
        result = copy.copy(self)
        result.element_shape = self.element_shape.merge_with(shape)
        return result

    def _known_shape(self) -> tuple[int, ...]:
        if self._buffer is not None:
            return tuple(self._buffer.shape[1:])
        return tuple(size or 0 for size in self.element_shape or ())

    def _written(self) -> dict[int, Tensor]:
        return {i: value for i, value in self._slots.items().items() if value is not _CLEARED}

    def _element(self, position: int) -> Tensor:
        element = self._slots.items().get(position)
        if isinstance(element, Tensor):
            return element
        if element is None and self._buffer is not None and position < len(self._buffer):
            return apply(kernels.row, self._buffer, Tensor(np.asarray(position, np.int32)))
        return filled(self._row_shape(), 0, self.dtype)

    def _row_shape(self, incoming: TensorShape | None = None) -> tuple[int, ...]:
        """The one shape that all elements have."""
        if self.element_shape.is_fully_defined():
            return tuple(self.element_shape)
        shapes = self._shapes() | ({incoming} if incoming else set())
        if len(shapes) == 1:
            return tuple(shapes.pop())
        if tracing():
            raise _errors.DynamicShapeError("the elements of a TensorArray have no one known shape")
        found = " and ".join(sorted(map(str, shapes)))
        message = (
            f"they have shapes {found}. Use concat() or read()"
            if shapes
            else "none is written. Pass element_shape"
        )
        raise _errors.InvalidArgumentError(
            None, None, f"TensorArray: the elements need one shape here, but {message}."
        )

    def _flushed(self, incoming: TensorShape | None = None) -> Tensor:
        """A buffer that holds every element."""
        shape, slots, buffer = self._row_shape(incoming), dict(self._slots.items()), self._buffer
        capacity = self._size if isinstance(self._size, int) else self._capacity
        rows = [self._element(position) for position in sorted(slots)]
        if rows and len(rows) == capacity:
            return packing.stack(rows)
        if buffer is None:
            buffer = buffers.empty(capacity, shape, self.dtype)
        buffer = buffers.resized(buffer, max(capacity, len(buffer)))
        if not rows:
            return buffer
        return apply(buffers.with_rows, buffer, packing.stack(rows), convert_to_tensor(sorted(slots)))

    def _shapes(self) -> set[TensorShape]:
        """Those of the elements that it holds."""
        shapes = {value.shape for value in self._written().values()}
        return shapes if self._buffer is None else shapes | {self._buffer.shape[1:]}

    def _can_be_compiled(self) -> bool:
        return len(self._shapes()) < 2

    def _has_shape(self) -> bool:
        return self._buffer is not None or bool(self._written()) or self.element_shape.is_fully_defined()

    def _decompose(self) -> tuple[packing.Form, list[Tensor]]:
        tensors = [self._flushed()] if self._has_shape() else []
        size = self._static_size_or_none()
        options = self.dynamic_size, self._infer_shape, self.element_shape
        form = _Form(self.dtype, size, *options, bool(tensors), self._capacity)
        return form, tensors if isinstance(self._size, int) else [*tensors, self._size]

    def _summary(self) -> Any:
        shapes = {value.shape._dims for value in self._written().values()}
        buffer = None if self._buffer is None else self._buffer.shape._dims
        return (
            self._static_size_or_none(),
            self._capacity,
            self.dynamic_size,
            self.element_shape._dims,
            buffer,
            frozenset(shapes),
        )

    def _shaped_like(self, other: "TensorArray") -> "TensorArray":
        """This array, with an empty buffer for the elements that a loop or branch has put in `other`."""
        if self._has_shape() or not other._has_shape():
            return self
        result = copy.copy(self)
        result.element_shape = other.element_shape
        result._buffer = buffers.empty(len(other._flushed()), other._row_shape(), self.dtype)
        return result

    def _with_capacity(self, capacity: int) -> "TensorArray":
        """This growing array as a compiled loop carries it: its size a tensor, its buffer `capacity` long."""
        result = copy.copy(self)
        if self._has_shape():
            result._buffer, result._slots = buffers.resized(self._flushed(), capacity), Slots()
        result._size, result._capacity = self.size(), capacity
        return result

    def _with_row(self, index: Tensor, value: Tensor) -> "TensorArray":
        """`write`, at an index that is known to be in range."""
        result = copy.copy(self)
        result._learn_shape(value.shape)
        result._buffer = apply(buffers.with_row, result._flushed(value.shape), value, index)
        return result

    def _has_spare_capacity(self) -> Tensor:
        return self.size() < self._capacity

    def _settled(self) -> "TensorArray":
        return self._with_size(int(self.size()))

    def _with_size(self, size: int) -> "TensorArray":
        """The way back, once the size is known."""
        result = copy.copy(self)
        result._size = size
        return result


def _eager() -> bool:
    return not (context.in_function or tracing())


def _range_error() -> type[Exception]:
    return _errors.OutOfRangeError if _eager() else _errors.InvalidArgumentError
