"""Lookup tables that are filled from datasets."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._library.data.cursor import Cursor
from tf2jax_ctrl._library.data.dataset import DatasetV2
from tf2jax_ctrl._library.data.sequencing import assert_cardinality
from tf2jax_ctrl._library.io.lookup.initializers import KeyValueTensorInitializer
from tf2jax_ctrl._library.io.lookup.tables import FAST_HASH, LookupInterface, table_of


class DatasetInitializer(KeyValueTensorInitializer):
    """The entries of a table, from a dataset of pairs of scalars. It reads them at once."""

    def __init__(self, dataset: DatasetV2) -> None:
        layout, handle = dataset._layout, dataset._handle
        if not (layout.is_dense and [spec.shape.rank for spec in layout.specs] == [0, 0]):
            raise TypeError(f"A table is filled from pairs of scalars, not from {layout.spec}.")
        if not isinstance(handle, Handle):
            raise ValueError(
                "A table cannot be filled from a dataset that a tf.function makes. Make it outside."
            )
        with outside_traces():
            pairs = [[part.item() for part in pair] for pair in Cursor(handle.target)]
        columns = [np.array([pair[at] for pair in pairs], layout.specs[at].dtype._numpy) for at in range(2)]
        super().__init__(Tensor(columns[0]), Tensor(columns[1]))


def table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: Any = None,
    default_value: Any = None,
    hasher_spec: Any = FAST_HASH,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> LookupInterface:
    """A table of a dataset's pairs of key and value, or of exactly the first `vocab_size`."""
    if vocab_size is not None:
        if vocab_size < 1:
            raise ValueError(f"vocab_size must be at least 1, not {vocab_size}.")
        dataset = assert_cardinality(dataset.take(vocab_size), vocab_size)
    entries = DatasetInitializer(dataset)
    if default_value is None and not (entries.value_dtype.is_integer or entries.value_dtype.is_floating):
        raise ValueError(f"A table of {entries.value_dtype.name} values needs a default_value.")
    default = -1 if default_value is None else default_value
    return table_of(entries, num_oov_buckets, default, hasher_spec, key_dtype, name)


def index_table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: Any = None,
    default_value: Any = -1,
    hasher_spec: Any = FAST_HASH,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> LookupInterface:
    """A table from each element of a dataset to its place."""
    pairs = dataset.enumerate().map(lambda place, key: (key, place))
    return table_from_dataset(pairs, num_oov_buckets, vocab_size, default_value, hasher_spec, key_dtype, name)
