"""Iterators over datasets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._graph.host import HANDLE, on_host
from tf2jax_ctrl._library.data.base import DatasetBase, Pipeline, build
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import ElementsSpec, Layout
from tf2jax_ctrl._library.data.optional import BOOL, Optional
from tf2jax_ctrl._program.control.conditionals import cond


def _is_plainly_eager() -> bool:
    return not (context.graph or context.recorders or context.recording) and can_run_op_by_op()


class Iterator(CompositeTensor, Trackable):
    """One pass over a dataset: the result of `iter(dataset)`. A checkpoint holds how far it has come."""

    def __init__(self, handle: Any, layout: Layout) -> None:
        self._handle, self._layout = handle, layout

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
        return self

    def __next__(self) -> Any:
        if _is_plainly_eager():
            element = self._handle.target.next_or_none()
            if element is None:
                raise StopIteration
            return self._layout.value(element)
        if context.graph:
            return self.get_next()
        try:
            return self.get_next()
        except _errors.OutOfRangeError:
            raise StopIteration from None

    next = __next__

    def get_next(self) -> Any:
        """The next element. At the end it raises OutOfRangeError."""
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
        return build("Iterator", self._layout, lambda cursor: Pipeline(cursor.__iter__), self._handle)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"position": np.int64(self._handle.target.position)}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        self._handle.target.seek(int(restored_tensors["position"]))


class IteratorSpec(ElementsSpec):
    """The spec of an iterator."""

    value_type = Iterator

    def _from_components(self, components: Tensor) -> Iterator:
        return Iterator(components, Layout(self._element_spec))


def _read_only(value: Any) -> Any:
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

    def __repr__(self) -> str:
        return f"NumpyIterator(iterator={self._iterator!r})"
