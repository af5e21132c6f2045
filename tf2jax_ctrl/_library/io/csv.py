"""CSV as TensorFlow reads it: the one scanner, and `decode_csv`."""

import operator
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import invalid_argument, invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.strings.common import (
    as_bytes,
    bad_value,
    items,
    strings,
)
from tf2jax_ctrl._ops.strings.numbers import parse_numbers

_LINE = re.compile(rb"[^\r\n]*")
_CSV_DTYPES = ("float32", "float64", "int32", "int64", "string")


class Scanner:
    """Splits bytes into fields. Outside quotes, a field ends at the delimiter, a CR or an LF."""

    def __init__(self, delimiter: bytes, quotes: bool) -> None:
        self.delimiter, self._quotes = delimiter, quotes
        ends = re.escape(delimiter) + b"\r\n"
        self._plain = re.compile(b"[^%b]*" % ends)
        self._quoted = re.compile(b'"((?:[^"]++|""|"(?=[^%b]))*+)("?)' % ends)

    def field(self, data: bytes, at: int) -> tuple[bytes, int, str | None]:
        """The field that begins at `at`, where it ends, and what is wrong with its quotes."""
        if self._quotes and (match := self._quoted.match(data, at)):
            fault = None if match[2] else "a quote is never closed"
            if match[2] and b'"' in match[1].replace(b'""', b""):
                fault = "a quote inside a quoted field must be doubled"
            return match[1].replace(b'""', b'"'), match.end(), fault
        match = self._plain.match(data, at)
        assert match
        is_stray = self._quotes and b'"' in match[0]
        return match[0], match.end(), "a field with a quote in it must begin with one" if is_stray else None

    def row(self, data: bytes, at: int) -> tuple[list[bytes], int, str | None]:
        """The same for the fields up to the end of a line. The row ends after its LF, CRLF or CR."""
        line, fault = _LINE.match(data, at), None
        assert line
        if self._quotes and b'"' in line[0]:
            fields: list[bytes] = []
            while not fields or data.startswith(self.delimiter, at):
                field, at, own_fault = self.field(data, at + bool(fields))
                fields.append(field)
                fault = own_fault or fault
        else:
            fields, at = line[0].split(self.delimiter), line.end()
        return fields, min(at + 1 + data.startswith(b"\r\n", at), len(data)), fault


def _fields(record: bytes, scanner: Scanner) -> Iterator[bytes]:
    """The fields of one record. Line breaks before a field are skipped, and in one they must be quoted."""
    at = 0
    while at < len(record):
        if record[at] in b"\r\n":
            at += 1
            continue
        field, end, fault = scanner.field(record, at)
        if fault or record[end : end + 1] not in (b"", scanner.delimiter):
            fault = fault or "a line break must be inside quotes"
            raise bad_value(f"decode_csv: {fault}, in {record[:200]!r}.")
        yield field
        at = end + 1
    if record.endswith(scanner.delimiter):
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
    scanner = Scanner(delimiter, use_quote_delim)

    def chosen(number: int, record: bytes) -> list[bytes]:
        found = _fields(record, scanner)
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
