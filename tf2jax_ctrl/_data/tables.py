"""Lookup tables that are filled from datasets."""

import numpy as np

from tf2jax_ctrl._core.context import outside_traces
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._data.cursor import Cursor
from tf2jax_ctrl._data.dataset import DatasetV2
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._io.lookup.initializers import KeyValueTensorInitializer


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
