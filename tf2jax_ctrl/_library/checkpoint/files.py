"""Local files, with TensorFlow's errors, written so that a reader sees the old one or the new one."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from tf2jax_ctrl._base import _errors

UNFINISHED = ".unfinished-"
_ERRORS = {
    errno.ENOENT: _errors.NotFoundError,
    errno.EACCES: _errors.PermissionDeniedError,
    errno.EPERM: _errors.PermissionDeniedError,
    errno.EROFS: _errors.PermissionDeniedError,
    errno.ENOSPC: _errors.ResourceExhaustedError,
    errno.EDQUOT: _errors.ResourceExhaustedError,
    errno.EFBIG: _errors.ResourceExhaustedError,
    errno.EEXIST: _errors.FailedPreconditionError,
    errno.EISDIR: _errors.FailedPreconditionError,
    errno.ENOTDIR: _errors.FailedPreconditionError,
}


def local_path(path: Any) -> str:
    """A str, bytes, Path or string tensor, as a str."""
    text = os.fsdecode(path.numpy() if hasattr(path, "numpy") else path).removeprefix("file://")
    if "://" in text:
        raise _errors.UnimplementedError(None, None, f"{text} is not a local path. Copy or mount it first.")
    return text


@contextlib.contextmanager
def translated_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _ERRORS.get(error.errno or 0, _errors.UnknownError)(None, None, f"{action}: {error}") from error


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


@contextlib.contextmanager
def staged(path: str, chunks: Iterable[bytes]) -> Iterator[str]:
    """Writes a file beside `path`, through to the disk. Unless the block renames it, it is removed."""
    temporary = f"{path}{UNFINISHED}{secrets.token_hex(4)}"
    try:
        with open(temporary, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        remove(temporary)


def write_whole(path: str, content: bytes) -> None:
    with staged(path, [content]) as temporary:
        os.replace(temporary, path)
