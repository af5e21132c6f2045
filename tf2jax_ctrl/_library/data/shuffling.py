"""Random order, drawn word for word as TensorFlow draws it."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data.base import (
    INFINITE,
    UNKNOWN,
    DatasetBase,
    Pipeline,
    build,
    integer,
    positive,
    stream,
)
from tf2jax_ctrl._library.data.cursor import remembered
from tf2jax_ctrl._library.data.elements import Element, Layout, Stream
from tf2jax_ctrl._ops.random import philox, state

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

_MODULUS = 2**31 - 1


def _chunks(start: np.ndarray) -> Iterator[list[int]]:
    done, count = 0, 64
    while True:
        yield np.stack(philox.blocks(start, np.arange(count, dtype=np.uint32)), -1).ravel().tolist()
        done, count = done + count, min(4 * count, 4096)
        start = np.array([done % 2**32, done >> 32, *start[2:]], np.uint32)


def _words(start: np.ndarray) -> Iterator[int]:
    """The uint32 words of a Philox stream."""
    return itertools.chain.from_iterable(_chunks(start))


def _seeds(op: str, seed: Any) -> tuple[Tensor, Tensor]:
    """What `_Passes` needs. Without a seed, this takes the next one that follows from the global seed."""
    own = integer(op, "seed", 0 if seed is None else seed)
    return state.source(None if seed is None else 1, "Dataset")(0), own


class _Passes:
    """The random words for each pass over a dataset: the same every time, unless they `vary`."""

    def __init__(self, start: np.ndarray, seed: np.ndarray | None, vary: bool) -> None:
        if seed is not None:
            own = int(seed) % _MODULUS
            start = np.array([0, 0, own if own or start[4] else _MODULUS, *start[3:]], np.uint32)
        self._start, self._vary, self._numbers = start, vary, itertools.count()

    def _first_number(self, earlier: int | None) -> int:
        """Notes the number of an iterator's first pass, to which a checkpoint may send it back."""
        first = next(self._numbers) if earlier is None else earlier
        self._numbers = itertools.count(first)
        return first

    def __call__(self) -> Iterator[int]:
        if not self._vary:
            return _words(self._start)
        remembered(self, self._first_number)
        block, half = divmod(next(self._numbers), 2)
        words = philox.blocks(self._start, np.array([block], np.uint32))
        return _words(np.array([0, 0, words[2 * half + 1][0], 0, words[2 * half][0], 0], np.uint32))


def _shuffled(source: Stream, capacity: float, words: Iterator[int]) -> Stream:
    """Draws one of the buffered elements, and moves the oldest into its place."""
    buffer: list[Any] = []
    oldest, more = 0, True

    def step() -> Element:
        nonlocal oldest, more
        while more and len(buffer) - oldest < capacity:
            if (element := next(source, None)) is None:
                more = False
            else:
                buffer.append(element)
        held = len(buffer) - oldest
        if not held:
            raise StopIteration
        chosen = oldest + next(words) % held
        element, buffer[chosen] = buffer[chosen], buffer[oldest]
        buffer[oldest] = None
        oldest += 1
        if oldest > held:
            del buffer[:oldest]
            oldest = 0
        return element

    return stream(step)


@dataclasses.dataclass(frozen=True)
class Shuffled(Pipeline):
    """A pipeline whose last stage shuffles."""


def shuffle(
    self: DatasetBase,
    buffer_size: Any,
    seed: Any = None,
    reshuffle_each_iteration: bool | None = True,
    name: str | None = None,
) -> "DatasetV2":
    """Draws each element from a buffer of `buffer_size`. Any seed gives TensorFlow's order."""

    def make(source: Pipeline, size: Any, start: np.ndarray, own: np.ndarray) -> Pipeline:
        size = positive("shuffle", "buffer_size", size, UNKNOWN)
        capacity = np.inf if size == UNKNOWN else size
        words = _Passes(start, None if seed is None else own, reshuffle_each_iteration is not False)
        return Shuffled(lambda: _shuffled(_on_first_read(source), capacity, words()), source.size)

    size = integer("shuffle", "buffer_size", buffer_size)
    return build("Shuffle", self._layout, make, self, size, *_seeds("shuffle", seed))


def _on_first_read(source: Pipeline) -> Stream:
    return itertools.chain.from_iterable(each.open() for each in [source])


def random(
    seed: Any = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
) -> "DatasetV2":
    """Random int64 scalars below 2**32, without end."""
    layout = Layout(TensorSpec([], dtypes.int64))

    def make(start: np.ndarray, own: np.ndarray) -> Pipeline:
        words = _Passes(start, None if seed is None else own, bool(rerandomize_each_iteration))
        return Pipeline(lambda: ([np.array(word, np.int64)] for word in words()), INFINITE)

    return build("Random", layout, make, *_seeds("random", seed))
