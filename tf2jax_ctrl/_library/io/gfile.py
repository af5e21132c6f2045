"""`tf.io.gfile`."""

import importlib.util
import io
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Self

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.io import filesystem
from tf2jax_ctrl._library.io.filesystem import exists as exists
from tf2jax_ctrl._library.io.filesystem import isdir as isdir
from tf2jax_ctrl._library.io.filesystem import listdir as listdir
from tf2jax_ctrl._library.io.filesystem import makedirs as makedirs
from tf2jax_ctrl._library.io.filesystem import mkdir as mkdir
from tf2jax_ctrl._library.io.filesystem import remove as remove
from tf2jax_ctrl._library.io.filesystem import rmtree as rmtree
from tf2jax_ctrl._library.io.filesystem import stat as stat
from tf2jax_ctrl._library.io.paths import as_text, translated
from tf2jax_ctrl._library.io.paths import join as join


class GFile:
    """A file that opens at its first read or write. It takes strings and bytes alike, as UTF-8.

    Sizes and positions count bytes. As in TensorFlow, lines are read without their carriage returns.
    """

    def __init__(self, name: Any, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        self._access = mode.replace("b", "")
        self._reader: BinaryIO | None = None
        self._writer: BinaryIO | None = None
        self._closers: list[object] = []
        self.closed = False
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            message = f"GFile: mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}."
            raise _errors.InvalidArgumentError(None, None, message)

    def _opened(self, mode: str) -> BinaryIO:
        if mode[0] != self._access[0] and "+" not in self._access:
            verb = "reading" if mode == "rb" else "writing"
            raise _errors.PermissionDeniedError(None, None, f"{self.name} is not open for {verb}.")
        file, self.closed = filesystem.open_file(self.name, mode), False
        self._closers.append(filesystem.close_with(self, file))
        return file

    def _for_reading(self) -> BinaryIO:
        self._reader = self._reader or self._opened("rb")
        return self._reader

    def _for_writing(self) -> BinaryIO:
        self._writer = self._writer or self._opened("ab" if "a" in self._access else "wb")
        return self._writer

    def _typed(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        with translated(self.name):
            return self._typed(self._for_reading().read(n))

    def readline(self) -> Any:
        with translated(self.name):
            return self._typed(self._for_reading().readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        data = file_content.encode() if isinstance(file_content, str) else file_content
        with translated(self.name):
            self._for_writing().write(data)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        """Moves the place of the next read. `position` is an older name of `offset`."""
        to = position if offset is None else offset
        if to is None or None not in (offset, position):
            raise TypeError("GFile.seek takes one offset.")
        with translated(self.name):
            self._for_reading().seek(to, whence)

    def tell(self) -> int:
        with translated(self.name):
            return (self._for_writing() if self._access in ("w", "a") else self._for_reading()).tell()

    def size(self) -> int:
        return stat(self.name).length

    def seekable(self) -> bool:
        return True

    def flush(self) -> None:
        if self._writer:
            with translated(self.name):
                self._for_writing().flush()

    def fileno(self) -> int:
        raise io.UnsupportedOperation("A GFile has no file descriptor. Use Python's open.")

    def close(self) -> None:
        """As in TensorFlow, a file to which nothing was written is still made, or emptied."""
        if not self.closed and self._access[0] in "wa":
            self._for_writing()
        files, self._reader, self._writer, self.closed = (self._reader, self._writer), None, None, True
        self._closers.clear()
        with translated(self.name):
            for file in filter(None, files):
                file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of a list of them. Each pattern's are sorted."""
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [path for each in patterns for path in filesystem.matches(each)]


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each directory under `top`, with the names of its directories and of its files."""
    top = as_text(top)
    try:
        names = listdir(top)
    except _errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    folders = [name for name in names if isdir(join(top, name))]
    here = top, folders, sorted(set(names) - set(folders))
    if topdown:
        yield here
    for name in folders:
        yield from walk(join(top, name), topdown, onerror)
    if not topdown:
        yield here


def _destination(dst: Any, overwrite: bool) -> Any:
    if not overwrite and exists(dst):
        raise _errors.AlreadyExistsError(None, None, f"{dst}: the file already exists. Pass overwrite=True.")
    return dst


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    filesystem.copy(src, _destination(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    filesystem.replace(src, _destination(dst, overwrite))


def get_registered_schemes() -> list[str]:
    """With fsspec, also those that it knows. Some of them need a further package."""
    if importlib.util.find_spec("fsspec") is None:
        return ["", "file"]
    return sorted({"", "file", "ram", *importlib.import_module("fsspec").available_protocols()})
