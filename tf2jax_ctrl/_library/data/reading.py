"""The streams that read one file. Each keeps an offset, and opens the file there on its first read."""

import abc
from collections.abc import Sequence
from typing import BinaryIO, ClassVar

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._library.data.base import invalid
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.pipeline import Stream
from tf2jax_ctrl._library.io import compression, filesystem, records, tensor_protos
from tf2jax_ctrl._library.io.paths import translated


def _changed(path: str, offset: int) -> Exception:
    message = f"{path} has changed since the iterator was saved: it ends before offset {offset}."
    return _errors.DataLossError(None, None, message)


def _check_length(path: str, kind: str, offset: int) -> None:
    if offset and not kind and filesystem.stat(path).length < offset:
        raise _changed(path, offset)


class FileStream(Stream):
    """`offset` counts bytes before compression. A fault of the file ends the stream."""

    saved: ClassVar[tuple[str, ...]] = ("offset", "has_ended")

    def __init__(self, path: str, kind: str) -> None:
        self.path, self.kind = path, kind
        self.offset, self.has_ended = 0, False
        self._file: BinaryIO | None = None

    @abc.abstractmethod
    def read(self, file: BinaryIO) -> Element:
        """The next element. It moves `offset` past that, or raises StopIteration."""

    def opened(self, file: BinaryIO) -> None:
        """Is called before the first `read`, with the file at `offset`."""

    def _open(self) -> BinaryIO:
        self._file = file = compression.open_for_reading(self.path, self.kind)
        self._closer = filesystem.close_with(self, file)
        _check_length(self.path, self.kind, self.offset)
        if self.kind:
            left = self.offset
            while left and (skipped := file.read(min(left, 1 << 20))):
                left -= len(skipped)
            if left:
                raise _changed(self.path, self.offset)
        elif self.offset:  # a pipe cannot seek, even to its start
            file.seek(self.offset)
        self.opened(file)
        return file

    def __next__(self) -> Element:
        if self.has_ended:
            raise StopIteration
        try:
            return self.read(self._file or self._open())
        except BaseException as error:
            file, self._file = self._file, None
            self.has_ended = isinstance(error, Exception)  # after Ctrl-C, it opens the file again
            if file is not None:
                file.close()
            with translated(self.path):
                raise


class Lines(FileStream):
    def read(self, file: BinaryIO) -> Element:
        line = file.readline()
        self.offset += len(line)
        if not (line := line.replace(b"\r", b"")):
            raise StopIteration
        return [np.array(line.removesuffix(b"\n"), object)]


class FixedRecords(FileStream):
    """It reads as far ahead as the footer is long, since a compressed file does not tell its length."""

    def __init__(self, path: str, kind: str, size: int, header: int, footer: int) -> None:
        super().__init__(path, kind)
        self._size, self._header, self._footer = size, header, footer
        self._misfit = (
            f"{path} is not a header of {header} bytes, records of {size} and a footer of {footer}."
        )

    def opened(self, file: BinaryIO) -> None:
        body = 0 if self.kind else filesystem.stat(self.path).length - self._header - self._footer
        if body < 0 or body % self._size:
            raise invalid(self._misfit)
        if not self.offset:
            self.offset = len(compression.read_up_to(file, self._header))
        self._ahead = compression.read_up_to(file, self._footer)

    def read(self, file: BinaryIO) -> Element:
        if not (more := compression.read_up_to(file, self._size)):
            raise StopIteration
        if len(more) < self._size:
            raise _errors.DataLossError(None, None, self._misfit)
        data = self._ahead + more
        self._ahead, self.offset = data[self._size :], self.offset + self._size
        return [np.array(data[: self._size], object)]


class Records(Stream):
    saved = ("offset", "has_ended")

    def __init__(self, path: str, kind: str) -> None:
        self.path, self.kind = path, kind
        self.offset, self.has_ended = 0, False
        self._reader: records.RecordReader | None = None

    def read(self, reader: records.RecordReader) -> Element:
        return [np.array(next(reader), object)]

    def __next__(self) -> Element:
        if self.has_ended:
            raise StopIteration
        try:
            if self._reader is None:
                _check_length(self.path, self.kind, self.offset)
                self._reader = records.RecordReader(self.path, self.kind, self.offset)
            element = self.read(self._reader)
        except BaseException as error:
            self._reader, self.has_ended = None, isinstance(error, Exception)
            raise
        self.offset = self._reader.offset
        return element


class StoredElements(Records):
    """The elements of a file that has a record for each component."""

    def __init__(self, path: str, kind: str, specs: Sequence[TensorSpec]) -> None:
        super().__init__(path, kind)
        self._specs = specs

    def read(self, reader: records.RecordReader) -> Element:
        arrays = [tensor_protos.parsed(part, spec.dtype) for spec, part in zip(self._specs, reader)]
        if not arrays:
            raise StopIteration
        fits = all(spec.shape.is_compatible_with(x.shape) for spec, x in zip(self._specs, arrays))
        if len(arrays) < len(self._specs) or not fits:
            raise invalid(
                f"{self.path} holds elements that do not fit {list(self._specs)}. Was it made by another "
                "dataset?"
            )
        return arrays
