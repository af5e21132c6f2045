"""Elements that are kept for later passes."""

from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._data.base import DatasetBase, Pipeline, build, stream
from tf2jax_ctrl._data.elements import Element, Stream

if TYPE_CHECKING:
    from tf2jax_ctrl._data.dataset import DatasetV2


def _in_memory(source: Pipeline) -> Pipeline:
    complete: list[Element] | None = None

    def open() -> Stream:
        if complete is not None:
            return iter(complete)
        elements, seen = source.open(), []

        def step() -> Element:
            nonlocal complete
            element = next(elements, None)
            if element is not None:
                seen.append(element)
            if complete is None and (element is None or len(seen) == source.size):
                complete = seen
            if element is None:
                raise StopIteration
            return element

        return stream(step)

    return Pipeline(open, source.size)


def cache(self: DatasetBase, filename: Any = "", name: str | None = None) -> "DatasetV2":
    """Keeps the elements of the first complete pass."""
    if filename:
        raise NotImplementedError("cache cannot write a file yet. Call it without a name.")
    return build("Cache", self._layout, _in_memory, self)
