"""Datasets of the lines and records in files."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import threads
from tf2jax_ctrl._library.data.applying import Plain, mapped
from tf2jax_ctrl._library.data.base import AUTOTUNE, DatasetBase, build, integer, positive
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import ElementLayout
from tf2jax_ctrl._library.data.flattening import flattened, interleaved
from tf2jax_ctrl._library.data.pipeline import Pipeline
from tf2jax_ctrl._library.data.reading import FixedRecords, Lines, Records
from tf2jax_ctrl._library.data.sources import paths
from tf2jax_ctrl._library.io import compression, records
from tf2jax_ctrl._library.io.paths import as_text
from tf2jax_ctrl._ops import array

STRING = TensorSpec([], dtypes.string)


def _check_strings(op: str, dataset: DatasetBase) -> None:
    if not (isinstance(spec := dataset.element_spec, TensorSpec) and STRING.is_compatible_with(spec)):
        raise TypeError(f"{op} needs a dataset of single strings, not of {spec}.")


def text_option(value: Any) -> Tensor:
    return convert_to_tensor("" if value is None else value, dtypes.string)


def reading(
    op: str,
    layout: ElementLayout,
    reader: Callable[..., Any],
    filenames: Any,
    parallel_reads: Any,
    *options: Tensor,
) -> DatasetV2:
    """The elements of each file, or of `parallel_reads` files in turn.

    `reader(*options)` checks the options, and gives the function from a path to its pipeline.
    """
    if not isinstance(filenames, DatasetBase):
        filenames = DatasetV2.from_tensor_slices(array.reshape(paths(filenames), [-1]))
    _check_strings(op, filenames)

    def make(names: Pipeline, cycle: Any, *given: Any) -> Pipeline:
        read, cycle = reader(*given), positive(op, "num_parallel_reads", cycle, AUTOTUNE)

        files = mapped(names, Plain(lambda name: [read(as_text(name[0].item()))]), makes_datasets=True)
        files.opens_files = True
        if cycle == 1:
            return flattened(files)
        return interleaved(files, threads.cores() if cycle == AUTOTUNE else cycle, 1, is_parallel=True)

    cycle = integer(op, "num_parallel_reads", 1 if parallel_reads is None else parallel_reads)
    return build(op, layout, make, filenames, cycle, *options, opens_files=True)


def _text_reader(kind: np.ndarray) -> Callable[[str], Pipeline]:
    checked = compression.checked(kind.item())
    return lambda path: Pipeline("lines", lambda: Lines(path, checked))


def _record_reader(kind: np.ndarray) -> Callable[[str], Pipeline]:
    checked = compression.of_records(kind.item())
    return lambda path: Pipeline("records", lambda: Records(path, checked))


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
        reader, kind = _text_reader, text_option(compression_type)
        self._become(
            reading("TextLineDataset", ElementLayout(STRING), reader, filenames, num_parallel_reads, kind)
        )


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
        reader, kind = _record_reader, text_option(compression_type)
        self._become(
            reading("TFRecordDataset", ElementLayout(STRING), reader, filenames, num_parallel_reads, kind)
        )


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
            checked, length = compression.checked(kind.item()), positive(op, "record_bytes", size)
            return lambda path: Pipeline(
                f"records of {length} bytes", lambda: FixedRecords(path, checked, length, *sizes)
            )

        options = [text_option(compression_type), integer(op, "record_bytes", record_bytes)]
        options += [integer(op, what, 0 if value is None else value) for what, value in named.items()]
        self._become(reading(op, ElementLayout(STRING), reader, filenames, num_parallel_reads, *options))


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
