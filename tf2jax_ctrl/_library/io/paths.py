"""How paths are spelt, and TensorFlow's classes for the system's errors. `filesystem` acts on paths."""

import errno
import os
import posixpath
import re
from typing import Any

from tf2jax_ctrl._base import _errors

_SCHEME = re.compile(r"[A-Za-z][\w.]*://")
_CLASSES = {
    errno.ENOENT: _errors.NotFoundError,
    errno.EEXIST: _errors.AlreadyExistsError,
    **dict.fromkeys([errno.ENAMETOOLONG, errno.EINVAL], _errors.InvalidArgumentError),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], _errors.PermissionDeniedError),
    **dict.fromkeys(
        [errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.EBUSY], _errors.FailedPreconditionError
    ),
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EFBIG], _errors.ResourceExhaustedError),
}
# fsspec raises these with no number.
_NUMBERS = {FileNotFoundError: errno.ENOENT, FileExistsError: errno.EEXIST, PermissionError: errno.EACCES}


def as_text(path: Any) -> str:
    """A string, bytes, a path object or a string tensor as a string. A URL stays one."""
    given = path.numpy() if hasattr(path, "numpy") else path
    if not isinstance(given, str | bytes | os.PathLike):
        raise TypeError(f"A path must be a string, bytes or a path object, not {path!r}.")
    text = os.fsdecode(given)
    if "\0" in text:
        raise _errors.InvalidArgumentError(None, None, f"The path {text!r} has a NUL in it.")
    return text


def scheme_of(path: str) -> str:
    """The start of a URL, such as "file://", or else "". On Windows "C://" is a drive."""
    match = _SCHEME.match(path)
    return match[0] if match and not os.path.splitdrive(path)[0] else ""


def url_of(path: Any) -> str | None:
    """The path, if it is a URL of another file system than this machine's."""
    text = as_text(path)
    return text if scheme_of(text) not in ("", "file://") else None


def local(path: Any) -> str:
    """The path as this machine's system takes it. Of URLs, only file:// is local."""
    text = as_text(path)
    if not (scheme := scheme_of(text)):
        return text
    if scheme != "file://":
        message = f"{text}: this takes only local files, not {scheme}. Use a local path, and copy."
        raise _errors.UnimplementedError(None, None, message)
    text = text.removeprefix(scheme)
    return text[1:] if os.path.splitdrive(text[1:])[0].endswith(":") else text  # as in file:///C:/data


def join(path: Any, *paths: Any) -> str:
    """Joins with the system's separator, or in a URL with slashes."""
    parts = [*map(as_text, (path, *paths))]
    parts = parts[max([0, *(k for k, part in enumerate(parts) if scheme_of(part))]) :]  # a URL is absolute
    return (posixpath if scheme_of(parts[0]) else os.path).join(*parts)


def split(path: str) -> tuple[str, str]:
    """The directory, and the name in it."""
    if not (scheme := scheme_of(path)):
        return os.path.split(path)
    directory, name = posixpath.split(path.removeprefix(scheme))
    return scheme + directory, name


def relative(path: str, directory: str) -> str:
    """The way from `directory` to `path`, with slashes, which every system reads."""
    if url_of(path) or url_of(directory):  # a bucket has no way up
        return (
            path.removeprefix(join(directory, "")).lstrip("/") if scheme_of(path) else os.path.abspath(path)
        )
    try:
        way = os.path.relpath(local(path), local(directory) or os.curdir)
    except ValueError:  # they are on two drives
        way = os.path.abspath(local(path))
    return way.replace(os.sep, "/")


class translated:
    """Raises the block's OSError as the class of `tf.errors` that stands for it."""

    def __init__(self, path: Any) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            message = f"{error.filename or self._path}; {error.strerror or error}"
            number = error.errno or _NUMBERS.get(type(error), 0)
            raise _CLASSES.get(number, _errors.UnknownError)(None, None, message) from error
