"""The arrays behind string tensors: NumPy object arrays of `bytes`, on both backends.

NumPy's own string dtypes will not do, since they drop trailing NULs.
"""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

_ESCAPES = {n: f"\\{n:03o}" for n in (*range(32), 127)}
_ESCAPES |= {ord(raw): f"\\{name}" for raw, name in zip("\n\r\t\"'\\", "nrt\"'\\")}


def _encoded(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    if isinstance(item, np.ndarray) and not item.ndim:
        return _encoded(item.item())
    if isinstance(item, Sequence | np.ndarray):
        raise ValueError("Can't convert a non-rectangular sequence to a tensor. Use tf.ragged.constant.")
    raise ValueError(f"Can't convert mixed types to a tensor: {reprlib.repr(item)} is among strings.")


def from_items(items: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
    """An object array of this shape, from its elements in row-major order."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def array(value: Any) -> np.ndarray:
    """A new array of a string, a nest of lists of them, or an array of them. `str` becomes UTF-8."""
    found = np.array(value, object)
    items = found.ravel().tolist()
    return found if set(map(type, items)) <= {bytes} else from_items([*map(_encoded, items)], found.shape)


def settled(result: Any, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """A result of a kernel that was given strings. NumPy unwraps scalars, and its object zeros are 0."""
    if isinstance(result, bytes):
        return np.array(result, object)
    result = np.asarray(result)
    if not result.dtype.hasobject or any(np.may_share_memory(result, x) for x in inputs):
        return result
    return np.where(result.astype(bool), result, np.array(b"", object))


def quoted(item: bytes) -> str:
    """In quotes and with C's escapes, as TensorFlow prints an element."""
    return f'"{item.decode(errors="replace").translate(_ESCAPES)}"'
