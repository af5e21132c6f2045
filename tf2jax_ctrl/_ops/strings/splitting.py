"""Ops that make a list of each string, which adds a ragged axis, and the n-grams of such lists."""

import itertools
import math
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
from tf2jax_ctrl._ops.strings.common import as_bytes, computed, items, one_string, strings

Rows = list[Sequence[Any]]


def known_rank(op: str, x: Any) -> int:
    if x.shape.rank is None:
        raise ValueError(f"{op} must know the rank of its input. Use tf.ensure_shape first.")
    return x.shape.rank


def _flattened(rows: Rows, dtype: DType) -> np.ndarray:
    kind = object if dtype is dtypes.string else dtype._numpy
    return np.fromiter(itertools.chain.from_iterable(rows), kind, sum(map(len, rows)))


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
        if maxsplit < 0:
            return [[item.split(sep or None) for item in texts]]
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


def _runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row in turn, so many consecutive numbers from its start."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _padded_rows(words: np.ndarray, lengths: np.ndarray, ends: Sequence[bytes], count: int) -> np.ndarray:
    """The flat words, with `count` copies of each end around every row."""
    if not count:
        return words
    limits = np.cumsum(lengths)
    places = np.stack([limits - lengths, limits], 1).repeat(count, 1)
    return np.insert(words, places.ravel(), np.tile(np.array(ends, object).repeat(count), len(lengths)))


def _grams(
    words: np.ndarray,
    lengths: np.ndarray,
    widths: Sequence[int],
    glue: bytes,
    ends: Sequence[bytes],
    most: int | None,
    keep_short: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """From flat words and the lengths of their rows to the same for n-grams."""
    pads = [min(width - 1, most or width) if ends else 0 for width in widths]
    counts = [np.maximum(lengths + 2 * pad - width + 1, 0) for width, pad in zip(widths, pads)]
    totals = sum(counts, np.zeros_like(lengths))
    is_short = (totals == 0) & (lengths > 0) & bool(keep_short)
    totals += is_short
    grams, places = np.empty(totals.sum(), object), np.cumsum(totals) - totals
    starts = np.cumsum(lengths) - lengths
    for row in np.flatnonzero(is_short):
        whole = words[starts[row] : starts[row] + lengths[row]]
        grams[places[row]] = glue.join(_padded_rows(whole, lengths[[row]], ends, most or 0))
    for width, pad, count in zip(widths, pads, counts):
        if count.any():
            padded, firsts = (
                _padded_rows(words, lengths, ends, pad),
                _runs(starts + 2 * pad * np.arange(len(starts)), count),
            )
            columns = [padded[firsts + i].tolist() for i in range(width)]
            grams[_runs(places, count)] = np.fromiter(map(glue.join, zip(*columns)), object, len(firsts))
            places = places + count
    return grams, totals


@operation("strings.ragged_ngrams", shape=FROM_PARTS, tf="StringNGrams")
def _ragged_ngrams(values: Tensor, splits: Tensor, *options: Any) -> list[Tensor]:
    def run(values: np.ndarray, splits: np.ndarray) -> list[np.ndarray]:
        grams, counts = _grams(values, np.diff(splits).astype(np.int64), *options)
        return [grams, np.append(0, np.cumsum(counts))]

    specs = [TensorSpec([None], dtypes.string), TensorSpec(splits.shape, splits.dtype)]
    return on_host("ngrams", run, [values, splits], specs)


@operation("strings.ngrams", shape=FROM_PARTS)
def _dense_ngrams(data: Tensor, *options: Any) -> Tensor:
    def count(length: int | None) -> Any:
        if length is None:
            return None
        return len(_grams(np.full(length, b"", object), np.array([length]), *options)[0])

    def run(array: np.ndarray) -> np.ndarray:
        *batch, length = array.shape
        grams, _ = _grams(array.ravel(), np.full(math.prod(batch), length), *options)
        return grams.reshape(*batch, count(length))

    if not known_rank("ngrams", data):
        raise ValueError("ngrams needs a sequence of strings, not a scalar. Split it first.")
    return computed("ngrams", run, data, shape=[*data.shape[:-1], count(data.shape[-1])])


def _along_last_axis(data: Any, *options: Any) -> Any:
    """`options` are those of `_grams`, from `widths` on."""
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
