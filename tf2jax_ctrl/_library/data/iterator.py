"""Iterators over datasets."""

import dataclasses
import dis
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._graph.host import HANDLE, on_host
from tf2jax_ctrl._library.data.base import DatasetBase, build
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import Element, ElementLayout, ElementsSpec
from tf2jax_ctrl._library.data.optional import BOOL, Optional
from tf2jax_ctrl._library.data.pipeline import Pipeline, Stream
from tf2jax_ctrl._library.data.states import cannot_save
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor
from tf2jax_ctrl._program.control.conditionals import cond

# How many elements a graph may take from one iterator before it counts as a Python loop that has no end.
_MOST_UNROLLED = 32  # TensorFlow's limit, where AutoGraph is off
_MOST_UNROLLED_WITH_AUTOGRAPH = 10_000  # which leaves comprehensions and `list` as they are
_UNCONVERTED = (
    "An unusually high number of `tf.data.Iterator.get_next()` calls was detected, or a Python loop over a "
    "dataset ran out. In a graph, only a `for` statement that AutoGraph converts can go through a dataset. "
    "Turn AutoGraph on, or use Dataset.reduce."
)


def _is_called_by_a_for(depth: int) -> bool:
    caller = sys._getframe(depth + 1)
    return caller.f_code.co_code[caller.f_lasti] == dis.opmap["FOR_ITER"]


def _is_plainly_eager() -> bool:
    return not (context.in_function or context.recorders or context.graph) and can_run_op_by_op()


class Iterator(CompositeTensor, Trackable):
    """One pass over a dataset: the result of `iter(dataset)`. A checkpoint holds the state of its stages."""

    def __init__(self, handle: Any, layout: ElementLayout) -> None:
        self._handle, self._layout = handle, layout
        self._unrolled = 0
        self._unrolled_in: Callable[[], Any] = lambda: None

    @staticmethod
    def _over(dataset: DatasetBase) -> "Iterator":
        [handle] = on_host("iter", lambda source: [Cursor(source)], [dataset._handle], [HANDLE], True)
        return Iterator(handle, dataset._layout)

    @property
    def element_spec(self) -> Any:
        return self._layout.spec

    @property
    def _type_spec(self) -> "IteratorSpec":
        return IteratorSpec(self._layout.spec)

    def __iter__(self) -> "Iterator":
        self._unrolled = 0
        return self

    def __next__(self) -> Any:
        if _is_plainly_eager():
            element = self._handle.target.next_or_none()
            if element is None:
                raise StopIteration
            return self._layout.value(element)
        # With no graph being recorded, the body of a while_loop runs many times, so only a `for` counts.
        is_loop = context.in_function and context.graph is None and _is_called_by_a_for(1)
        if is_loop:
            self._count_unrolled()
        try:
            return self.get_next()
        except _errors.OutOfRangeError:
            if is_loop:
                raise ValueError(_UNCONVERTED) from None
            if context.in_function:
                raise
            raise StopIteration from None

    def _count_unrolled(self) -> None:
        self._unrolled += 1
        if self._unrolled > (_MOST_UNROLLED_WITH_AUTOGRAPH if context.convert else _MOST_UNROLLED):
            raise ValueError(_UNCONVERTED)

    next = __next__

    def get_next(self) -> Any:
        """The next element. At the end it raises OutOfRangeError."""
        if (graph := context.graph) is not None:
            if self._unrolled_in() is not graph:
                self._unrolled, self._unrolled_in = 0, weakref.ref(graph)
            self._count_unrolled()
        layout = self._layout
        return layout.rebuild(on_host("Iterator.get_next", Cursor.next, [self._handle], layout.specs, True))

    def get_next_as_optional(self) -> Optional:
        """The next element, or at the end an empty Optional."""
        [found] = on_host("Iterator.get_next", lambda at: [at.next_or_none()], [self._handle], [HANDLE], True)
        return Optional(found, self._layout.spec, self._layout)

    def _graph_loop(self) -> tuple[Callable[[], Tensor], Callable[[], Any]]:
        """For AutoGraph's `for`. The element waits on the host between the loop's test and its body."""
        [place] = on_host("for", lambda: [[]], [], [HANDLE], True)

        def fetch(cursor: Cursor, place: list[Any]) -> list[bool]:
            place[:] = [cursor.next_or_none()]
            return [place[0] is not None]

        return (
            lambda: on_host("Iterator.get_next", fetch, [self._handle, place], [BOOL], True)[0],
            lambda: self._layout.rebuild(on_host("for", list.pop, [place], self._layout.specs, True)),
        )

    def _graph_builtin(self, builtin: Any, *args: Any, **kwargs: Any) -> Any:
        if builtin is next and len(args) == 2 and args[0] is self:
            found = self.get_next_as_optional()
            return cond(found.has_value(), found.get_value, lambda: args[1])
        return NotImplemented if builtin is next else self._rest()._graph_builtin(builtin, *args, **kwargs)

    def _rest(self) -> Any:
        """A dataset whose passes all read from this iterator."""

        def make(cursor: Cursor) -> Pipeline:
            return Pipeline("iterator", lambda: _Borrowed(cursor))

        return build("Iterator", self._layout, make, self._handle)

    def _types(self) -> str:
        """The elements' components, which a saved state must have too."""
        shapes = [None if x.shape.rank is None else x.shape.as_list() for x in self._layout.specs]
        return ", ".join(f"{x.dtype.name} {shape}" for x, shape in zip(self._layout.specs, shapes))

    def _save(self) -> Tensor:
        return Tensor(self._handle.target.save(self._types()))

    def _restore(self, state: Any) -> None:
        self._handle.target.restore(np.asarray(convert_to_tensor(state, dtypes.string)), self._types())

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"state": self._save()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        if "position" in restored_tensors:
            self._handle.target.seek(int(restored_tensors["position"]))
        else:
            self._restore(restored_tensors["state"])


