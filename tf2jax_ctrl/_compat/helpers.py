"""`tf.compat`: helpers for text, and for code that runs on TensorFlow 1 and 2."""

import contextlib
import numbers
import os
from typing import Any

import numpy as np

from tf2jax_ctrl._core.shapes import UNKNOWN, Dimension, TensorShape

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, bytes | bytearray):
        return bytes(bytes_or_text)
    return as_text(bytes_or_text).encode(encoding)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if not isinstance(bytes_or_text, bytes | str):
        raise TypeError(f"Expected bytes or str, not {bytes_or_text!r}.")
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


as_str = as_text


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path


def forward_compatible(year: int, month: int, day: int) -> bool:
    """True: no older program ever has to read what this one makes."""
    return True


def forward_compatibility_horizon(year: int, month: int, day: int) -> contextlib.AbstractContextManager[None]:
    """A block with no effect, since every date is compatible."""
    return contextlib.nullcontext()


def dimension_value(dimension: Any) -> Any:
    """The size in a Dimension. An integer or None is its own size."""
    return dimension.value if isinstance(dimension, Dimension) or dimension is UNKNOWN else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return Dimension(shape[index])
