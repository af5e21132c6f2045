"""The ops that read and write whole files."""

import os

import numpy as np

from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io import filesystem, gfile, paths
from tf2jax_ctrl._ops.strings.common import computed, items, one_string, strings


def _read(filename: np.ndarray) -> bytes:
    return filesystem.read_whole(filename.item())


@operation("io.read_file", shape=FROM_PARTS, tf="ReadFile")
def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's bytes, as one string."""
    return computed(
        "read_file", _read, one_string("read_file", "filename", filename), shape=[], stateful=True
    )


def _write(filename: np.ndarray, contents: np.ndarray) -> list[np.ndarray]:
    path = paths.as_text(filename.item())
    filesystem.makedirs(paths.split(path)[0])
    with gfile.GFile(path, "wb") as file:
        file.write(contents.item())
    return []


def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> None:
    """Writes one string to a file, and makes its directory if need be."""
    inputs = [one_string("write_file", "filename", filename), one_string("write_file", "contents", contents)]
    on_host("write_file", _write, inputs, [], stateful=True)


def _matching(patterns: np.ndarray) -> list[bytes]:
    return sorted(map(os.fsencode, gfile.glob(items(patterns))))


def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """The paths that match a pattern, or any of a vector of them, sorted."""
    return computed(
        "matching_files", _matching, strings("matching_files", pattern), shape=[None], stateful=True
    )
