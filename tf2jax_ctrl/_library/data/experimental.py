"""`tf.data.experimental`: mostly older spellings of `Dataset`'s methods, as functions for `apply`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import devices, dtypes
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.data import grouping, sequencing
from tf2jax_ctrl._library.data.applying import Plain, mapped
from tf2jax_ctrl._library.data.base import AUTOTUNE, build, integer
from tf2jax_ctrl._library.data.cursor import element_at
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.elements import Element
from tf2jax_ctrl._library.data.iterator import Iterator
from tf2jax_ctrl._library.data.optional import Optional
from tf2jax_ctrl._library.data.pipeline import UNKNOWN, Pipeline

Function = Callable[..., Any]
Transformation = Callable[[DatasetV2], DatasetV2]


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> DatasetV2:
    return DatasetV2.counter(start, step, dtype)


class RandomDataset(DatasetV2):
    """`Dataset.random`."""

    def __init__(
        self, seed: Any = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
    ) -> None:
        self._become(DatasetV2.random(seed, rerandomize_each_iteration))


def choose_from_datasets(
    datasets: Sequence[DatasetV2], choice_dataset: DatasetV2, stop_on_empty_dataset: bool = False
) -> DatasetV2:
    return DatasetV2.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(
    datasets: Sequence[DatasetV2], weights: Any = None, seed: Any = None, stop_on_empty_dataset: bool = False
) -> DatasetV2:
    return DatasetV2.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def cardinality(dataset: DatasetV2) -> Tensor:
    return dataset.cardinality()


def get_single_element(dataset: DatasetV2) -> Any:
    return dataset.get_single_element()


def get_next_as_optional(iterator: Iterator) -> Optional:
    return iterator.get_next_as_optional()


def get_structure(dataset_or_iterator: Any) -> Any:
    if not hasattr(dataset_or_iterator, "element_spec"):
        raise TypeError(f"get_structure needs a dataset or an iterator, not {dataset_or_iterator!r}.")
    return dataset_or_iterator.element_spec


def at(dataset: DatasetV2, index: Any) -> Any:
    """The element at `index` of a dataset of known length. A shuffle keeps one order for all such calls."""

    def find(source: Pipeline, index: np.ndarray) -> Element:
        if source.size < 0:
            kind = _errors.UnimplementedError if source.size == UNKNOWN else _errors.FailedPreconditionError
            raise kind(None, None, "at needs a dataset of known, finite length.")
        if not 0 <= index < source.size:
            raise _errors.OutOfRangeError(None, None, f"at: index {index} is not in [0, {source.size}).")
        return element_at(source, int(index))

    layout, inputs = dataset._layout, [dataset._handle, integer("at", "index", index)]
    return layout.rebuild(on_host("tf.data.experimental.at", find, inputs, layout.specs, True))


def save(
    dataset: DatasetV2,
    path: Any,
    compression: str | None = None,
    shard_func: Function | None = None,
    checkpoint_args: Any = None,
) -> None:
    dataset.save(path, compression, shard_func, checkpoint_args)


def load(
    path: Any, element_spec: Any = None, compression: str | None = None, reader_func: Function | None = None
) -> DatasetV2:
    return DatasetV2.load(path, element_spec, compression, reader_func)


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    """Gives a dataset a known length. A pass that finds another raises FailedPreconditionError."""
    return lambda dataset: sequencing.assert_cardinality(dataset, expected_cardinality)


def bucket_by_sequence_length(
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
) -> Transformation:
    buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
    padding = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
    return lambda dataset: dataset.bucket_by_sequence_length(*buckets, *padding, drop_remainder)


def copy_to_device(target_device: str, source_device: str = "/cpu:0") -> Transformation:
    """Puts each element's numbers on a device. It must be the last stage, but for `prefetch`."""
    is_host = devices.full_name(target_device).endswith(devices.CPU)

    def make(source: Pipeline) -> Pipeline:
        if is_host or not _config.on_jax() or (device := devices.find(target_device)) is None:
            return source

        def upload(element: Element) -> Element:
            with runtime().jax.default_device(device):
                is_array = [isinstance(x, np.ndarray) and not x.dtype.hasobject for x in element]
                return [runtime().to_device(x) if flag else x for x, flag in zip(element, is_array)]

        return mapped(source, Plain(upload))

    return lambda dataset: build("CopyToDevice", dataset._layout, make, dataset)


def prefetch_to_device(device: str, buffer_size: Any = None) -> Transformation:
    """Has a thread put elements on a device before they are asked for."""
    return lambda dataset: dataset.apply(copy_to_device(device)).prefetch(buffer_size)


def dense_to_ragged_batch(
    batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = dtypes.int64
) -> Transformation:
    return lambda dataset: dataset.ragged_batch(batch_size, drop_remainder, row_splits_dtype)


def dense_to_sparse_batch(batch_size: Any, row_shape: Any) -> Transformation:
    return lambda dataset: dataset.sparse_batch(batch_size, row_shape)


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def group_by_reducer(key_func: Function, reducer: grouping.Reducer) -> Transformation:
    """One element for each int64 key, in the keys' order: what `reducer` makes of the elements with it."""
    return lambda dataset: grouping.group_by_reducer(dataset, key_func, reducer)


def group_by_window(
    key_func: Function, reduce_func: Function, window_size: Any = None, window_size_func: Any = None
) -> Transformation:
    return lambda dataset: dataset.group_by_window(key_func, reduce_func, window_size, window_size_func)


def ignore_errors(log_warning: bool = False) -> Transformation:
    return lambda dataset: dataset.ignore_errors(log_warning)


def map_and_batch(
    map_func: Function,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("map_and_batch: pass num_parallel_batches or num_parallel_calls, not both.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def pad_to_cardinality(cardinality: Any, mask_key: str = "valid") -> Transformation:
    """Appends elements of zeros up to that length. Elements are dicts, and `mask_key` marks the real ones."""

    def pad(dataset: DatasetV2) -> DatasetV2:
        layout, size = dataset._layout, int(dataset.cardinality())
        if not isinstance(layout.spec, Mapping):
            raise ValueError(f"pad_to_cardinality needs elements that are dicts, not {layout.spec}.")
        if not 0 <= size <= cardinality:
            raise ValueError(f"pad_to_cardinality needs a known length of at most {cardinality}, not {size}.")
        zeros = layout.rebuild([filled([n or 0 for n in spec.shape], 0, spec.dtype) for spec in layout.specs])
        padding = DatasetV2.from_tensors({**zeros, mask_key: False}).repeat(cardinality - size)
        return dataset.map(lambda element: {**element, mask_key: True}).concatenate(padding)

    return pad


def parallel_interleave(
    map_func: Function,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, AUTOTUNE)


def rejection_resample(
    class_func: Function, target_dist: Any, initial_dist: Any = None, seed: int | None = None
) -> Transformation:
    return lambda dataset: dataset.rejection_resample(class_func, target_dist, initial_dist, seed)


def scan(initial_state: Any, scan_func: Function) -> Transformation:
    return lambda dataset: dataset.scan(initial_state, scan_func)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def take_while(predicate: Function) -> Transformation:
    return lambda dataset: dataset.take_while(predicate)


def unbatch() -> Transformation:
    return lambda dataset: dataset.unbatch()


def unique() -> Transformation:
    return lambda dataset: dataset.unique()
