"""Strings that hold something else: raw numbers, base64, compressed data and lines of CSV."""

import base64
import io
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io import compression
from tf2jax_ctrl._ops.array.allocation import require_room
from tf2jax_ctrl._ops.strings.common import (
    as_bytes,
    bad_value,
    computed,
    each,
    items,
    on_each_element,
    strings,
)
from tf2jax_ctrl._ops.strings.numbers import parse_numbers

_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")
_QUOTED = re.compile(rb'"((?:[^"]|"")*+)"')
_CSV_DTYPES = ("float32", "float64", "int32", "int64", "string")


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
            require_room("decode_raw", (*array.shape, length), dtypes.uint8)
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

    return each("decode_compressed", inflated, bytes)


def _fields(record: bytes, delimiter: bytes, quotes: bool) -> Iterator[bytes]:
    """The fields of one record. Line breaks before a field are skipped, and in one they must be quoted."""
    at, open_ended = 0, bool(record) and record.endswith(delimiter)
    while at < len(record):
        if record[at] in b"\r\n":
            at += 1
            continue
        if quotes and record[at] == ord('"'):
            match = _QUOTED.match(record, at)
            if not match or record[match.end() : match.end() + 1] not in (b"", delimiter):
                raise bad_value(f"decode_csv: a quote is not closed, or not doubled, in {record[:200]!r}.")
            field, end = match[1].replace(b'""', b'"'), match.end()
        else:
            end = record.find(delimiter, at)
            field = record[at : (end := len(record) if end < 0 else end)]
            if b"\r" in field or b"\n" in field or (quotes and b'"' in field):
                raise bad_value(f"decode_csv: the field {field[:200]!r} needs quotes around it.")
        yield field
        at = end + 1
    if open_ended:
        yield b""


def csv_column(fields: Sequence[bytes], default: np.ndarray, na_value: bytes, context: str) -> np.ndarray:
    """A vector in the dtype of `default`, whose one element, if it has one, stands for missing fields."""
    dtype = dtypes.as_dtype(default.dtype)
    if default.size > 1 or default.ndim > 1:
        raise invalid_argument(
            f"{context} can have one default or none, not an array of shape {default.shape}."
        )
    present = np.array([field not in (b"", na_value) for field in fields], bool)
    column = np.empty(len(fields), default.dtype)
    if not present.all():
        if not default.size:
            raise bad_value(f"{context} is required, but is missing in record {np.argmin(present)}.")
        column[~present] = default.ravel()
    given = [field for field, there in zip(fields, present) if there]
    column[present] = text.array(given) if dtype is dtypes.string else parse_numbers(given, dtype, context)
    return column


def _checked_columns(select_cols: Sequence[int] | None, defaults: Sequence[Tensor]) -> list[int]:
    if not defaults or any(default.dtype.name not in _CSV_DTYPES for default in defaults):
        raise invalid_dtype(f"decode_csv: each column needs a default of one of {', '.join(_CSV_DTYPES)}.")
    if any((default.shape.num_elements() or 0) > 1 for default in defaults):
        raise invalid_argument("decode_csv: a column can have one default or none.")
    columns = [] if select_cols is None else [*map(operator.index, select_cols)]
    ordered = columns == sorted(set(columns)) and min(columns, default=0) >= 0
    if select_cols is not None and not (ordered and len(columns) == len(defaults)):
        raise ValueError(
            f"decode_csv: select_cols must rise from 0 or more, one for each default: {columns}."
        )
    return columns


def decode_csv(
    records: TensorLike,
    record_defaults: Sequence[TensorLike],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column, in the dtype of its default. An empty default makes the column required."""
    x, defaults = strings("decode_csv", records), [convert_to_tensor(value) for value in record_defaults]
    columns, delimiter = (
        _checked_columns(select_cols, defaults),
        as_bytes("decode_csv", "field_delim", field_delim),
    )
    missing = as_bytes("decode_csv", "na_value", na_value)
    if len(delimiter) != 1:
        raise invalid_argument(f"decode_csv: field_delim must be one byte, not {field_delim!r}.")

    def chosen(number: int, record: bytes) -> list[bytes]:
        found = _fields(record, delimiter, use_quote_delim)
        if columns:
            found = (field for i, field in zip(range(columns[-1] + 1), found) if i in columns)
        if len(row := list(found)) != len(defaults):
            raise bad_value(
                f"decode_csv: expect {len(defaults)} fields but have {len(row)} in record {number}."
            )
        return row

    def decode(array: np.ndarray, *defaults: np.ndarray) -> list[np.ndarray]:
        rows = [chosen(*numbered) for numbered in enumerate(items(array))]
        return [
            csv_column([row[i] for row in rows], default, missing, f"decode_csv: field {i}").reshape(
                array.shape
            )
            for i, default in enumerate(defaults)
        ]

    return on_host("decode_csv", decode, [x, *defaults], [TensorSpec(x.shape, d.dtype) for d in defaults])
