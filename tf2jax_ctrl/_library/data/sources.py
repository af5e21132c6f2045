"""Datasets that are made from tensors, numbers and Python's generators."""

import builtins
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import elements, stacking
from tf2jax_ctrl._library.data.base import (
    INFINITE,
    UNKNOWN,
    DatasetBase,
    Pipeline,
    build,
    integer,
    invalid,
    stream,
)
from tf2jax_ctrl._library.data.elements import Element, Layout, Stream
from tf2jax_ctrl._library.io import gfile
from tf2jax_ctrl._ops.python_calls import _as_an_op

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


def _described(value: Any) -> tuple[Layout, list[Tensor]]:
    """The layout and the components of `value`. NumPy's arrays do not make the trip to a device."""
    leaves, structure = elements.flatten(value)
    with _config.use_backend("numpy"):
        leaves = [convert_to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
    layout, converted = elements.describe(structure.unflatten(leaves))
    return layout, layout.components(converted)


def from_tensors(tensors: Any, name: str | None = None) -> "DatasetV2":
    """A dataset whose one element is `tensors`."""
    layout, components = _described(tensors)
    return build("Tensor", layout, lambda *element: Pipeline.of([list(element)]), *components)


def from_tensor_slices(tensors: Any, name: str | None = None) -> "DatasetV2":
    """The slices of a nest of tensors along their first axis. A list is one tensor, and a tuple a nest."""
    if isinstance(tensors, list) and tensors and all(isinstance(x, DatasetBase) for x in tensors):
        return from_list(tensors)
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
            raise TypeError(
                f"from_list: items of {layout.spec} and of {other.spec} cannot be in one dataset."
            )
        layout = joined

    def make(*flat: Any) -> Pipeline:
        parts = iter(flat)
        return Pipeline.of([list(itertools.islice(parts, len(each))) for each in components])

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
        return Pipeline.of([[np.array(path, object)] for path in found])

    dataset = build("TensorSlice", Layout(TensorSpec([], dtypes.string)), make, paths(file_pattern))
    return dataset.shuffle(UNKNOWN, seed) if shuffle is None or shuffle else dataset


def _numbers(values: Iterable[int], dtype: dtypes.DType) -> Stream:
    if dtype is dtypes.int64:
        return ([np.array(value, np.int64)] for value in values)
    return ([np.array(value).astype(dtype._numpy)] for value in values)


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
        return Pipeline(lambda: _numbers(values, dtype), INFINITE if is_endless else len(values))

    bounds = [integer("Dataset.range", "a bound", bound) for bound in args]
    return build("Range", Layout(TensorSpec([], dtype)), make, *bounds)


def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None) -> "DatasetV2":
    """`start`, `start + step` and so on, without end."""
    first = convert_to_tensor(start, dtype)

    def open(start: np.ndarray, step: np.ndarray) -> Stream:
        values = itertools.accumulate(itertools.repeat(step), np.add, initial=start)
        return ([np.asarray(value)] for value in values)

    def make(*given: np.ndarray) -> Pipeline:
        return Pipeline(functools.partial(open, *given), INFINITE)

    layout = Layout(TensorSpec(first.shape, first.dtype))
    return build("Scan", layout, make, first, convert_to_tensor(step, dtype))


def _legacy_signature(types: Any, shapes: Any) -> Any:
    leaves, structure = elements.flatten(types)
    try:
        shapes = [None] * len(leaves) if shapes is None else structure.match(shapes, shallow=True)
    except _nest.Mismatch as mismatch:
        raise TypeError(f"from_generator: output_shapes is not nested as output_types: {mismatch}.") from None
    return structure.unflatten(map(TensorSpec, shapes, leaves))


def _conformed(layout: Layout, value: Any) -> Element:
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
    layout = Layout(
        output_signature if output_types is None else _legacy_signature(output_types, output_shapes)
    )

    def open(*given: np.ndarray) -> Stream:
        values: Any = None

        def step() -> Element:
            nonlocal values
            with _as_an_op("from_generator"):
                if values is None:
                    values = iter(())  # a function that fails is not called again
                    values = iter(generator(*(array.copy()[()] for array in given)))
                for value in values:
                    return _conformed(layout, value)
            raise StopIteration

        return stream(step)

    def make(*given: np.ndarray) -> Pipeline:
        return Pipeline(functools.partial(open, *given))

    return build("FlatMap", layout, make, *map(convert_to_tensor, () if args is None else args))
