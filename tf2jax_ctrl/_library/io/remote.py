"""`filesystem`'s operations for URLs such as `gs://`, which go to fsspec. They raise OSError."""

import atexit
import errno
import fnmatch
import io
import os
import posixpath
import re
import tempfile
import weakref
from datetime import datetime
from typing import Any, BinaryIO

from tf2jax_ctrl._base import _errors, _extras
from tf2jax_ctrl._library.io.paths import scheme_of

_BLOCK = 4 << 20  # what one request reads


def _located(url: str) -> tuple[Any, str]:
    """The file system, with no listing kept from before, and the URL as it spells it."""
    scheme = scheme_of(url)
    protocol = "memory" if scheme == "ram://" else scheme.removesuffix("://")
    fsspec = _extras.require("fsspec", "remote", f"A path that starts with {scheme}")
    try:
        fsspec.get_filesystem_class(protocol)
    except (ValueError, ImportError) as error:
        raise _errors.UnimplementedError(None, None, f"{url}: fsspec cannot open {scheme}. {error}") from None
    system, path = fsspec.core.url_to_fs(f"{protocol}://{url.removeprefix(scheme)}")
    system.invalidate_cache()
    return system, path


def _failure(number: int, url: str) -> OSError:
    return OSError(number, os.strerror(number), url)


class _Download(io.RawIOBase):
    """Reads ranges, so that each reader has a position of its own."""

    def __init__(self, url: str) -> None:
        self._size, _, is_directory = stat(url)
        if is_directory:
            raise _failure(errno.EISDIR, url)
        (self._system, self._path), self._position = _located(url), 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise _failure(errno.EINVAL, self._path)
        self._position = position
        return position

    def _next(self, count: int) -> bytes:
        end = min(self._position + count, self._size)
        data = (
            self._system.cat_file(self._path, start=self._position, end=end) if end > self._position else b""
        )
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)


class _Upload(io.BufferedIOBase):
    """Objects cannot be appended to. So it writes a local file, all of which each flush sends."""

    _has_news = False

    def __init__(self, url: str, appends: bool) -> None:
        self._system, self._path = _located(url)
        if isdir(url):
            raise _failure(errno.EISDIR, url)
        self._folder = tempfile.mkdtemp()
        self._name = os.path.join(self._folder, "upload")
        if appends and exists(url):
            self._system.get_file(self._path, self._name)
        self._file, self._has_news = open(self._name, "ab"), True  # noqa: SIM115
        _uploads.add(self)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._has_news = True
        return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        if self._has_news:
            self._file.flush()
            self._system.put_file(self._name, self._path)
            self._has_news = False

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self in _uploads:
                _uploads.remove(self)
                self._has_news = False
                self._file.close()
                os.remove(self._name)
                os.rmdir(self._folder)


_uploads: weakref.WeakSet[_Upload] = weakref.WeakSet()


@atexit.register
def _send_the_rest() -> None:
    for upload in list(_uploads):
        upload.flush()


def open_file(url: str, mode: str) -> BinaryIO:
    if mode == "rb":
        raw = _Download(url)
        return io.BufferedReader(raw, max(min(raw._size, _BLOCK), 1))
    return _Upload(url, appends=mode == "ab")  # type: ignore[return-value]


def exists(url: str) -> bool:
    system, path = _located(url)
    return bool(system.exists(path))


def isdir(url: str) -> bool:
    system, path = _located(url)
    return bool(system.isdir(path))


def stat(url: str) -> tuple[int, int, bool]:
    """The size, the time of the last change in nanoseconds if that is kept, and whether it is a directory."""
    system, path = _located(url)
    info = system.info(path)
    times = (info.get(key) for key in ("mtime", "LastModified", "last_modified", "created"))
    time = next((x.timestamp() if isinstance(x, datetime) else x for x in times if x), 0)
    nanoseconds = int(time * 1e9) if isinstance(time, int | float) else 0
    return info["size"] or 0, nanoseconds, info["type"] == "directory"


def is_same(url: str, other: str) -> bool:
    (system, path), (second, name) = (_located(x if scheme_of(x) else f"file://{x}") for x in (url, other))
    return system is second and posixpath.normpath(path) == posixpath.normpath(name)


def listdir(url: str) -> list[str]:
    system, path = _located(url)
    entries = {entry.rstrip("/") for entry in system.ls(path, detail=False)}
    return [posixpath.basename(entry) for entry in entries - {path.rstrip("/")}]


def matches(scheme: str, pattern: str) -> list[str]:
    """Level by level, so that only the directories that match are listed."""
    urls = [scheme]
    for k, part in enumerate(pattern.rstrip("/").split("/")):
        urls = [url + "/" * bool(k) for url in urls]
        if re.search(r"[*?[]", part):
            urls = [
                url + x for url in urls if isdir(url) for x in listdir(url) if fnmatch.fnmatchcase(x, part)
            ]
        else:
            urls = [url + part for url in urls]
    return urls if re.search(r"[*?[]", part) else list(filter(exists, urls))


def makedirs(url: str) -> None:
    system, path = _located(url)
    if system.isfile(path):
        raise FileExistsError(errno.EEXIST, "It is a file", url)
    system.makedirs(path, exist_ok=True)


def remove(url: str) -> None:
    if stat(url)[2]:
        raise _failure(errno.EISDIR, url)
    system, path = _located(url)
    system.rm_file(path)


def rmtree(url: str) -> None:
    """File by file, since fsspec's own would take a `*` in a name for a pattern."""
    if not stat(url)[2]:
        return remove(url)
    for name in listdir(url):
        rmtree(posixpath.join(url, name))
    system, path = _located(url)
    if system.exists(path):
        system.rmdir(path)
    return None


def copy(source: str, target: str) -> bool:
    """Has the server copy a file, if both are on one. Says whether they were."""
    (system, old), (other, new) = _located(source), _located(target)
    if system is other:
        if stat(source)[2] or isdir(target):
            raise _failure(errno.EISDIR, source if isdir(source) else target)
        system.cp_file(old, new)
    return system is other
