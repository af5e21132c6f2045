"""Datasets of the rows in CSV files."""

import collections
import csv
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import files
from tf2jax_ctrl._library.data.applying import Plain, mapped
from tf2jax_ctrl._library.data.base import AUTOTUNE, flag, invalid
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.pipeline import Pipeline
from tf2jax_ctrl._library.data.reading import FileStream
from tf2jax_ctrl._library.io import compression, gfile
from tf2jax_ctrl._library.io.csv import Scanner
from tf2jax_ctrl._ops.strings.numbers import parse_numbers

# From the narrowest to the widest, which is the order in which a column's type is tried.
_TYPES = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64, dtypes.string)
_CHUNK = 1 << 16


class _Rows(FileStream):
    """For each row, its number in the file, its fields, and what is wrong with its quotes."""

    saved = (*FileStream.saved, "number")

    def __init__(self, path: str, kind: str, scanner: Scanner, has_header: bool) -> None:
        super().__init__(path, kind)
        self._scanner, self._has_header, self.number = scanner, has_header, 0

    def opened(self, file: BinaryIO) -> None:
        self._data, self._at, self._is_all = b"", 0, False

    def read(self, file: BinaryIO) -> Element:
        while True:
            fields, end, fault = self._scanner.row(self._data, self._at)
            if end == len(self._data) and not self._is_all:  # the row may go on
                rest = self._data[self._at :]
                more = file.read1(_CHUNK) if len(rest) < _CHUNK else file.read(len(rest))  # type: ignore[attr-defined]
                self._data, self._at, self._is_all = rest + more, 0, not more
                continue
            if end == self._at:
                if self._has_header and not self.number:
                    raise invalid(f"{self.path} is empty, so it has no header.")
                raise StopIteration
            self.offset, self._at, self.number = self.offset + end - self._at, end, self.number + 1
            if self.number > 1 or not self._has_header or fault:
                return [self.number, fields, fault]


def _value(field: bytes, default: np.ndarray, dtype: dtypes.DType, missing: bytes, where: str) -> np.ndarray:
    if field in (b"", missing):
        if not default.size:
            raise invalid(f"{where} is required, but is missing. Give the column a default.")
        return default.reshape(())
    return np.array(field, object) if dtype is dtypes.string else parse_numbers([field], dtype, where)[0, ...]


def _chooser(select: list[int], exclude: list[int], count: int) -> Callable[[list[bytes]], list[bytes]]:
    """The function that picks a record's wanted fields."""
    if select and exclude:
        raise invalid("CsvDataset: pass select_cols or exclude_cols, not both.")
    if (listed := select or exclude) != sorted(set(listed)) or min(listed, default=0) < 0:
        raise invalid(f"CsvDataset: column indices must rise from 0 or more, unlike {listed}.")
    if select and len(select) != count:
        raise invalid(f"CsvDataset: select_cols has {len(select)} columns, but there are {count} defaults.")
    if select:
        return lambda fields: [fields[at] for at in select if at < len(fields)]
    return lambda fields: (
        [field for at, field in enumerate(fields) if at not in exclude] if exclude else fields
    )


def _default(value: Any) -> Tensor:
    is_dtype = isinstance(value, dtypes.DType | type)
    tensor = convert_to_tensor([], value) if is_dtype else convert_to_tensor(value)
    if tensor.dtype not in _TYPES:
        raise TypeError(f"A column of a CSV file is one of {_TYPES}, not {tensor.dtype!r}.")
    return tensor


class CsvDataset(DatasetV2):
    """A tuple of scalars for each row of CSV files. A default that is a dtype makes its column required.

    A faulty row, and an empty line where there are several columns, raise InvalidArgumentError.
    """

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        defaults = list(map(_default, record_defaults))
        layout = ElementLayout(tuple(TensorSpec([], default.dtype) for default in defaults))
        columns = [
            convert_to_tensor([] if x is None else x, dtypes.int64) for x in (select_cols, exclude_cols)
        ]
        texts = map(files.text_option, (compression_type, field_delim, na_value))
        options = *texts, flag(header), flag(use_quote_delim), *columns, *defaults
        self._become(files.reading("CsvDataset", layout, _reader, filenames, None, *options))


