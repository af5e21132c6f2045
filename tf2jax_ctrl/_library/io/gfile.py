"""`tf.io.gfile`, on local paths."""

import contextlib
import glob as globbing
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, Self

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.io.paths import local, translated


class GFile:
    """A file that opens at its first read or write. It takes strings and bytes alike, as UTF-8.

    Sizes and positions count bytes. As in TensorFlow, lines are read without their carriage returns.
    """

    def __init__(self, name: Any, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        self._access = mode.replace("b", "")
        self._reader: BinaryIO | None = None
        self._writer: BinaryIO | None = None
        self.closed = False
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            message = f"GFile: mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}."
            raise _errors.InvalidArgumentError(None, None, message)

    def _opened(self, mode: str) -> Any:
        if mode[0] != self._access[0] and "+" not in self._access:
            verb = "reading" if mode == "rb" else "writing"
            raise _errors.PermissionDeniedError(None, None, f"{self.name} is not open for {verb}.")
        self.closed = False
        return open(local(self.name), mode)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        with translated(self.name):
            self._reader = self._reader or self._opened("rb")
            yield self._reader

    @contextlib.contextmanager
    def _writing(self) -> Iterator[BinaryIO]:
        with translated(self.name):
            self._writer = self._writer or self._opened("ab" if "a" in self._access else "wb")
            yield self._writer

    def _typed(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        with self._reading() as file:
            return self._typed(file.read(n))

    def readline(self) -> Any:
        with self._reading() as file:
            return self._typed(file.readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        with self._writing() as file:
            file.write(file_content.encode() if isinstance(file_content, str) else file_content)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        """Moves the place of the next read. `position` is an older name of `offset`."""
        to = position if offset is None else offset
        if to is None or None not in (offset, position):
            raise TypeError("GFile.seek takes one offset.")
        with self._reading() as file:
            file.seek(to, whence)

    def tell(self) -> int:
        with self._writing() if self._access in ("w", "a") else self._reading() as file:
            return file.tell()

    def size(self) -> int:
        return stat(self.name).length

    def seekable(self) -> bool:
        return True

    def flush(self) -> None:
        if self._writer:
            with self._writing() as file:
                file.flush()

    def close(self) -> None:
        files, self._reader, self._writer, self.closed = (self._reader, self._writer), None, None, True
        with translated(self.name):
            for file in filter(None, files):
                file.close()

    __del__ = close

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


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Any) -> bool:
    return os.path.exists(local(path))


def isdir(path: Any) -> bool:
    return os.path.isdir(local(path))


def stat(path: Any) -> FileStatistics:
    with translated(path):
        found = os.stat(local(path))
    return FileStatistics(found.st_size, found.st_mtime_ns, isdir(path))


def _matches(pattern: Any) -> list[str]:
    """TensorFlow's `**` is just `*`, which also matches a leading dot. A backslash escapes.

    A wildcard in the first part puts `./` before each path.
    """
    text = re.sub(r"\\(.)", lambda found: globbing.escape(found[1]), local(pattern)).replace("[^", "[!")
    found = sorted(path.rstrip("/") or path for path in globbing.glob(text, include_hidden=True))
    return [f"./{path}" for path in found] if re.match(r"[^/]*[*?[]", text) else found


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of a list of them. Each pattern's are sorted."""
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [path for each in patterns for path in _matches(each)]


def listdir(path: Any) -> list[str]:
    """The names in a directory, sorted."""
    if not isdir(path):
        raise _errors.NotFoundError(None, None, f"Could not find directory {path}")
    with translated(path):
        return sorted(os.listdir(local(path)))


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each directory under `top`, with the names of its directories and of its files."""
    top = os.fsdecode(top)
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


def join(path: Any, *paths: Any) -> str:
    return posixpath.join(*map(os.fsdecode, (path, *paths)))


def mkdir(path: Any) -> None:
    """Makes a directory whose parent exists, unless it is there already."""
    with translated(path), contextlib.suppress(FileExistsError):
        os.mkdir(local(path))


def makedirs(path: Any) -> None:
    """Makes a directory and its parents, unless they are there already."""
    if folder := local(path):
        with translated(path), contextlib.suppress(FileExistsError):
            os.makedirs(folder)


def remove(path: Any) -> None:
    with translated(path):
        os.remove(local(path))


def rmtree(path: Any) -> None:
    """Removes a file, or a directory and all in it. Links are removed, and not followed."""
    target = local(path)
    with translated(path):
        (shutil.rmtree if os.path.isdir(target) and not os.path.islink(target) else os.remove)(target)


def _destination(dst: Any, overwrite: bool) -> str:
    if not overwrite and exists(dst):
        raise _errors.AlreadyExistsError(None, None, f"{dst}: the file already exists. Pass overwrite=True.")
    return local(dst)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    with translated(src), contextlib.suppress(shutil.SameFileError):
        shutil.copyfile(local(src), _destination(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    with translated(src):
        os.replace(local(src), _destination(dst, overwrite))


def get_registered_schemes() -> list[str]:
    return ["", "file"]