@dataclasses.dataclass(eq=False)
class _Borrowed(Stream):
    saved = ()
    cursor: Cursor

    def __next__(self) -> Element:
        if (element := self.cursor.next_or_none()) is None:
            raise StopIteration
        return element

    def save(self) -> dict[str, Any]:
        raise cannot_save("that reads from another iterator", "Save that one.")


class IteratorSpec(ElementsSpec):
    """The spec of an iterator."""

    value_type = Iterator

    def _from_components(self, components: Tensor) -> Iterator:
        return Iterator(components, ElementLayout(self._element_spec))


def _dense(value: SparseTensor) -> Tensor:
    """Unlike `tf.sparse.to_dense`, it takes indices in any order."""
    indices, values = np.asarray(value.indices), np.asarray(value.values)
    array = np.full(np.asarray(value.dense_shape), b"" if values.dtype == object else 0, values.dtype)
    array.reshape(-1)[
        np.ravel_multi_index(tuple(indices.T), array.shape) if array.ndim else slice(len(values))
    ] = values
    return Tensor(array)


def _read_only(value: Any) -> Any:
    if isinstance(value, SparseTensor):
        value = _dense(value)
    if not isinstance(value, Tensor):
        return value.numpy() if hasattr(value, "numpy") else value
    array = np.asarray(value._value).view()
    array.flags.writeable = False
    return array[()]


class NumpyIterator(Trackable):
    """One pass over a dataset, with read-only NumPy arrays in place of tensors."""

    def __init__(self, dataset: DatasetBase) -> None:
        self._iterator = self._track_trackable(Iterator._over(dataset), "iterator")

    def __iter__(self) -> "NumpyIterator":
        return self

    def __next__(self) -> Any:
        structure = self._iterator._layout.structure
        return structure.unflatten(map(_read_only, structure.match(next(self._iterator), shallow=True)))

    next = __next__

    def save(self) -> Tensor:
        """The iterator's state, for `restore`."""
        return self._iterator._save()

    def restore(self, state: Any) -> None:
        """Goes on from what `save` gave, here or in another iterator over such a dataset."""
        self._iterator._restore(state)

    def __repr__(self) -> str:
        return f"NumpyIterator(iterator={self._iterator!r})"
