"""Random order, drawn word for word as TensorFlow draws it."""

import threading
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data.base import DatasetBase, build, integer, positive
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Pipeline, Stream
from tf2jax_ctrl._ops.random import philox, state

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

_MODULUS = 2**31 - 1


class _Drawing(Stream):
    """A stage that draws the uint32 words of the Philox stream `seeds`, of which it has made `made`."""

    saved: ClassVar[tuple[str, ...]] = ("seeds", "made")

    def __init__(self, passes: "_Passes") -> None:
        self._passes, self.made = passes, 0
        self._words: list[int] = []  # those that are made and not drawn, the next one last

    def start(self) -> None:
        self.seeds = self._passes.next_seeds()

    def _more_words(self) -> list[int]:
        count = min(max(256, 3 * self.made), 16384)
        self._words, self.made = _words(self.seeds, self.made, count)[::-1], self.made + count
        return self._words

    def save(self) -> dict[str, Any]:
        return {**super().save(), "made": self.made - len(self._words)}


def _words(seeds: np.ndarray, first: int, count: int) -> list[int]:
    block, skipped = divmod(first, 4)
    start = np.array([block % 2**32, block >> 32, *seeds[2:]], np.uint32)
    blocks = philox.blocks(start, np.arange(count // 4 + 2, dtype=np.uint32))
    return np.stack(blocks, -1).ravel()[skipped : skipped + count].tolist()


def _seeds(op: str, seed: Any) -> tuple[Tensor, Tensor]:
    """What `_Passes` needs. Without a seed, this takes the next one that follows from the global seed."""
    own = integer(op, "seed", 0 if seed is None else seed)
    return _next_stream(seed is not None), own


@operation("data.seeds", shape=lambda has_seed: TensorSpec([6], dtypes.uint32), effects=Effects.RANDOM)
def _next_stream(has_seed: bool) -> Tensor:
    return state.source(1 if has_seed else None, "Dataset")(0)


class _Passes:
    """The seeds of each pass over a dataset: the same every time, unless they `vary`."""

    def __init__(self, start: np.ndarray, seed: np.ndarray | None, vary: bool) -> None:
        if seed is not None:
            own = int(seed) % _MODULUS
            start = np.array([0, 0, own if own or start[4] else _MODULUS, *start[3:]], np.uint32)
        self._start, self._vary, self._count = start, vary, 0
        self._counting, self._order = threading.Lock(), np.zeros(0, np.int64)

    def next_seeds(self) -> np.ndarray:
        if not self._vary:
            return self._start
        with self._counting:
            number, self._count = self._count, self._count + 1
        key, counter = _words(self._start, 2 * number, 2)
        return np.array([0, 0, counter, 0, key, 0], np.uint32)

    def order(self, size: int) -> np.ndarray:
        """The one permutation that random access sees, whatever the size of the buffer."""
        if len(self._order) != size:
            order = np.arange(size)
            for at, word in enumerate(_words(self._start, 0, size)):
                other = at + word % (size - at)
                order[at], order[other] = order[other], order[at]
            self._order = order
        return self._order

    def save(self) -> Any:
        return self._start, self._count

    def restore(self, state: Any) -> None:
        (self._start, self._count), self._order = state, self._order[:0]


class _Shuffled(_Drawing):
    """Draws one of the buffered elements, and moves the oldest into its place."""

    saved = (*_Drawing.saved, "input", "has_more", "buffer", "oldest")

    def __init__(self, passes: _Passes, capacity: float) -> None:
        super().__init__(passes)
        self._capacity = capacity
        self.input: Stream | None = None  # opened by the first read
        self.buffer: list[Any] = []
        self.oldest, self.has_more = 0, True

    def __next__(self) -> Element:
        buffer, oldest = self.buffer, self.oldest
        while self.has_more and len(buffer) - oldest < self._capacity:
            if self.input is None:
                self.input = self.place.source(0).open()
            if (element := next(self.input, None)) is None:
                self.has_more, self.input = False, None
            else:
                buffer.append(element)
        held = len(buffer) - oldest
        if not held:
            raise StopIteration
        chosen = oldest + (self._words or self._more_words()).pop() % held
        element, buffer[chosen] = buffer[chosen], buffer[oldest]
        buffer[oldest] = None
        self.oldest = oldest = oldest + 1
        if oldest > held:
            del buffer[:oldest]
            self.oldest = 0
        return element

    def at(self, index: int) -> Element:
        return self.source_at(int(self._passes.order(self.place.pipeline.size)[index]))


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
        passes = _Passes(start, None if seed is None else own, reshuffle_each_iteration is not False)
        return Pipeline("shuffle", lambda: _Shuffled(passes, capacity), [source], source.size, passes)

    size = integer("shuffle", "buffer_size", buffer_size)
    return build("Shuffle", self._layout, make, self, size, *_seeds("shuffle", seed))


class _Random(_Drawing):
    def __next__(self) -> Element:
        return [np.array((self._words or self._more_words()).pop(), np.int64)]


def random(
    seed: Any = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
) -> "DatasetV2":
    """Random int64 scalars below 2**32, without end."""
    layout = ElementLayout(TensorSpec([], dtypes.int64))

    def make(start: np.ndarray, own: np.ndarray) -> Pipeline:
        passes = _Passes(start, None if seed is None else own, bool(rerandomize_each_iteration))
        return Pipeline("random", lambda: _Random(passes), [], INFINITE, passes)

    return build("Random", layout, make, *_seeds("random", seed))