def _reader(*options: np.ndarray) -> Callable[[str], Pipeline]:
    kind, delimiter, missing = (option.item() for option in options[:3])
    (header, quotes, select, exclude), defaults = (option.tolist() for option in options[3:7]), options[7:]
    kind, choose = compression.checked(kind), _chooser(select, exclude, len(defaults))
    types = [dtypes.as_dtype(default.dtype) for default in defaults]
    if len(delimiter) != 1:
        raise invalid(f"CsvDataset: field_delim must be one byte, not {delimiter!r}.")
    if any(default.size > 1 or default.ndim > 1 for default in defaults):
        raise invalid("CsvDataset: each column can have one default, or none.")
    scanner = Scanner(delimiter, quotes)

    def read(path: str) -> Pipeline:
        def converted(row: Element) -> Element:
            number, fields, fault = row
            where = f"{path}, record {number}"
            if fault:
                raise invalid(f"{where}: {fault}.")
            if len(fields := choose(fields)) != len(defaults):
                raise invalid(f"{where}: expect {len(defaults)} fields but have {len(fields)}.")
            return [
                _value(*column, missing, f"{where}: field {at}")
                for at, column in enumerate(zip(fields, defaults, types))
            ]

        return mapped(Pipeline("rows of CSV", lambda: _Rows(path, kind, scanner, header)), Plain(converted))

    return read


def _fits(field: str, dtype: dtypes.DType) -> bool:
    try:
        with np.errstate(over="ignore"):
            return dtype is dtypes.string or bool(dtype.as_numpy_dtype(field) < np.inf)
    except (ValueError, OverflowError):
        return False


def _inferred_defaults(
    rows: Iterator[list[str]], width: int, chosen: Sequence[int], missing: str
) -> list[Any]:
    """Zeros of each column's narrowest type. A column with no value holds strings."""
    levels = dict.fromkeys(chosen, -1)
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise ValueError(
                f"make_csv_dataset: row {number} has {len(row)} fields, not {width}. Mend the file, or pass "
                "column_defaults and ignore_errors=True."
            )
        for at, level in levels.items():
            if row[at] not in ("", missing):
                levels[at] = next(n for n in range(max(level, 0), len(_TYPES)) if _fits(row[at], _TYPES[n]))
    types = [_TYPES[level] for level in levels.values()]
    return [convert_to_tensor("" if dtype is dtypes.string else 0, dtype) for dtype in types]


def _indices(wanted: Sequence[Any] | None, names: list[str]) -> list[int]:
    if len(set(names)) < len(names):
        raise ValueError(f"make_csv_dataset: two columns have the same name in {names}. Pass column_names.")
    places = {key: at for at, name in enumerate(names) for key in (name, at)}
    if unknown := [column for column in wanted or () if column not in places]:
        raise ValueError(f"make_csv_dataset: select_columns has {unknown}, but the columns are {names}.")
    chosen = sorted(places[column] for column in wanted or names)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"make_csv_dataset: select_columns has a column twice: {wanted}.")
    return chosen


def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> DatasetV2:
    """Batches of the rows of CSV files, as a dict of columns, paired with the label if there is one.

    Names come from the header, which is read in `encoding`, and types from the first rows, unless given.
    """
    paths = sorted(gfile.glob(file_pattern))
    if not paths:
        raise ValueError(f"make_csv_dataset: no file matches {file_pattern}.")
    quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE

    def rows(path: str, start: int, stop: int | None = None) -> Iterator[list[str]]:
        with io.TextIOWrapper(
            compression.open_for_reading(path, compression_type), encoding, newline=""
        ) as file:
            yield from itertools.islice(csv.reader(file, delimiter=field_delim, quoting=quoting), start, stop)

    if column_names is None:
        if not header:
            raise ValueError("make_csv_dataset: files without a header need column_names.")
        headers = {tuple(itertools.chain(*rows(path, 0, 1))): path for path in paths}
        if len(headers) > 1 or () in headers:
            raise ValueError(f"make_csv_dataset: the files need one and the same header, but have {headers}.")
        [column_names] = headers
    chosen = _indices(select_columns, list(column_names))
    names = [column_names[at] for at in chosen]
    if column_defaults is None:
        every_row = itertools.chain.from_iterable(rows(path, int(header)) for path in paths)
        sample = itertools.islice(every_row, num_rows_for_inference)
        column_defaults = _inferred_defaults(sample, len(column_names), chosen, na_value)
    if len(column_defaults) != len(names):
        raise ValueError(f"make_csv_dataset: {len(column_defaults)} defaults for the columns {names}.")
    if label_name is not None and label_name not in names:
        raise ValueError(f"make_csv_dataset: label_name {label_name!r} is not one of the columns {names}.")

    def of_file(path: Tensor) -> DatasetV2:
        dialect = header, field_delim, use_quote_delim, na_value, None if select_columns is None else chosen
        dataset = CsvDataset(path, column_defaults, compression_type, None, *dialect)
        return dataset.ignore_errors() if ignore_errors else dataset

    def named(*columns: Tensor) -> Any:
        features = collections.OrderedDict(zip(names, columns))
        return features if label_name is None else (features, features.pop(label_name))

    dataset = DatasetV2.from_tensor_slices(paths)
    dataset = dataset.shuffle(len(paths), shuffle_seed) if shuffle else dataset
    dataset = dataset.interleave(of_file, num_parallel_reads or 1)
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    dataset = dataset.repeat(num_epochs).batch(batch_size, num_epochs is None).map(named)
    return dataset.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
