"""Datasets that are made from tensors, numbers and Python's generators."""

import builtins
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import elements, stacking
from tf2jax_ctrl._library.data.base import DatasetBase, build, integer, invalid
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.pipeline import (
    INFINITE,
    UNKNOWN,
    DatasetBatch,
    Indexed,
    Listed,
    Pipeline,
    Stream,
)
from tf2jax_ctrl._library.data.states import cannot_save
from tf2jax_ctrl._library.io import gfile
from tf2jax_ctrl._ops.python_calls import _as_an_op

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


def _stacked_datasets(leaf: Any) -> Any:
    """A list of datasets, or of such lists, as a batch of them. Any other leaf stays as it is."""
    first = leaf
    while isinstance(first, list) and first:
        first = first[0]
    if first is leaf or not isinstance(first, DatasetBase):
        return leaf
    datasets = list(map(_stacked_datasets, leaf))
    specs: list[Any] = [getattr(dataset, "_type_spec", None) for dataset in datasets]
    spec = specs[0].most_specific_common_supertype(specs[1:]) if all(specs) else None
    if spec is None:
        raise ValueError(f"The datasets in a list must have elements of one type, unlike {datasets}.")
    batch = build("Stack", datasets[0]._layout, lambda *pipelines: DatasetBatch(pipelines), *datasets)
    return spec._batch(len(datasets))._from_components(batch._handle)


