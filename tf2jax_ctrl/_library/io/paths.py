"""Paths as TensorFlow takes them, and its classes for the system's errors."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _errors

_SCHEME = re.compile(r"([A-Za-z][\w.]*)://")
_CLASSES = {
    errno.ENOENT: _errors.NotFoundError,
    errno.EEXIST: _errors.AlreadyExistsError,
    errno.ENAMETOOLONG: _errors.InvalidArgumentError,
    errno.EINVAL: _errors.InvalidArgumentError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], _errors.PermissionDeniedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY], _errors.FailedPreconditionError),
    **dict.fromkeys([errno.ENOSPC, errno.EMFILE, errno.EFBIG], _errors.ResourceExhaustedError),
}


def local(path: Any) -> str:
    """A string, bytes or a path object as a path of this machine. Of URLs, only file:// is one."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"A path must be a string, bytes or a path object, not {path!r}.")
    text = os.fsdecode(path)
    if "\0" in text:
        raise _errors.InvalidArgumentError(None, None, f"The path {text!r} has a NUL in it.")
    if (scheme := _SCHEME.match(text)) and scheme[1] != "file":
        message = f"{text}: only local files are supported, not {scheme[0]}. Copy or mount it first."
        raise _errors.UnimplementedError(None, None, message)
    return text.removeprefix("file://")


@contextlib.contextmanager
def translated(path: str) -> Iterator[None]:
    """Raises the block's OSError as the class of `tf.errors` that stands for it."""
    try:
        yield
    except OSError as error:
        kind = _CLASSES.get(error.errno or 0, _errors.UnknownError)
        raise kind(None, None, f"{error.filename or path}; {error.strerror or error}") from error
