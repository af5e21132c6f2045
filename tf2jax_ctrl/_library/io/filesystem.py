"""Every open, listing, rename and removal that the library makes. Failures have TensorFlow's classes.

A path is anything that `paths.as_text` takes, and `remote` acts on those that are URLs. Files are always
binary, so no system changes their line ends or picks their encoding. Windows cannot replace or remove a file
that is open, so callers close theirs first.
"""

import contextlib
import glob as globbing
import os
import re
import secrets
import shutil
import stat as modes
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.io import paths, remote
from tf2jax_ctrl._library.io.paths import local, translated, url_of

UNFINISHED = ".unfinished-"  # in the name of a file that `staged` is writing


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def open_file(path: Any, mode: str = "rb") -> BinaryIO:
    """A file for the caller to close. Its methods raise OSError, so use them under `paths.translated`."""
    with translated(path):
        if url := url_of(path):
            return remote.open_file(url, mode)
        return open(local(path), mode)  # type: ignore[return-value]


def close_with(owner: object, file: BinaryIO) -> object:
    """Closes `file` when `owner` is collected, if `owner` keeps the result.

    Unlike `__del__`, this runs no Python code, in which a KeyboardInterrupt would be printed and lost.
    """
    return weakref.ref(owner, file.__exit__)  # type: ignore[arg-type]


def read_whole(path: Any) -> bytes:
    with translated(path), open_file(path) as file:
        return file.read()


@contextlib.contextmanager
def staged(path: str, chunks: Iterable[bytes]) -> Iterator[str]:
    """Writes a file beside `path`, through to the disk. Unless the block renames it, it is removed."""
    temporary = f"{path}{UNFINISHED}{secrets.token_hex(4)}"
    try:
        with translated(path), open_file(temporary, "wb") as file:
            file.writelines(chunks)
            file.flush()
            if not url_of(path):
                os.fsync(file.fileno())
        yield temporary
    finally:
        discard(temporary)


def write_whole(path: str, content: bytes) -> None:
    """Writes a file so that a reader sees all of the old one or all of the new."""
    with staged(path, [content]) as temporary:
        replace(temporary, path)


def exists(path: Any) -> bool:
    if not (url := url_of(path)):
        return os.path.exists(local(path))
    with translated(path):
        return remote.exists(url)


def isdir(path: Any) -> bool:
    if not (url := url_of(path)):
        return os.path.isdir(local(path))
    with translated(path):
        return remote.isdir(url)


def stat(path: Any) -> FileStatistics:
    with translated(path):
        if url := url_of(path):
            return FileStatistics(*remote.stat(url))
        found = os.stat(local(path))
    return FileStatistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


def is_same(path: Any, other: Any) -> bool:
    """Whether two paths lead to one file, however they are spelt. Only the disk knows if case counts."""
    if not (exists(path) and exists(other)):
        return False
    if url_of(path) or url_of(other):
        return remote.is_same(paths.as_text(path), paths.as_text(other))
    with translated(path):
        if os.stat(local(path)).st_ino:
            return os.path.samefile(local(path), local(other))
        # Some network drives number every file 0.
        return len({os.path.realpath(local(each)).casefold() for each in (path, other)}) == 1


def listdir(path: Any) -> list[str]:
    """The names in a directory, sorted."""
    if not isdir(path):
        raise _errors.NotFoundError(None, None, f"Could not find directory {path}")
    with translated(path):
        return sorted(remote.listdir(url) if (url := url_of(path)) else os.listdir(local(path)))


