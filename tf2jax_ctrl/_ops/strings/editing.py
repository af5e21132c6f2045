"""The case, length and parts of each string."""

import re
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_alike
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.tensors import broadcast_shapes
from tf2jax_ctrl._ops.strings.common import (
    bad_value,
    computed,
    each,
    elementwise_op,
    items,
    shaped,
    strings,
)

_TRAILING = bytes(range(0x80, 0xC0))  # in UTF-8, the bytes of a character after its first
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def _recased(op: str, input: TensorLike, encoding: str) -> Tensor:
    if encoding not in ("", "utf-8"):
        raise invalid_argument(f'{op}: encoding must be "", for ASCII, or "utf-8", not {encoding!r}.')
    if encoding:
        return each(op, lambda item: getattr(item.decode(errors="replace"), op)().encode(), input)
    return each(op, getattr(bytes, op), input)


@elementwise_op("StringLower")
def lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    """In lower case: only the ASCII letters, unless `encoding` is "utf-8"."""
    return _recased("lower", input, encoding)


@elementwise_op("StringUpper")
def upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    """In upper case, likewise."""
    return _recased("upper", input, encoding)


@elementwise_op("StringStrip")
def strip(input: TensorLike, name: str | None = None) -> Tensor:
    """Without the ASCII white space at either end."""
    return each("strip", bytes.strip, input)


def _counts_characters(op: str, unit: str) -> bool:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise invalid_argument(f'{op}: unit must be "BYTE" or "UTF8_CHAR", not {unit!r}.')
    return unit == "UTF8_CHAR"


@elementwise_op("StringLength")
def length(input: TensorLike, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The number of bytes in each string, or with `unit="UTF8_CHAR"` of characters."""
    if _counts_characters("length", unit):
        return each("length", lambda item: len(item.translate(None, _TRAILING)), input, dtypes.int32)
    return each("length", len, input, dtypes.int32)


def _part(item: bytes, start: int, count: int, characters: bool) -> bytes:
    units: Any = _CHARACTER.findall(item) if characters else item
    if abs(start) > len(units):
        raise bad_value(f"substr: pos {start} is out of range for a string of length {len(units)}.")
    start += len(units) * (start < 0)
    if characters:
        return b"".join(units[start : start + max(count, 0)])
    return item[start:] if count < 0 else item[start : start + count]


def _broadcast(*shapes: Any) -> TensorShape:
    try:
        return broadcast_shapes("substr", *map(TensorShape, shapes))
    except ValueError as error:
        raise invalid_argument(str(error)) from None


@elementwise_op("Substr")
def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, unit: str = "BYTE", name: str | None = None
) -> Tensor:
    """Up to `len` units from `pos` on, which counts from the end if it is negative. All three broadcast."""
    x, (starts, counts) = strings("substr", input), convert_alike("substr", pos, len)
    characters = _counts_characters("substr", unit)
    if starts.dtype not in (dtypes.int32, dtypes.int64):
        raise invalid_dtype(f"substr: pos and len must be int32 or int64, not {starts.dtype.name}.")
    if not starts.shape.is_compatible_with(counts.shape):
        raise invalid_argument(f"substr: pos {starts.shape} and len {counts.shape} must have one shape.")

    def parts(*arrays: np.ndarray) -> np.ndarray:
        shape = tuple(_broadcast(*(array.shape for array in arrays)))
        columns = (items(np.broadcast_to(array, shape)) for array in arrays)
        return shaped([_part(item, at, count, characters) for item, at, count in zip(*columns)], shape)

    return computed("substr", parts, x, starts, counts, shape=_broadcast(x.shape, starts.shape))
