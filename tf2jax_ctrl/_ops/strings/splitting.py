"""Ops that make a list of each string, which adds a ragged axis, and the n-grams of such lists."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.strings.common import as_bytes, computed, items, one_string, shaped, strings

Rows = list[Sequence[Any]]


def known_rank(op: str, x: Any) -> int:
    if x.shape.rank is None:
        raise ValueError(f"{op} must know the rank of its input. Use tf.ensure_shape first.")
    return x.shape.rank


def _flattened(rows: Rows, dtype: DType) -> np.ndarray:
    found = [*itertools.chain.from_iterable(rows)]
    return shaped(found, (len(found),), dtype)


def _splits(rows: Rows) -> np.ndarray:
    return np.cumsum([0, *map(len, rows)])


def rows_of(values: list[Any], splits: np.ndarray) -> Rows:
    return [values[start:stop] for start, stop in itertools.pairwise(items(splits))]


def rows_on_host(
    op: str, fn: Callable[..., Sequence[Rows]], x: Tensor, kinds: Sequence[DType], *options: Tensor
) -> list[Tensor]:
    """`fn` takes a list of strings, and gives for each of `kinds` a row for each string.

    The results are the row splits, and the values of each kind.
    """

    def run(array: np.ndarray, *given: np.ndarray) -> list[np.ndarray]:
        results = fn(items(array), *(option.item() for option in given))
        return [_splits(results[0]), *map(_flattened, results, kinds)]

    count = x.shape.num_elements()
    specs = [TensorSpec([count if count is None else count + 1], dtypes.int64)]
    return on_host(op, run, [x, *options], specs + [TensorSpec([None], dtype) for dtype in kinds])


def listed(op: Callable[..., list[Tensor]], x: Any, *options: Any) -> list[Any]:
    """The rows that `op` makes of each string, by `rows_on_host`.

    The results are ragged, but vectors if `x` is a scalar. One of unknown rank must be a vector.
    """
    x = x if isinstance(x, RaggedTensor) else convert_to_tensor(x, dtypes.string)
    if x.shape.rank is None:
        x = ensure_shape(x, [None])
    if isinstance(x, Tensor) and x.ndim > 1:
        x = RaggedTensor.from_tensor(x, ragged_rank=x.ndim - 1)
    if isinstance(x, RaggedTensor):
        return [x.with_values(part) for part in listed(op, x.values, *options)]
    splits, *parts = op(x, *options)
    return (
        [RaggedTensor.from_row_splits(part, splits, validate=False) for part in parts]
        if x.shape.rank
        else parts
    )


def _words(item: bytes, sep: bytes, most: int) -> list[bytes]:
    if not most:
        return [item]
    words = item.split(sep or None, most)
    # TensorFlow, unlike Python, keeps the rest after the last split even if it is empty.
    return [*words, b""] if not sep and len(words) == most else words


@operation("strings.split", shape=FROM_PARTS, tf="StringSplitV2")
def _split(x: Tensor, sep: Tensor, maxsplit: int) -> list[Tensor]:
    def rows(texts: list[bytes], sep: bytes) -> list[Rows]:
        return [[_words(item, sep, maxsplit) for item in texts]]

    return rows_on_host("split", rows, x, [dtypes.string], sep)


def split(input: TensorLike, sep: TensorLike = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Splits at each `sep`, or without one at runs of white space, at most `maxsplit` times."""
    return listed(_split, input, one_string("split", "sep", "" if sep is None else sep), maxsplit)[0]


def _bytes(texts: list[bytes]) -> list[Rows]:
    return [[[item[i : i + 1] for i in range(len(item))] for item in texts]]


@operation("strings.bytes_split", shape=FROM_PARTS)
def _bytes_split(x: Tensor) -> list[Tensor]:
    return rows_on_host("bytes_split", _bytes, x, [dtypes.string])


def bytes_split(input: TensorLike, name: str | None = None) -> Any:
    """Each byte as a string."""
    return listed(_bytes_split, input)[0]


def _grams(
    widths: Sequence[int], glue: bytes, ends: Sequence[bytes], most: int | None, keep_short: bool
) -> Callable[[Sequence[bytes]], list[bytes]]:
    def padded(row: Sequence[bytes], count: int) -> list[bytes]:
        return [ends[0]] * count + [*row] + [ends[1]] * count if ends else [*row]

    def grams(row: Sequence[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width in widths:
            words = padded(row, min(width - 1, most or width))
            if width <= len(words):
                found += map(glue.join, zip(*[words[i : len(words) - width + 1 + i] for i in range(width)]))
        return found or ([glue.join(padded(row, most or 0))] if keep_short and row else [])

    return grams


@operation("strings.ragged_ngrams", shape=FROM_PARTS, tf="StringNGrams")
def _ragged_ngrams(values: Tensor, splits: Tensor, *options: Any) -> list[Tensor]:
    def run(values: np.ndarray, splits: np.ndarray) -> list[np.ndarray]:
        rows: Rows = [*map(_grams(*options), rows_of(items(values), splits))]
        return [_flattened(rows, dtypes.string), _splits(rows)]

    specs = [TensorSpec([None], dtypes.string), TensorSpec(splits.shape, splits.dtype)]
    return on_host("ngrams", run, [values, splits], specs)


@operation("strings.ngrams", shape=FROM_PARTS)
def _dense_ngrams(data: Tensor, *options: Any) -> Tensor:
    grams = _grams(*options)

    def count(length: int | None) -> Any:
        return None if length is None else len(grams([b""] * length))

    def run(array: np.ndarray) -> np.ndarray:
        rows: Rows = [grams(array[index].tolist()) for index in np.ndindex(array.shape[:-1])]
        return _flattened(rows, dtypes.string).reshape(*array.shape[:-1], count(array.shape[-1]))

    if not known_rank("ngrams", data):
        raise ValueError("ngrams needs a sequence of strings, not a scalar. Split it first.")
    return computed("ngrams", run, data, shape=[*data.shape[:-1], count(data.shape[-1])])


def _along_last_axis(data: Any, *options: Any) -> Any:
    """`options` are those of `_grams`."""
    if not isinstance(data, RaggedTensor):
        return _dense_ngrams(strings("ngrams", data), *options)
    if known_rank("ngrams", data) > 2:
        return data.with_values(_along_last_axis(data.values, *options))
    values, splits = _ragged_ngrams(strings("ngrams", data.values), data.row_splits, *options)
    return RaggedTensor.from_row_splits(values, splits, validate=False)


def ngrams(
    data: TensorLike,
    ngram_width: int | Sequence[int],
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Joins each run of `ngram_width` strings along the last axis, for each of one or more widths.

    `pad_values`, one or a pair, stand beyond the ends: `padding_width` of them, or as many as fit.
    """
    widths = [operator.index(width) for width in np.ravel(ngram_width)]
    if min(widths, default=1) < 1 or (
        padding_width is not None and (padding_width < 1 or pad_values is None)
    ):
        raise ValueError("ngrams: widths must be positive, and padding_width needs pad_values.")
    pair = pad_values if isinstance(pad_values, list | tuple) else [pad_values] * 2
    ends = [] if pad_values is None else [as_bytes("ngrams", "pad_values", end) for end in pair]
    if len(ends) not in (0, 2):
        raise invalid_argument(f"ngrams: pad_values must be a string or a pair of them, not {pad_values!r}.")
    glue = as_bytes("ngrams", "separator", separator)
    return _along_last_axis(data, widths, glue, ends, padding_width, preserve_short_sequences)
