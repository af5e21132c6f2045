"""The stages that read a source of datasets, and give the elements of those."""

import dataclasses

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.pipeline import UNKNOWN, Listed, Pipeline, Stream

_EMPTY = Listed([])


class _Flattened(Stream):
    saved = ("source", "inner")
    inner: Stream | None = None

    def __next__(self) -> Element:
        while self.inner is None or (element := next(self.inner, None)) is None:
            self.inner = None
            self.inner = self.place.inner(next(self.source)[0]).open()
        return element

    def at(self, index: int) -> Element:
        """The size is known only where all the datasets have the same."""
        pipeline = self.place.pipeline
        outer, inner = divmod(index, pipeline.size // pipeline.sources[0].size)
        return self.place.inner(self.source_at(outer)[0]).stream().at(inner)


def flattened(datasets: Pipeline, size: int = UNKNOWN) -> Pipeline:
    """One dataset after another."""
    return datasets.then("flatten", _Flattened, size)


@dataclasses.dataclass(eq=False)
class _Interleaved(Stream):
    saved = ("source", "cycle", "turn", "taken", "has_more")
    cycle: list[Stream | None]
    block_length: int
    errors_take_turns: bool
    turn: int = 0
    taken: int = 0
    has_more: bool = True

    def _read(self) -> Element | None:
        """From the dataset whose turn it is, which is opened if need be."""
        cycle, turn = self.cycle, self.turn
        if cycle[turn] is None and self.has_more:
            if self.errors_take_turns:  # a dataset that cannot be made counts as one with just that error
                cycle[turn] = self.place.inner(_EMPTY).open()
            made = next(self.source, None)
            self.has_more = made is not None
            cycle[turn] = None if made is None else self.place.inner(made[0]).open()
        return None if (inner := cycle[turn]) is None else next(inner, None)

    def _count(self, is_spent: bool) -> None:
        self.taken += 1
        if is_spent:
            self.cycle[self.turn] = None
        if is_spent or self.taken >= self.block_length:
            self.turn, self.taken = (self.turn + 1) % len(self.cycle), 0

    def __next__(self) -> Element:
        while self.has_more or any(self.cycle):
            try:
                element = self._read()
            except _errors.OpError:
                if self.errors_take_turns:
                    self._count(False)
                raise
            self._count(element is None)
            if element is not None:
                return element
        raise StopIteration


def interleaved(datasets: Pipeline, cycle_length: int, block_length: int, is_parallel: bool) -> Pipeline:
    """Blocks from `cycle_length` of the datasets in turn. The next dataset replaces a spent one.

    In TensorFlow's parallel interleave an error counts as an element of its block, and else it does not.
    """
    return datasets.then("interleave", lambda: _Interleaved([None] * cycle_length, block_length, is_parallel))
