"""Numbers to strings and back, by C's rules."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.strings.common import (
    bad_value,
    computed,
    elementwise_op,
    items,
    shaped,
    strings,
)

_PARSED = ("float32", "float64", "int32", "int64", "uint32", "uint64")
_HEXADECIMAL = re.compile(rb"\s*[+-]?0[xX]")
_NAN_WITH_PAYLOAD = re.compile(rb"\s*[+-]?nan\(\w*\)\s*", re.IGNORECASE)


def _float(item: bytes) -> float:
    try:
        return float(item)
    except ValueError:
        if _HEXADECIMAL.match(item):
            return float.fromhex(item.decode())
        if _NAN_WITH_PAYLOAD.fullmatch(item):
            return math.nan
        raise


def parse_numbers(texts: Sequence[bytes], dtype: DType, context: str) -> np.ndarray:
    """A vector of the numbers in `texts`, which may have white space around them."""
    joined = b"".join(texts)
    if b"_" not in joined and not (dtype.is_unsigned and b"-" in joined):
        # Python's own parser takes all the usual spellings. Any other, or a fault, is looked at below.
        with contextlib.suppress(ValueError, OverflowError), np.errstate(over="ignore"):
            return np.array([*map(float if dtype.is_floating else int, texts)], dtype._numpy)
    parse: Any = _float if dtype.is_floating else int
    low, high = (0, 0) if dtype.is_floating else (dtype.min, dtype.max)
    found = []
    for item in texts:
        try:
            number = parse(item)
            valid = b"_" not in item and (dtype.is_floating or low <= number <= high)
        except (ValueError, OverflowError):
            valid = False
        if not valid or (dtype.is_unsigned and b"-" in item):
            raise bad_value(f"{context}: {item[:80]!r} is not a valid {dtype.name}.")
        found.append(number)
    with np.errstate(over="ignore"):
        return np.array(found, dtype._numpy)


@elementwise_op("StringToNumber")
def to_number(input: TensorLike, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """The number that each string spells."""
    x, dtype = strings("to_number", input), dtypes.as_dtype(out_type)
    if dtype.name not in _PARSED:
        raise invalid_dtype(f"to_number cannot give {dtype.name}. Ask for one of {', '.join(_PARSED)}.")

    def numbers(array: np.ndarray) -> np.ndarray:
        return parse_numbers(items(array), dtype, "to_number").reshape(array.shape)

    return computed("to_number", numbers, x, shape=x.shape, dtype=dtype)


def _speller(dtype: DType, flag: str, width: str, ending: str) -> Callable[[Any], bytes]:
    if dtype.is_bool:
        return lambda value: b"true" if value else b"false"
    if not dtype._differentiable:
        return f"%{flag}{width}{'d' if dtype.is_integer else 's'}".encode().__mod__
    form, unpadded = (f"%{each}{width}{ending}".encode() for each in (flag, flag.strip("0")))

    def real(value: float) -> bytes:
        return (form if math.isfinite(value) else unpadded) % value

    return (lambda value: b"(%s,%s)" % (real(value.real), real(value.imag))) if dtype.is_complex else real


@elementwise_op("AsString")
def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Each element as C's `printf` writes it, by `%f`, or `%e` if `scientific` and `%g` if `shortest`."""
    x = convert_to_tensor(input)
    if not x.dtype._differentiable and (precision >= 0 or scientific or shortest):
        raise invalid_argument(f"as_string: precision, scientific and shortest are not for {x.dtype.name}.")
    if scientific and shortest:
        raise invalid_argument("as_string takes scientific or shortest, not both.")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise invalid_argument(f"as_string: fill must be a space or one of + - 0 #, not {fill!r}.")
    ending = f".{precision}" * (precision >= 0) + ("e" if scientific else "g" if shortest else "f")
    spell = _speller(x.dtype, fill, str(width) * (width > 0), ending)
    return computed("as_string", lambda a: shaped([*map(spell, items(a))], a.shape), x, shape=x.shape)