def _described(value: Any) -> tuple[ElementLayout, list[Tensor]]:
    """The layout and the components of `value`. NumPy's arrays do not make the trip to a device."""
    leaves, structure = elements.flatten(value)
    with _config.use_backend("numpy"):
        leaves = [convert_to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
    layout, converted = elements.describe(structure.unflatten(map(_stacked_datasets, leaves)))
    return layout, layout.components(converted)


def from_tensors(tensors: Any, name: str | None = None) -> "DatasetV2":
    """A dataset whose one element is `tensors`."""
    layout, components = _described(tensors)
    return build("Tensor", layout, lambda *element: Listed([list(element)]), *components)


def from_tensor_slices(tensors: Any, name: str | None = None) -> "DatasetV2":
    """The slices of a nest of tensors along their first axis. A list is one tensor, and a tuple a nest."""
    whole, components = _described(tensors)
    row = stacking.unbatched("from_tensor_slices", whole)
    return build(
        "TensorSlice", row, lambda *element: stacking.rows_of(whole, row, list(element)), *components
    )


def from_list(elements: Sequence[Any], name: str | None = None) -> "DatasetV2":
    """A dataset of the items of a list, which may differ in shape."""
    if not isinstance(elements, list) or not elements:
        raise ValueError(f"from_list needs a list with at least one item, not {elements!r}.")
    layouts, components = zip(*map(_described, elements))
    layout = layouts[0]
    for other in layouts[1:]:
        if (joined := layout.joined(other)) is None:
            raise ValueError(
                f"from_list: items of {layout.spec} and of {other.spec} cannot be in one dataset."
            )
        layout = joined

    def make(*flat: Any) -> Pipeline:
        parts = iter(flat)
        return Listed([list(itertools.islice(parts, len(each))) for each in components])

    return build("List", layout, make, *itertools.chain(*components))


def paths(value: Any) -> Tensor:
    """Strings, path objects, or lists of them, as a tensor."""
    names = _nest.map_leaves(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, value)
    return convert_to_tensor(names, dtypes.string)


def list_files(
    file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
) -> "DatasetV2":
    """The paths that match a pattern, or any of several. They are shuffled unless `shuffle` is False."""

    def make(patterns: np.ndarray) -> Pipeline:
        found = sorted(map(os.fsencode, gfile.glob(patterns.ravel().tolist())))
        if not found:
            raise invalid(f"No files matched pattern: {', '.join(map(os.fsdecode, patterns.flat))}")
        return Listed([[np.array(path, object)] for path in found])

    dataset = build("TensorSlice", ElementLayout(TensorSpec([], dtypes.string)), make, paths(file_pattern))
    return dataset.shuffle(UNKNOWN, seed) if shuffle is None or shuffle else dataset


@dataclasses.dataclass(eq=False)
class _Numbers(Indexed):
    values: builtins.range
    dtype: dtypes.DType

    def prepare(self) -> None:
        # Also a range that counts as endless has an end, and it may be too long for `len`.
        self._size = max(0, -((self.values.start - self.values.stop) // self.values.step))

    def at(self, index: int) -> Element:
        number = np.array(self.values[index], np.int64)
        return [number if self.dtype is dtypes.int64 else number.astype(self.dtype._numpy)]


def _number_type(dtype: Any) -> dtypes.DType:
    return convert_to_tensor(0, dtype).dtype


def range(*args: Any, **kwargs: Any) -> "DatasetV2":
    """The numbers of Python's `range`, as int64 or as `output_type`."""
    if not 1 <= len(args) <= 3:
        raise ValueError(f"Dataset.range takes one, two or three bounds, not {len(args)}.")
    if unknown := kwargs.keys() - {"output_type", "name"}:
        raise TypeError(f"Dataset.range takes the keywords output_type and name, not {', '.join(unknown)}.")
    dtype = _number_type(kwargs.get("output_type", dtypes.int64))

    def make(*bounds: Any) -> Pipeline:
        if len(bounds) == 3 and not bounds[2]:
            raise invalid("Dataset.range: the step must not be zero.")
        values = builtins.range(*bounds)
        is_endless = values.stop == (2**63 - 1 if values.step > 0 else -(2**63))
        name = f"range from {values.start} by {values.step}"
        return Pipeline(name, lambda: _Numbers(values, dtype), [], INFINITE if is_endless else len(values))

    bounds = [integer("Dataset.range", "a bound", bound) for bound in args]
    return build("Range", ElementLayout(TensorSpec([], dtype)), make, *bounds)


@dataclasses.dataclass(eq=False)
class _Counter(Stream):
    saved = ("value",)
    value: np.ndarray
    step: np.ndarray

    def __next__(self) -> Element:
        value, self.value = self.value, np.asarray(np.add(self.value, self.step))
        return [value]


def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None) -> "DatasetV2":
    """`start`, `start + step` and so on, without end."""
    first = convert_to_tensor(start, dtype)

    def make(*given: np.ndarray) -> Pipeline:
        return Pipeline("counter", lambda: _Counter(*given), [], INFINITE)

    layout = ElementLayout(TensorSpec(first.shape, first.dtype))
    return build("Scan", layout, make, first, convert_to_tensor(step, dtype))


def _legacy_signature(types: Any, shapes: Any) -> Any:
    leaves, structure = elements.flatten(types)
    try:
        shapes = [None] * len(leaves) if shapes is None else structure.match(shapes, shallow=True)
    except _nest.Mismatch as mismatch:
        raise TypeError(f"from_generator: output_shapes is not nested as output_types: {mismatch}.") from None
    return structure.unflatten(map(TensorSpec, shapes, leaves))


def _conformed(layout: ElementLayout, value: Any) -> Element:
    """What a generator yielded, as an element. Numbers are cast to the dtypes of the layout."""
    try:
        leaves = layout.structure.match(value, shallow=True)
    except _nest.Mismatch as mismatch:
        raise TypeError(f"the generator's element does not fit {layout.spec}: {mismatch}.") from None
    for at, (spec, leaf) in enumerate(zip(layout.leaves, leaves)):
        if isinstance(spec, TensorSpec):
            is_text = spec.dtype is dtypes.string
            leaves[at] = leaf = Tensor(text.array(leaf) if is_text else np.array(leaf, spec.dtype._numpy))
            fits = spec.shape.is_compatible_with(leaf.shape)
        else:
            leaves[at] = leaf = leaf if spec.value_type is not Tensor else convert_to_tensor(leaf, spec.dtype)
            fits = spec.is_compatible_with(elements.describe(leaf)[0].spec)
        if not fits:
            raise TypeError(
                f"the generator yielded {elements.describe(leaf)[0].spec} where its signature has {spec}."
            )
    return layout.element(leaves)


@dataclasses.dataclass(eq=False)
class _Generated(Stream):
    saved = ("has_ended",)
    generator: Callable[..., Iterable[Any]]
    args: Sequence[np.ndarray]
    layout: ElementLayout
    values: Iterator[Any] | None = None
    has_ended: bool = False

    def __next__(self) -> Element:
        if not self.has_ended:
            with _as_an_op("from_generator"):
                if self.values is None:
                    self.values = iter(())  # a function that fails is not called again
                    self.values = iter(self.generator(*(array.copy()[()] for array in self.args)))
                for value in self.values:
                    return _conformed(self.layout, value)
        self.values, self.has_ended = None, True
        raise StopIteration

    def save(self) -> dict[str, Any]:
        if self.values is not None:
            raise cannot_save(
                "in the middle of from_generator, whose state only Python has",
                "Leave it out of the Checkpoint, or map a numpy_function over Dataset.range.",
            )
        return super().save()


def from_generator(
    generator: Callable[..., Iterable[Any]],
    output_types: Any = None,
    output_shapes: Any = None,
    args: Any = None,
    output_signature: Any = None,
    name: str | None = None,
) -> "DatasetV2":
    """What `generator(*args)` yields, checked against the signature. Each pass calls it anew."""
    if not callable(generator):
        raise TypeError("from_generator needs a function that returns an iterable, not the iterable itself.")
    if (output_signature is None) == (output_types is None) or (output_signature and output_shapes):
        raise TypeError("from_generator: pass either output_signature, or output_types and output_shapes.")
    layout = ElementLayout(
        output_signature if output_types is None else _legacy_signature(output_types, output_shapes)
    )

    def make(*given: np.ndarray) -> Pipeline:
        return Pipeline("from_generator", lambda: _Generated(generator, given, layout))

    return build("FlatMap", layout, make, *map(convert_to_tensor, () if args is None else args))
