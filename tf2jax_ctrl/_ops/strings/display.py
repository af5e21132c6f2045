"""An array as the text that `tf.print` and `tf.strings.format` show."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core.text import quoted


def _number(x: Any) -> str:
    """As TensorFlow writes it: few digits if they give the same float back, and else all."""
    if isinstance(x, bytes):
        return quoted(x)
    if x.dtype.kind in "biu":
        return str(int(x))
    if x.dtype.kind == "c":
        return f"({_number(x.real)},{_number(x.imag)})"
    kind, few, many = (np.float64, 15, 17) if x.dtype.itemsize == 8 else (np.float32, 6, 9)
    short = f"{float(x):.{few}g}"
    with np.errstate(over="ignore"):
        return short if kind(short) == kind(x) else f"{float(x):.{many}g}"


def summarized(x: np.ndarray, edge: int) -> str:
    """The first and last `edge` entries of each dimension, or all if it is negative."""
    if not x.ndim:
        return _number(x[()])
    return _rows(x, edge, 1) if x.size else "[]"


def _rows(x: np.ndarray, edge: int, depth: int) -> str:
    def each(part: np.ndarray) -> list[str]:
        return [_number(row) if x.ndim == 1 else _rows(row, edge, depth + 1) for row in part]

    items = [*each(x[:edge]), "...", *each(x[len(x) - edge :])] if 0 <= 2 * edge < len(x) else each(x)
    return "[" + (" " if x.ndim == 1 else "\n" * (x.ndim - 1) + " " * depth).join(items) + "]"
