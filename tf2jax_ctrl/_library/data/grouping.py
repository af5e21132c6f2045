"""The transformations that make datasets of neighbouring elements, or of those that share a key."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import converted
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data.applying import Use, mapped
from tf2jax_ctrl._library.data.base import DatasetBase, DatasetSpec, build, flag, integer, positive
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.flattening import flattened
from tf2jax_ctrl._library.data.functions import ElementFunction, with_state
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Listed, Pipeline, Stream
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.values import assert_less

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

Function = Callable[..., Any]
_KEY = TensorSpec([], dtypes.int64)


@dataclasses.dataclass(eq=False)
class _Windows(Stream):
    """An element that fails keeps its place, and every window that has it raises its error."""

    saved = ("source", "held", "to_skip")
    row: ElementLayout
    span: int
    shift: int
    stride: int
    drops: bool
    held: list[Any] = dataclasses.field(default_factory=list)
    to_skip: int = 0

    def __next__(self) -> Element:
        held = self.held
        while len(held) < self.span:
            item: Any
            try:
                item = next(self.source)
            except StopIteration:
                break
            except _errors.OpError as error:
                item = _without_traceback(error)
            if self.to_skip:
                self.to_skip -= 1
            else:
                held.append(item)
        if not held or (self.drops and len(held) < self.span):
            raise StopIteration
        window, self.to_skip = held[:: self.stride], max(self.shift - len(held), 0)
        del held[: self.shift]
        for item in window:
            if isinstance(item, _errors.OpError):
                raise _without_traceback(item)
        return [Listed([element[part] for element in window]) for part in self.row.spans]


def _without_traceback(error: _errors.OpError) -> Exception:
    """A copy. A stage that held an error which was raised through it would be in a cycle, threads and all."""
    return type(error)(None, None, error.message)


def window(
    self: DatasetBase,
    size: Any,
    shift: Any = None,
    stride: Any = 1,
    drop_remainder: Any = False,
    name: str | None = None,
) -> "DatasetV2":
    """Windows of `size` elements that lie `stride` apart, one every `shift`. Each leaf is a dataset."""
    row = self._layout
    named = {"size": size, "shift": size if shift is None else shift, "stride": stride}

    def make(source: Pipeline, drop: Any, *given: Any) -> Pipeline:
        size, shift, stride = (positive("window", what, value) for what, value in zip(named, given))
        span, count = (size - 1) * stride + 1, source.size
        if count >= 0:
            count = len(range(0, count - span + 1 if drop else count, shift))
        return source.then("window", lambda: _Windows(row, span, shift, stride, bool(drop)), count)

    layout = row.with_leaves([DatasetSpec(leaf) for leaf in row.leaves])
    arguments = [integer("window", what, value) for what, value in named.items()]
    return build("Window", layout, make, self, flag(drop_remainder), *arguments)


def _int64_function(op: str, fn: Function, given: ElementLayout) -> Tensor:
    def as_int64(*args: Any) -> Tensor:
        return convert_to_tensor(converted(fn)(*args), dtypes.int64)

    return ElementFunction(op, as_int64, given).returning_scalar(dtypes.int64)


class _Groups(Stream):
    """A key and the pipeline of its elements: each group as it fills, and then the rest by key."""

    saved = ("source", "groups", "sizes")

    def __init__(self, key_of: Any, size_of: Any) -> None:
        self._functions = key_of, size_of
        self.groups: dict[int, list[Element]] = {}
        self.sizes: dict[int, int] = {}

    def prepare(self) -> None:
        self._key_of, self._size_of = _calls(self, self._functions)

    def __next__(self) -> Element:
        groups, sizes = self.groups, self.sizes
        for element in self.source:
            key = int(self._key_of(element)[0])
            if key not in sizes:
                sizes[key] = positive("group_by_window", "a window's size", self._size_of([_scalar(key)])[0])
            groups.setdefault(key, []).append(element)
            if len(groups[key]) == sizes[key]:
                break
        else:
            if not groups:
                raise StopIteration
            key = min(groups)
        return [_scalar(key), Listed(groups.pop(key))]


def _calls(stream: Stream, functions: Sequence[Any]) -> list[Function]:
    return [Use(fn, stream.place, role=f"draws {at}").call for at, fn in enumerate(functions)]


def _scalar(key: int) -> np.ndarray:
    return np.array(key, np.int64)


def group_by_window(
    self: DatasetBase,
    key_func: Function,
    reduce_func: Function,
    window_size: Any = None,
    window_size_func: Function | None = None,
    name: str | None = None,
) -> "DatasetV2":
    """The elements of `reduce_func(key, window)`, for windows of elements that have the same int64 key."""
    op = "group_by_window"
    if (window_size is None) == (window_size_func is None):
        raise ValueError(f"{op}: pass either window_size or window_size_func.")
    key_of = _int64_function(op, key_func, self._layout)
    size_of = _int64_function(op, window_size_func or (lambda key: window_size), ElementLayout(_KEY))
    reducer = ElementFunction(op, reduce_func, ElementLayout((_KEY, self._type_spec)))

    def make(source: Pipeline, key_of: Any, size_of: Any, reducer: Any) -> Pipeline:
        groups = Pipeline(op, lambda: _Groups(key_of, size_of), [source], draws=key_of.draws or size_of.draws)
        size = INFINITE if source.size == INFINITE else UNKNOWN
        return flattened(mapped(groups, reducer, makes_datasets=True), size)

    return build("GroupByWindow", reducer.inner_layout(), make, self, key_of, size_of, reducer.handle)


def bucket_by_sequence_length(
    self: "DatasetV2",
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
    name: str | None = None,
) -> "DatasetV2":
    """Padded batches of elements whose lengths lie between the same two boundaries."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError(
            f"bucket_by_sequence_length: {len(bucket_boundaries)} boundaries make "
            f"{len(bucket_boundaries) + 1} buckets, but there are {len(bucket_batch_sizes)} batch sizes."
        )
    boundaries, sizes = np.array(bucket_boundaries, np.int64), np.array(bucket_batch_sizes, np.int64)
    row = self._layout

    def bucket_of(*element: Any) -> Tensor:
        length = math.cast(converted(element_length_func)(*element), dtypes.int64)
        return math.reduce_sum(math.cast(length >= boundaries, dtypes.int64))

    def size_of(bucket: Tensor) -> Tensor:
        return array.gather(sizes, bucket)

    def to_boundary(bucket: Tensor) -> Any:
        message = "With pad_to_bucket_boundary=True, every length must be below the last boundary."
        assert_less(bucket, np.int64(len(boundaries)), message=message)
        longest = array.gather(boundaries, math.minimum(bucket, len(boundaries) - 1)) - 1
        own = row.structure.unflatten([spec.shape for spec in row.leaves])
        try:
            shapes = row.structure.match(own if padded_shapes is None else padded_shapes, shallow=True)
        except _nest.Mismatch as mismatch:
            raise TypeError(f"padded_shapes must be nested as the elements are, but {mismatch}.") from None
        return row.structure.unflatten([longest if n is None else n for n in TensorShape(s)] for s in shapes)

    def batches(bucket: Tensor, group: "DatasetV2") -> "DatasetV2":
        if no_padding:
            return group.batch(size_of(bucket), drop_remainder)
        shapes = to_boundary(bucket) if pad_to_bucket_boundary else padded_shapes
        return group.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

    return self.group_by_window(bucket_of, batches, window_size_func=size_of)


