"""The keys and values that a static table starts with."""

import abc
import itertools
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._library.io.gfile import GFile
from tf2jax_ctrl._library.io.paths import as_text
from tf2jax_ctrl._ops.strings.common import bad_value
from tf2jax_ctrl._ops.strings.numbers import parse_numbers


def fixed(op: str, what: str, value: TensorLike, dtype: Any = None) -> Tensor:
    """A tensor that outlives the graph or trace in which a table may be made."""
    try:
        array = require_static(op, what, convert_to_tensor(value, dtype))
    except DynamicShapeError:
        raise TypeError(
            f"{op}: {what} depend on data. Use a tf.lookup.experimental.MutableHashTable."
        ) from None
    with outside_traces():
        return convert_to_tensor(array)


class TableInitializerBase(Trackable, abc.ABC):
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)

    @abc.abstractmethod
    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys and their values."""

    def initialize(self, table: Any) -> None:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"The table maps {table.key_dtype.name} to {table.value_dtype.name}, but its initializer "
                f"maps {self.key_dtype.name} to {self.value_dtype.name}."
            )
        table._fill(*self._entries())


class KeyValueTensorInitializer(TableInitializerBase):
    """A vector of keys and a vector of values."""

    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = fixed("KeyValueTensorInitializer", "the keys", keys, key_dtype)
        self._values = fixed("KeyValueTensorInitializer", "the values", values, value_dtype)
        super().__init__(self._keys.dtype, self._values.dtype)

    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self._keys), np.asarray(self._values)


class TextFileIndex:
    """What a key or a value can be besides a column of a line."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(TableInitializerBase):
    """An entry for each line of a file, or for the first `vocab_size`. Indices name columns."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if isinstance(filename, Tensor):
            filename = require_static("TextFileInitializer", "the filename", filename).item()
        if not filename:
            raise ValueError("TextFileInitializer needs a filename.")
        for what, index, dtype in (
            ("key", key_index, self.key_dtype),
            ("value", value_index, self.value_dtype),
        ):
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{what}_index must be a column or a TextFileIndex, not {index}.")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"A line number is int64, but {what}_dtype is {dtype.name}.")
            if index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
                raise ValueError(f"A whole line is a string or an integer, but {what}_dtype is {dtype.name}.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive or None, not {vocab_size}.")
        self._path, self._vocab_size, self._offset = as_text(filename), vocab_size, value_index_offset
        self._indices, self._delimiter = (key_index, value_index), delimiter.encode()

    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self._delimiter) != 1:
            raise bad_value(f"TextFileInitializer: delimiter must be one byte, not {self._delimiter!r}.")
        with GFile(self._path, "rb") as file:
            lines = [line.removesuffix(b"\n") for line in itertools.islice(file, self._vocab_size)]
        if b"" in lines:
            raise bad_value(f"{self._path}: line {lines.index(b'') + 1} is empty, and so is no entry.")
        if self._vocab_size not in (None, len(lines)):
            raise bad_value(f"{self._path} has {len(lines)} lines, but vocab_size is {self._vocab_size}.")
        key_index, value_index = self._indices
        return self._column(lines, key_index, self.key_dtype), self._column(
            lines, value_index, self.value_dtype
        )

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> np.ndarray:
        if index == TextFileIndex.LINE_NUMBER:
            return np.arange(len(lines), dtype=np.int64) + self._offset
        if index != TextFileIndex.WHOLE_LINE:
            rows = [line.split(self._delimiter) for line in lines]
            if short := [number for number, row in enumerate(rows, 1) if len(row) <= index]:
                raise bad_value(
                    f"{self._path}: line {short[0]} has no column {index}. Is the delimiter right?"
                )
            lines = [row[index] for row in rows]
        if dtype is dtypes.string:
            return text.array(lines)
        return parse_numbers(lines, dtype, self._path) + (self._offset if dtype is dtypes.int32 else 0)
