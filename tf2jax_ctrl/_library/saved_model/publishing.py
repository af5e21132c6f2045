"""Puts a written model into its folder, so that the folder never holds part of one model and part of another.

The model is written beside its place, and then the two folders are exchanged. Whatever else the old folder
held is carried over.
"""

import contextlib
import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._library.io import filesystem, paths

_OWN = frozenset(
    ["saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb", "debug", "variables"]
)
_AT_CWD, _EXCHANGE = -100, 2  # of Linux's renameat2; macOS has the same flag


def _exchanged(one: str, other: str) -> bool:
    """Swaps two folders at one stroke, where the system can."""
    libc: Any = ctypes.CDLL(None) if os.name == "posix" else None
    names = os.fsencode(one), os.fsencode(other)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_CWD, names[0], _AT_CWD, names[1], _EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(*names, _EXCHANGE)


def _link_or_copy(source: str, target: str) -> None:
    if not os.path.lexists(target):
        filesystem.duplicate(source, target)


def _carry_over(old: str, new: str) -> None:
    def own(directory: str, names: list[str]) -> list[str]:
        if directory == os.path.join(old, "variables"):
            return [name for name in names if name.startswith(("variables.index", "variables.data-"))]
        return [name for name in names if name in _OWN - {"variables", "debug"}] if directory == old else []

    shutil.copytree(old, new, symlinks=True, ignore=own, copy_function=_link_or_copy, dirs_exist_ok=True)


def _move_files(new: str, target: str) -> None:
    """For a folder that cannot be exchanged. All is on the disk already, and the graph goes in last."""
    files = [
        os.path.join(directory, name) for directory, _, names in os.walk(new, topdown=False) for name in names
    ]
    for name in _OWN - {
        "variables",
        "debug",
    }:  # with no graph, a half-replaced model is refused and not misread
        filesystem.discard(os.path.join(target, name))
    for path in files:
        os.makedirs(os.path.dirname(place := os.path.join(target, os.path.relpath(path, new))), exist_ok=True)
        os.replace(path, place)


def _is_in_use(folder: str) -> bool:
    try:
        return os.path.join(os.getcwd(), "").startswith(os.path.join(folder, ""))
    except FileNotFoundError:  # the working directory has been deleted
        return False


@contextlib.contextmanager
def publishing(folder: str) -> Iterator[str]:
    """Gives an empty folder to write in. If the block ends well, that becomes the model in `folder`."""
    target = os.path.realpath(paths.local(folder))
    parent, tail = os.path.dirname(target), f"{filesystem.UNFINISHED}{secrets.token_hex(4)}"
    with paths.translated(folder):
        os.makedirs(parent, exist_ok=True)
        if os.path.exists(target) and not os.path.isdir(target):
            raise NotADirectoryError(20, "Not a directory", target)
        # A mount point, or the folder that the program is in, must stay the folder that it is.
        stays = os.path.isdir(target) and (
            os.path.ismount(target) or _is_in_use(target) or not os.access(parent, os.W_OK)
        )
        os.mkdir(
            new := os.path.join(target, tail)
            if stays
            else os.path.join(parent, f".{os.path.basename(target)}{tail}")
        )
        try:
            yield new
            if stays:
                _move_files(new, target)
            elif not os.path.exists(target):
                os.rename(new, target)
            else:
                _carry_over(target, new)
                if not _exchanged(new, target):
                    _replace_in_two_steps(new, target)
        finally:
            shutil.rmtree(new, ignore_errors=True)


def _replace_in_two_steps(new: str, target: str) -> None:
    """Between the steps the old model is whole, under a name that ends in `.previous`."""
    os.rename(target, previous := f"{new}.previous")
    try:
        os.rename(new, target)
    except BaseException:
        os.rename(previous, target)
        raise
    shutil.rmtree(previous, ignore_errors=True)