def matches(pattern: Any) -> list[str]:
    """The paths that match, sorted. TensorFlow's `**` is just `*`, which also matches a leading dot.

    A backslash escapes, but on Windows it separates, and the paths have it as their only separator.
    A wildcard in the first part puts `./` before each path.
    """
    given = paths.as_text(pattern)
    native = given.removeprefix(paths.scheme_of(given)) if url_of(given) else local(pattern)
    text = re.sub(r"\\(.)", lambda found: globbing.escape(found[1]), native.replace(os.sep, "/"))
    if url_of(given):
        with translated(given):
            return sorted(remote.matches(paths.scheme_of(given), text.replace("[^", "[!")))
    found = globbing.glob(text.replace("[^", "[!"), include_hidden=True)
    found = sorted(path.replace(os.sep, "/").rstrip("/") or path for path in found)
    if scheme := given.removesuffix(native):
        return [scheme + path for path in found]
    start = "./" if re.match(r"[^/]*[*?[]", text) else ""
    return [(start + path).replace("/", os.sep) for path in found]


def mkdir(path: Any) -> None:
    """Makes a directory whose parent exists, unless it is there already."""
    with translated(path), contextlib.suppress(FileExistsError):
        remote.makedirs(url) if (url := url_of(path)) else os.mkdir(local(path))


def makedirs(path: Any) -> None:
    """Makes a directory and its parents, unless they are there already."""
    with translated(path):
        try:
            if url := url_of(path):
                remote.makedirs(url)
            else:
                os.makedirs(local(path) or os.curdir, exist_ok=True)
        except FileExistsError as error:
            message = f"{error.filename} is not a directory."
            raise _errors.FailedPreconditionError(None, None, message) from error


def remove(path: Any) -> None:
    with translated(path):
        remote.remove(url) if (url := url_of(path)) else os.remove(local(path))


def discard(path: Any) -> None:
    """Removes a file, if there is one."""
    with contextlib.suppress(_errors.NotFoundError):
        remove(path)


def rmtree(path: Any) -> None:
    """Removes a file, or a directory and all in it. Links are removed, and not followed."""
    with translated(path):
        if url := url_of(path):
            return remote.rmtree(url)
        target = local(path)
        return (shutil.rmtree if os.path.isdir(target) and not os.path.islink(target) else os.remove)(target)


def replace(source: Any, target: Any) -> None:
    """Renames at one stroke, over any file that has the name. In a bucket it copies, and then removes."""
    if not (url_of(source) or url_of(target)):
        with translated(source):
            os.replace(local(source), local(target))
    elif not is_same(source, target):
        _copy_tree(paths.as_text(source), paths.as_text(target))
        rmtree(source)


def _copy_tree(source: str, target: str) -> None:
    if not isdir(source):
        return copy(source, target)
    if target.startswith(paths.join(source, "")) or (isdir(target) and listdir(target)):
        raise _errors.FailedPreconditionError(None, None, f"{target} is not empty, or lies in {source}.")
    makedirs(target)
    for name in listdir(source):
        _copy_tree(paths.join(source, name), paths.join(target, name))
    return None


def copy(source: Any, target: Any) -> None:
    """A new file gets the permissions of `source`, less the umask."""
    if is_same(source, target):
        return
    with translated(source):
        if (url := url_of(source)) and (other := url_of(target)) and remote.copy(url, other):
            return
    with translated(target), open_file(source) as old:
        if url or url_of(target):
            return _write_all(old, target)
        mode = modes.S_IMODE(os.fstat(old.fileno()).st_mode) & 0o777
        with open(local(target), "wb", opener=lambda name, flags: os.open(name, flags, mode)) as new:
            shutil.copyfileobj(old, new, 1 << 20)


def _write_all(file: BinaryIO, path: Any) -> None:
    with staged(paths.as_text(path), iter(lambda: file.read(1 << 20), b"")) as temporary:
        replace(temporary, path)


def duplicate(source: str, target: str) -> None:
    """Gives a file's content a second name: a hard link, or on a disk that has none, a copy."""
    if url_of(source):
        return copy(source, target)
    try:
        os.link(local(source), local(target))
    except (OSError, AttributeError, NotImplementedError):
        with open_file(source) as file:
            _write_all(file, target)
