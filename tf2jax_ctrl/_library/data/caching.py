"""Elements that are kept for later passes, in memory or in a file."""

import contextlib
import itertools
import os
import secrets
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.data.base import DatasetBase, Pipeline, build, stream
from tf2jax_ctrl._library.data.elements import Element, Stream
from tf2jax_ctrl._library.data.sources import paths
from tf2jax_ctrl._library.io import records, tensor_protos
from tf2jax_ctrl._library.io.paths import local, translated

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


def _copied(source: Pipeline, keep: Callable[[Element], Any], finish: Callable[[], Any]) -> Stream:
    """A pass that gives each element to `keep`, and calls `finish` once if it reaches the end."""
    elements, count, finished = source.open(), 0, False

    def step() -> Element:
        nonlocal count, finished
        if (element := next(elements, None)) is not None:
            keep(element)
            count += 1
        if not finished and (element is None or count == source.size):
            finished = True
            finish()
        if element is None:
            raise StopIteration
        return element

    return stream(step)


def _in_memory(source: Pipeline) -> Pipeline:
    complete: list[list[Element]] = []

    def open() -> Stream:
        seen: list[Element] = []

        def finish() -> None:
            complete[:] = complete or [seen]

        return iter(complete[0]) if complete else _copied(source, seen.append, finish)

    return Pipeline(open, source.size)


def check_storable(op: str, specs: Sequence[TensorSpec]) -> None:
    if not specs or any(spec.dtype is dtypes.resource for spec in specs):
        raise TypeError(f"{op} writes elements of tensors to a file. Flatten nested datasets with flat_map.")


def write_element(writer: records.TFRecordWriter, element: Element) -> None:
    for array in element:
        writer.write(tensor_protos.serialized(array))


def read_elements(path: str, specs: Sequence[TensorSpec], compression_type: str = "") -> Stream:
    """The elements of a file that has a record for each component."""
    found = records.read_records(path, compression_type)
    while parts := list(itertools.islice(found, len(specs))):
        arrays = [tensor_protos.parsed(part, spec.dtype) for part, spec in zip(parts, specs)]
        if len(parts) < len(specs) or not all(
            s.shape.is_compatible_with(x.shape) for s, x in zip(specs, arrays)
        ):
            message = f"{path} holds elements that do not fit {list(specs)}. Was it made by another dataset?"
            raise _errors.InvalidArgumentError(None, None, message)
        yield arrays


def _discard(writer: records.TFRecordWriter, path: str) -> None:
    with contextlib.suppress(OSError, _errors.OpError):
        try:
            writer.close()
        finally:
            os.remove(path)


def _in_file(source: Pipeline, path: str, specs: Sequence[TensorSpec]) -> Pipeline:
    def open() -> Stream:
        if os.path.exists(path):
            return read_elements(path, specs)
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        writer = records.TFRecordWriter(partial)

        def keep(element: Element) -> None:
            try:
                write_element(writer, element)
            except _errors.OpError:
                discard()  # a file that lacks an element must never count as complete
                raise

        def finish() -> None:
            writer.close()
            with translated(path):
                os.replace(partial, path)

        discard = weakref.finalize(finish, _discard, writer, partial)
        return _copied(source, keep, finish)

    return Pipeline(open, source.size)


def cache(self: DatasetBase, filename: Any = "", name: str | None = None) -> "DatasetV2":
    """Keeps the elements of the first complete pass: in memory, or for later runs in `filename`.elements."""
    specs = self._layout.specs

    def make(source: Pipeline, filename: np.ndarray) -> Pipeline:
        if not filename.item():
            return _in_memory(source)
        check_storable("cache", specs)
        return _in_file(source, f"{local(filename.item())}.elements", specs)

    return build("Cache", self._layout, make, self, paths(filename))
