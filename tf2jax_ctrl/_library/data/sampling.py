"""Datasets that draw each element from one of several others."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import converted
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import sequencing, shuffling
from tf2jax_ctrl._library.data.base import DatasetBase, build, check_dataset, invalid
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.pipeline import INFINITE, UNKNOWN, Pipeline, Stream
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.random.stateful import uniform
from tf2jax_ctrl._ops.random.stateless import stateless_categorical

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

_ESTIMATED_AT_ONCE = 32  # elements, between two estimates of the classes' shares


@dataclasses.dataclass(eq=False)
class _Chosen(Stream):
    """The first source gives the choices. Each of the others is None once it has ended."""

    saved = ("source", "others")
    stops_on_empty: bool

    def start(self) -> None:
        super().start()
        count = len(self.place.pipeline.sources)
        self.others: list[Stream | None] = [self.place.source(index).open() for index in range(1, count)]

    def __next__(self) -> Element:
        others = self.others
        while any(others):
            choice = int(next(self.source)[0])
            if not 0 <= choice < len(others):
                raise invalid(f"choose_from_datasets: the choice {choice} is not in [0, {len(others)}).")
            if (chosen := others[choice]) and (element := next(chosen, None)) is not None:
                return element
            others[choice] = None
            if self.stops_on_empty:
                others.clear()
        raise StopIteration


def choose_from_datasets(
    datasets: Sequence[DatasetBase], choice_dataset: DatasetBase, stop_on_empty_dataset: bool = True
) -> "DatasetV2":
    """For each int64 in `choice_dataset`, the next element of the dataset that has that index."""
    op = "choose_from_datasets"
    if not datasets:
        raise ValueError(f"{op} needs at least one dataset.")
    for dataset in (*datasets, choice_dataset):
        check_dataset(op, "each of the datasets", dataset)
    choice = choice_dataset.element_spec
    if not (isinstance(choice, TensorSpec) and TensorSpec([], dtypes.int64).is_compatible_with(choice)):
        raise TypeError(f"{op}: the choices must be int64 scalars, not {choice}.")
    layout = datasets[0]._layout
    for dataset in datasets[1:]:
        if (joined := layout.joined(dataset._layout)) is None:
            raise TypeError(f"{op}: elements of {layout.spec} and of {dataset.element_spec} cannot be mixed.")
        layout = joined

    def make(choices: Pipeline, *sources: Pipeline) -> Pipeline:
        size = INFINITE if any(source.size == INFINITE for source in sources) else UNKNOWN
        name = f"choice of {len(sources)}"
        return Pipeline(name, lambda: _Chosen(stop_on_empty_dataset), [choices, *sources], size)

    return build("DirectedInterleave", layout, make, choice_dataset, *datasets)


def _draw(logits: Tensor, seed: Tensor) -> Tensor:
    return array.reshape(stateless_categorical(array.reshape(logits, [1, -1]), 1, seed), [])


def sample_from_datasets(
    datasets: Sequence["DatasetV2"],
    weights: Any = None,
    seed: Any = None,
    stop_on_empty_dataset: bool = False,
    rerandomize_each_iteration: bool | None = None,
) -> "DatasetV2":
    """Draws each element from one of `datasets`. `weights` is a vector, or a dataset of them."""
    if not datasets:
        raise ValueError("sample_from_datasets needs at least one dataset.")
    if isinstance(weights, DatasetBase):
        seeds = shuffling.random(seed, rerandomize_each_iteration).batch(2, True)
        choices = sequencing.zip(weights, seeds).map(lambda each, seed: _draw(math.log(each), seed))
        return choose_from_datasets(datasets, choices, stop_on_empty_dataset)
    given = convert_to_tensor([1.0] * len(datasets) if weights is None else weights)
    if not given.shape.is_compatible_with([len(datasets)]):
        raise ValueError(
            f"sample_from_datasets: {len(datasets)} datasets, but weights of shape {given.shape}."
        )
    if given.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"sample_from_datasets: weights must be float32 or float64, not {given.dtype!r}.")
    # A dataset that is never drawn never ends, and the sampling would wait for that for ever.
    if (known := static_value(given)) is not None:
        if not (kept := np.flatnonzero(known > 0).tolist()):
            return datasets[0].take(0)
        datasets, given = [datasets[at] for at in kept], convert_to_tensor(known[kept])
    if len(datasets) == 1:
        return datasets[0]
    logits = given if weights is None else math.log(given)
    choices = (
        shuffling.random(seed, rerandomize_each_iteration)
        .batch(2, True)
        .map(lambda seed: _draw(logits, seed))
    )
    return choose_from_datasets(datasets, choices, stop_on_empty_dataset)


def _acceptance(initial: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The chance of keeping an element of each class, and that of taking one without any test."""
    ratios = target / (initial + np.finfo(np.float32).tiny)
    least, most = math.reduce_min(ratios), math.reduce_max(ratios)
    return (ratios - least) / (most - least), least


def rejection_resample(
    self: "DatasetV2",
    class_func: Callable[..., Any],
    target_dist: Any,
    initial_dist: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> "DatasetV2":
    """Pairs of a class and an element, of which some are dropped so that the classes follow `target_dist`.

    Without `initial_dist`, the classes' shares are estimated along the way.
    """
    target = math.cast(convert_to_tensor(target_dist), dtypes.float32)

    def labelled(*element: Any) -> tuple[Any, Any]:
        return converted(class_func)(*element), element[0] if len(element) == 1 else element

    def estimate(counts: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        counts += math.reduce_sum(array.one_hot(classes, array.size(target), dtype=dtypes.int64), 0)
        shares = math.cast(counts / math.reduce_sum(counts), dtypes.float32)
        return counts, array.tile(shares[None], [_ESTIMATED_AT_ONCE, 1])

    def is_kept(initial: Tensor, pair: Any) -> Tensor:
        return uniform([], seed=seed) < array.gather(_acceptance(initial, target)[0], pair[0])

    def weights(initial: Tensor) -> Tensor:
        untested = _acceptance(initial, target)[1]
        return array.stack([untested, 1 - untested])

    pairs = self.map(labelled)
    if initial_dist is None:
        smoothing = array.fill(array.shape(target), np.int64(10))
        shares = self.map(class_func).batch(_ESTIMATED_AT_ONCE).scan(smoothing, estimate).unbatch()
        untested = None
    else:
        initial = math.cast(convert_to_tensor(initial_dist), dtypes.float32)
        shares = self.from_tensors(initial).repeat()
        untested = static_value(_acceptance(initial, target)[1])
    if untested is not None and untested >= 1:
        return pairs
    kept = sequencing.zip(shares, pairs).filter(is_kept).map(lambda _, pair: pair)
    if untested == 0:
        return kept
    return sample_from_datasets([pairs, kept], shares.map(weights), seed, stop_on_empty_dataset=True)
