"""Strings that hold something else: raw numbers, base64 and compressed data."""

import base64
import io
import re
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._library.io import compression
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._ops.strings.common import (
    bad_value,
    computed,
    each,
    items,
    on_each_element,
    strings,
)

_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")


@operation("io.decode_raw", shape=FROM_PARTS, tf="DecodeRaw")
def decode_raw(
    input_bytes: TensorLike,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """Each string's bytes as numbers, along a new last axis.

    The strings must have one length, unless `fixed_length` cuts them or pads them with zeros.
    """
    x, dtype = strings("decode_raw", input_bytes), dtypes.as_dtype(out_type)
    if not dtype.size:
        raise invalid_dtype(f"decode_raw cannot give {dtype.name}. Ask for numbers.")
    given = [] if fixed_length is None else [convert_to_tensor(fixed_length, dtypes.int32)]

    def decode(array: np.ndarray, *fixed: np.ndarray) -> np.ndarray:
        rows = items(array)
        length = int(fixed[0]) if fixed else len(rows[0]) if rows else 0
        if length < len(fixed) or length % dtype.size:
            raise bad_value(f"decode_raw: {length} bytes are no whole number of {dtype.name}s.")
        if fixed:
            check_allocation("decode_raw", (*array.shape, length), dtypes.uint8)
            rows = [row[:length].ljust(length, b"\0") for row in rows]
        if len(lengths := set(map(len, rows))) > 1:
            raise bad_value(
                f"decode_raw: the strings differ in length, {sorted(lengths)}. Pass fixed_length."
            )
        raw = np.frombuffer(b"".join(rows), f"u{dtype.real_dtype.size}")
        raw = raw if little_endian else raw.byteswap()
        return (raw != 0 if dtype.is_bool else raw.view(dtype._numpy)).reshape(
            *array.shape, length // dtype.size
        )

    known = static_value(given[0]) if given else None
    if known is not None and known % dtype.size:
        raise invalid_argument(f"decode_raw: fixed_length {known} is no whole number of {dtype.name}s.")
    width = None if known is None else max(int(known), 0) // dtype.size
    return computed("decode_raw", decode, x, *given, shape=x.shape.concatenate([width]), dtype=dtype)


@on_each_element
def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """In the web-safe base64, which has - and _."""
    return each(
        "encode_base64", lambda item: base64.urlsafe_b64encode(item).rstrip(b"" if pad else b"="), input
    )


def _from_base64(item: bytes) -> bytes:
    if not _BASE64.fullmatch(item):
        raise bad_value(
            f"decode_base64: {item[:80]!r} is not web-safe base64, which has - and _ for + and /."
        )
    return base64.urlsafe_b64decode(item + b"==")


@on_each_element
def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """From the web-safe base64, padded or not."""
    return each("decode_base64", _from_base64, input)


@on_each_element
def decode_compressed(bytes: TensorLike, compression_type: str = "", name: str | None = None) -> Tensor:
    """Each string, inflated from "ZLIB" or "GZIP"."""
    kind = compression.checked(compression_type)

    def inflated(item: Any) -> Any:
        file = compression.inflating(io.BytesIO(item), "decode_compressed: a string", kind)
        found = compression.read_up_to(file, compression.LARGEST)
        if file.read(1):
            raise bad_value(f"decode_compressed: a string inflates past the limit of {len(found)} bytes.")
        return found

    return each("decode_compressed", inflated if kind else lambda item: item, bytes)