class Reducer:
    """Three functions: a state from a key, the next state from a state and an element, and a result."""

    def __init__(self, init_func: Function, reduce_func: Function, finalize_func: Function) -> None:
        self.init_func, self.reduce_func, self.finalize_func = init_func, reduce_func, finalize_func


class _States(Stream):
    """The last state for each key, in the keys' order."""

    saved = ("source", "states", "left")

    def __init__(self, *functions: Any) -> None:
        self._functions = functions
        self.states: dict[int, Element] = {}
        self.left: list[Element] = []

    def prepare(self) -> None:
        self._key_of, self._begin, self._update = _calls(self, self._functions)

    def __next__(self) -> Element:
        states = self.states
        for element in self.source:
            key = int(self._key_of(element)[0])
            states[key] = self._update(
                (states[key] if key in states else self._begin([_scalar(key)])) + element
            )
        if states:
            self.left, self.states = [states[key] for key in sorted(states, reverse=True)], {}
        if not self.left:
            raise StopIteration
        return self.left.pop()


def group_by_reducer(dataset: DatasetBase, key_func: Function, reducer: Reducer) -> "DatasetV2":
    op = "group_by_reducer"
    key_of = ElementFunction(op, key_func, dataset._layout).returning_scalar(dtypes.int64)
    begin = ElementFunction(op, reducer.init_func, ElementLayout(_KEY))
    update, state = with_state(op, reducer.reduce_func, begin.result, dataset._layout, lambda new: new)
    finish = ElementFunction(op, reducer.finalize_func, state)
    makes_datasets = finish.result.has_handles

    def make(source: Pipeline, finish: Any, *functions: Any) -> Pipeline:
        states = Pipeline(op, lambda: _States(*functions), [source], draws=any(fn.draws for fn in functions))
        return mapped(states, finish, makes_datasets)

    handles = finish.handle, key_of, begin.handle, update.handle
    return build("GroupByReducer", finish.result, make, dataset, *handles)
