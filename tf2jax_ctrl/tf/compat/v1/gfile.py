"""`tf.compat.v1.gfile`."""

from tf2jax_ctrl._compat.v1.text import (
    Copy,
    DeleteRecursively,
    Exists,
    Glob,
    IsDirectory,
    ListDirectory,
    MakeDirs,
    MkDir,
    Remove,
    Rename,
    Stat,
    Walk,
)
from tf2jax_ctrl._library.io.gfile import GFile
from tf2jax_ctrl._library.io.gfile import GFile as FastGFile
from tf2jax_ctrl._library.io.gfile import GFile as Open

__all__ = [
    "Copy",
    "DeleteRecursively",
    "Exists",
    "FastGFile",
    "GFile",
    "Glob",
    "IsDirectory",
    "ListDirectory",
    "MakeDirs",
    "MkDir",
    "Open",
    "Remove",
    "Rename",
    "Stat",
    "Walk",
]
