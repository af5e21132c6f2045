"""`tf.data.Dataset`: the class that gathers the sources and the transformations."""

import itertools
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base._public import known_in
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import (
    batching,
    caching,
    grouping,
    mapping,
    sampling,
    saving,
    sequencing,
    shuffling,
    sources,
)
from tf2jax_ctrl._library.data.base import DatasetBase, DatasetSpec, build, check_dataset, invalid
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.iterator import Iterator, NumpyIterator
from tf2jax_ctrl._library.data.options import Options
from tf2jax_ctrl._library.data.pipeline import INFINITE, Pipeline


def _only_element(source: Pipeline) -> Element:
    found = list(itertools.islice(Cursor(source), 2))
    if len(found) != 1:
        raise invalid(
            f"get_single_element: the dataset {'has more than one element' if found else 'is empty'}."
        )
    return found[0]


@known_in("data.ops.dataset_ops")  # Keras knows it by this and its name
class DatasetV2(DatasetBase):
    """A sequence of elements, each a nest of tensors, that can be gone through many times."""

    from_tensors = staticmethod(sources.from_tensors)
    from_tensor_slices = staticmethod(sources.from_tensor_slices)
    from_generator = staticmethod(sources.from_generator)
    list_files = staticmethod(sources.list_files)
    load = staticmethod(saving.load)
    range = staticmethod(sources.range)
    counter = staticmethod(sources.counter)
    random = staticmethod(shuffling.random)
    zip = staticmethod(sequencing.zip)
    choose_from_datasets = staticmethod(sampling.choose_from_datasets)
    sample_from_datasets = staticmethod(sampling.sample_from_datasets)

    map = mapping.map
    filter = mapping.filter
    take_while = mapping.take_while
    flat_map = mapping.flat_map
    interleave = mapping.interleave
    scan = mapping.scan
    reduce = mapping.reduce

    take = sequencing.take
    skip = sequencing.skip
    shard = sequencing.shard
    repeat = sequencing.repeat
    concatenate = sequencing.concatenate
    enumerate = sequencing.enumerate
    prefetch = sequencing.prefetch
    unique = sequencing.unique
    ignore_errors = sequencing.ignore_errors
    shuffle = shuffling.shuffle
    rejection_resample = sampling.rejection_resample
    cache = caching.cache
    save = saving.save

    batch = batching.batch
    padded_batch = batching.padded_batch
    ragged_batch = batching.ragged_batch
    sparse_batch = batching.sparse_batch
    unbatch = batching.unbatch
    rebatch = batching.rebatch
    window = grouping.window
    group_by_window = grouping.group_by_window
    bucket_by_sequence_length = grouping.bucket_by_sequence_length

    def __init__(self, variant_tensor: Any) -> None:
        raise TypeError("Make a dataset with a source such as Dataset.from_tensor_slices or from_generator.")

    def __iter__(self) -> Iterator:
        return Iterator._over(self)

    def _graph_loop(self) -> Any:
        return iter(self)._graph_loop()

    def _graph_builtin(self, builtin: Any, *args: Any, **kwargs: Any) -> Any:
        """What Python's functions of iterables stand for under AutoGraph."""
        given = [x._rest() if isinstance(x, Iterator) else x for x in args]
        if builtin is enumerate:
            return given[0].enumerate(*given[1:], **kwargs)
        sources = given if builtin is zip else given[1:]
        if builtin is next or kwargs or not all(isinstance(x, DatasetV2) for x in sources):
            return NotImplemented
        if builtin is filter:
            return given[1].filter(given[0])
        zipped = DatasetV2.zip(tuple(sources))
        return zipped if builtin is zip else zipped.map(given[0])

    def as_numpy_iterator(self) -> NumpyIterator:
        """A pass over the elements, as read-only NumPy arrays."""
        if context.in_function:
            raise RuntimeError("as_numpy_iterator works only eagerly. In tf.function, loop over the dataset.")
        for leaf in self._layout.leaves:
            if isinstance(leaf, DatasetSpec):
                raise TypeError("as_numpy_iterator cannot give datasets. Use flat_map, or a plain loop.")
        return NumpyIterator(self)

    def cardinality(self) -> Tensor:
        """The number of elements, or INFINITE_CARDINALITY, or UNKNOWN_CARDINALITY."""
        spec = TensorSpec([], dtypes.int64)
        return on_host("Dataset.cardinality", lambda source: [source.size], [self._handle], [spec])[0]

    def __len__(self) -> int:
        if context.in_function:
            raise TypeError("len(dataset) works only eagerly. Use dataset.cardinality().")
        size = int(self.cardinality())
        if size < 0:
            raise TypeError(f"The dataset {'is infinite' if size == INFINITE else 'length is unknown'}.")
        return size

    def __bool__(self) -> bool:
        return True

    def get_single_element(self, name: str | None = None) -> Any:
        """The element of a dataset that has exactly one."""
        layout = self._layout
        return layout.rebuild(
            on_host("get_single_element", _only_element, [self._handle], layout.specs, True)
        )

    def apply(self, transformation_func: Callable[["DatasetV2"], "DatasetV2"]) -> "DatasetV2":
        """`transformation_func(self)`."""
        result = transformation_func(self)
        check_dataset("apply", "the function's result", result)
        return result

    def options(self) -> Options:
        """The options that were set on this dataset and on those that it was made from."""
        return (self._options or Options())._read_only()

    def with_options(self, options: Options, name: str | None = None) -> "DatasetV2":
        """The same elements, with `options` merged into the dataset's own."""
        result = build("Options", self._layout, lambda source: source, self)
        result._options = self.options().merge(options)
        return result


DatasetSpec.value_type = DatasetV2
