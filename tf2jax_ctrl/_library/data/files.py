"""Datasets of the lines and records in files."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import mapping, threads
from tf2jax_ctrl._library.data.base import AUTOTUNE, DatasetBase, Pipeline, build, integer, invalid, positive
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import Layout, Stream
from tf2jax_ctrl._library.data.sources import paths
from tf2jax_ctrl._library.io import compression, records
from tf2jax_ctrl._library.io.paths import local, translated
from tf2jax_ctrl._ops import array

STRING = TensorSpec([], dtypes.string)


def _check_strings(op: str, dataset: DatasetBase) -> None:
    if not (isinstance(spec := dataset.element_spec, TensorSpec) and STRING.is_compatible_with(spec)):
        raise TypeError(f"{op} needs a dataset of single strings, not of {spec}.")


def text_option(value: Any) -> Tensor:
    return convert_to_tensor("" if value is None else value, dtypes.string)


def reading(
    op: str, layout: Layout, reader: Callable[..., Any], filenames: Any, parallel_reads: Any, *options: Tensor
) -> DatasetV2:
    """The elements of each file, or of `parallel_reads` files in turn.

    `reader(*options)` checks the options, and gives the function from a path to its stream.
    """
    if not isinstance(filenames, DatasetBase):
        filenames = DatasetV2.from_tensor_slices(array.reshape(paths(filenames), [-1]))
    _check_strings(op, filenames)

    def make(names: Pipeline, cycle: Any, *given: Any) -> Pipeline:
        read, cycle = reader(*given), positive(op, "num_parallel_reads", cycle, AUTOTUNE)

        def of_file(name: list[np.ndarray]) -> Stream:
            return read(local(name[0].item()))

        if cycle == 1:
            return Pipeline(lambda: mapping.flattened(map(of_file, names.open())))
        width = threads.cores() if cycle == AUTOTUNE else cycle
        return Pipeline(lambda: mapping.interleaved(map(of_file, names.open()), width, 1))

    cycle = integer(op, "num_parallel_reads", 1 if parallel_reads is None else parallel_reads)
    return build(op, layout, make, filenames, cycle, *options)


def _of_strings(read: Callable[..., Iterator[bytes]], kind: np.ndarray, *options: int) -> Any:
    checked = compression.checked(kind.item())
    return lambda path: ([np.array(item, object)] for item in read(path, checked, *options))


def _lines(path: str, kind: str) -> Iterator[bytes]:
    with compression.open_for_reading(path, kind) as file, translated(path):
        for line in file:
            if line := line.replace(b"\r", b""):
                yield line.removesuffix(b"\n")


class TextLineDataset(DatasetV2):
    """The lines of files, as bytes. Every carriage return is dropped, and a byte order mark is kept."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        reader, kind = functools.partial(_of_strings, _lines), text_option(compression_type)
        self._become(reading("TextLineDataset", Layout(STRING), reader, filenames, num_parallel_reads, kind))


class TFRecordDataset(DatasetV2):
    """The records of TFRecord files. Damage raises DataLossError, and the next file follows."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        reader, kind = functools.partial(_of_strings, records.read_records), text_option(compression_type)
        self._become(reading("TFRecordDataset", Layout(STRING), reader, filenames, num_parallel_reads, kind))


def _fixed_records(path: str, kind: str, size: int, header: int, footer: int) -> Iterator[bytes]:
    with compression.open_for_reading(path, kind) as file, translated(path):
        misfit = f"{path} is not a header of {header} bytes, records of {size} and a footer of {footer}."
        if not kind and ((body := os.path.getsize(path) - header - footer) < 0 or body % size):
            raise invalid(misfit)
        compression.read_up_to(file, header)
        ahead = compression.read_up_to(file, footer)
        while more := compression.read_up_to(file, size):
            if len(more) < size:
                raise _errors.DataLossError(None, None, misfit)
            ahead += more
            yield ahead[:size]
            ahead = ahead[size:]


class FixedLengthRecordDataset(DatasetV2):
    """The records of `record_bytes` each that lie between a header and a footer in each file."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        op = "FixedLengthRecordDataset"
        named = {"header_bytes": header_bytes, "footer_bytes": footer_bytes}

        def reader(kind: np.ndarray, size: np.ndarray, *ends: np.ndarray) -> Any:
            sizes = [positive(op, what, value, 0) for what, value in zip(named, ends)]
            return _of_strings(_fixed_records, kind, positive(op, "record_bytes", size), *sizes)

        options = [text_option(compression_type), integer(op, "record_bytes", record_bytes)]
        options += [integer(op, what, 0 if value is None else value) for what, value in named.items()]
        self._become(reading(op, Layout(STRING), reader, filenames, num_parallel_reads, *options))


class TFRecordWriter:
    """Writes a dataset of strings to a TFRecord file."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename, self._kind = paths(filename), text_option(compression_type)

    def write(self, dataset: DatasetBase) -> None:
        def write(source: Pipeline, path: np.ndarray, kind: np.ndarray) -> list[Any]:
            with records.TFRecordWriter(path.item(), compression.checked(kind.item())) as writer:
                for [record] in Cursor(source):
                    writer.write(record.item())
            return []

        _check_strings("TFRecordWriter.write", dataset)
        on_host("TFRecordWriter.write", write, [dataset._handle, self._filename, self._kind], [], True)
