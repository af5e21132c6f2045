"""Datasets of parsed `tf.train.Example` records."""

from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._library.data.base import AUTOTUNE
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.files import TFRecordDataset
from tf2jax_ctrl._library.io.examples.parsing import parse_example


def parse_example_dataset(
    features: Any, num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Callable[[DatasetV2], DatasetV2]:
    """Parses each batch of serialized Examples."""
    if not features:
        raise ValueError("parse_example_dataset needs a dict with at least one feature.")
    return lambda dataset: dataset.map(lambda batch: parse_example(batch, features), num_parallel_calls)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Callable[..., DatasetV2] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> DatasetV2:
    """Batches of the Examples in files, as a dict of features, paired with the label if there is one."""
    if label_key and label_key not in features:
        raise ValueError(f"label_key {label_key!r} is not one of the features {list(features)}.")

    def read(path: Any) -> DatasetV2:
        return (reader or TFRecordDataset)(path, *(reader_args or ()))

    def parse(batch: Any) -> Any:
        parsed = parse_example(batch, features)
        return (parsed, parsed.pop(label_key)) if label_key else parsed

    dataset = DatasetV2.list_files(file_pattern, shuffle, shuffle_seed).interleave(
        read, reader_num_threads or 1
    )
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    dataset = dataset.repeat(num_epochs).batch(batch_size, drop_final_batch or num_epochs is None).map(parse)
    return dataset.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
