"""The host's side of a dataset: a tree of stages, and the streams that make one pass over it."""

import abc
import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._library.data.elements import Element

INFINITE = -1
UNKNOWN = -2


class Shared(Protocol):
    """State that all the iterators over a dataset share, such as a cache."""

    def save(self) -> Any: ...
    def restore(self, state: Any) -> None: ...


class Origin(NamedTuple):
    """How a dataset in an element is made again: it is part `part` of what `remake(clue)` gives there."""

    place: "Place"
    clue: Any
    part: int


@dataclasses.dataclass(eq=False, repr=False)
class Pipeline:
    """A stage, with the pipelines that it reads."""

    name: str  # in checkpoints, where it must match for a state to be restored
    new_stream: Callable[[], "Stream"]
    sources: Sequence["Pipeline"] = ()
    size: int = UNKNOWN  # the cardinality
    shared: Shared | None = None
    draws: bool = False  # whether one of its functions draws random numbers
    origin: Origin | None = None
    batch_size: int | None = None  # if this is the stage that batches
    opens_files: bool = False  # it makes a dataset of each file that its source names
    slot: str = ""  # tells the datasets in a list apart, so that each has random streams of its own

    def __post_init__(self) -> None:
        self.draws = self.draws or any(source.draws for source in self.sources)

    def then(self, name: str, new_stream: Callable[[], "Stream"], size: int = UNKNOWN) -> "Pipeline":
        return Pipeline(name, new_stream, [self], size)

    def stages(self) -> list["Pipeline"]:
        """This one and all that it reads, breadth first and each once."""
        stages, seen = [self], {self}
        for stage in stages:
            for source in stage.sources:
                if source not in seen:
                    seen.add(source)
                    stages.append(source)
        return stages


class Place:
    """One use of a pipeline in an iterator: the root, a source of `parent`, or an inner dataset of it.

    `memory` holds the positions of random streams. It lasts as long as the iterator, however often `repeat`
    opens the place again, and the inner datasets of one stage share theirs.
    """

    __slots__ = ("index", "memory", "parent", "pipeline")

    def __init__(
        self, pipeline: Pipeline, memory: dict[str, Any], parent: "Place | None", index: int | None
    ) -> None:
        self.pipeline, self.memory, self.parent, self.index = pipeline, memory, parent, index

    def source(self, index: int) -> "Place":
        return Place(self.pipeline.sources[index], self.memory.setdefault(str(index), {}), self, index)

    def inner(self, pipeline: Pipeline) -> "Place":
        return Place(pipeline, self.memory.setdefault(f"inner{pipeline.slot}", {}), self, None)

    def stream(self) -> "Stream":
        """A stream that has opened nothing yet, to be started or restored."""
        stream = self.pipeline.new_stream()
        stream.place = self
        stream.prepare()
        return stream

    def open(self) -> "Stream":
        stream = self.stream()
        stream.start()
        return stream


class Stream(abc.ABC):
    """One pass over a stage. After an error comes the next element, and after the end the end again.

    The attributes in `saved` are its whole state, and their names are part of the stored format.
    """

    saved: ClassVar[tuple[str, ...]] = ("source",)
    place: Place
    source: "Stream"

    def prepare(self) -> None:  # noqa: B027
        """Sets up what needs `place` and is no state."""

    def start(self) -> None:
        """Opens the sources. A restored stream is given them instead."""
        if "source" in self.saved:
            self.source = self.place.source(0).open()

    def __iter__(self) -> "Stream":
        return self

    @abc.abstractmethod
    def __next__(self) -> Element: ...

    def save(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, state[name])

    def remake(self, clue: Any) -> Element:
        """The element that `with_origins` was given with this clue."""
        raise NotImplementedError

    def at(self, index: int) -> Element:
        """Random access, to an index below the pipeline's size. The stream is not started."""
        message = f"at: {self.place.pipeline.name} has no random access. It has with cache() after it."
        raise _errors.UnimplementedError(None, None, message)

    def source_at(self, index: int, source: int = 0) -> Element:
        return self.place.source(source).stream().at(index)


def with_origins(element: Element, place: Place, clue: Any, given: Sequence[Any] = ()) -> Element:
    """`element`, with a note on each dataset of how it was made. Those that were `given` have one."""
    element = list(element)
    for at, part in enumerate(element):
        if isinstance(part, Pipeline) and not any(part is x for x in given):
            element[at] = copy.copy(part)
            element[at].origin = Origin(place, clue, at)
    return element


class Indexed(Stream):
    """A source that can make any of its elements at once."""

    saved = ("index",)
    index = 0

    def prepare(self) -> None:
        self._size = self.place.pipeline.size

    def __next__(self) -> Element:
        index = self.index
        if index >= self._size >= 0:
            raise StopIteration
        self.index = index + 1
        return self.at(index)


@dataclasses.dataclass(eq=False)
class _Items(Indexed):
    elements: Sequence[Element]

    def at(self, index: int) -> Element:
        return self.elements[index]


class _ItemsWithDatasets(_Items):
    def at(self, index: int) -> Element:
        element = with_origins(self.elements[index], self.place, index)
        for at, part in enumerate(element):
            if isinstance(part, Pipeline):
                part.slot = f" {index} {at}"
        return element

    def remake(self, clue: int) -> Element:
        return self.at(clue)


class Listed(Pipeline):
    """Elements that are all in memory."""

    def __init__(self, elements: Sequence[Element]) -> None:
        is_nested = bool(elements) and any(isinstance(part, Pipeline) for part in elements[0])
        inner = [x for element in elements for x in element if isinstance(x, Pipeline)] if is_nested else []
        items = _ItemsWithDatasets if is_nested else _Items
        super().__init__(f"list of {len(elements)}", lambda: items(elements), inner, len(elements))
        self.elements = elements


class DatasetBatch(Listed):
    """What `batch` makes of datasets. Only slicing gets at them."""

    def __init__(self, datasets: Sequence[Pipeline]) -> None:
        super().__init__([[dataset] for dataset in datasets])
        self.new_stream = _refuse_a_batch


def _refuse_a_batch() -> Stream:
    raise _errors.InvalidArgumentError(None, None, "A batch of datasets is no dataset. Unbatch it first.")
