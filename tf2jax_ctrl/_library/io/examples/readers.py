"""For each kind of feature, the arrays that it is read into, and the value that is built of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.io.examples import columns
from tf2jax_ctrl._library.io.examples.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor
from tf2jax_ctrl._ops.strings.common import bad_value

Batch = tuple[int | None, ...]  # the shape of the records: that of a scalar or of a vector


class Source(NamedTuple):
    """The parsed records. Each has a map from a key to a Feature, or for sequences to a FeatureList."""

    maps: Sequence[Any]
    batched: bool
    sequences: bool

    def steps(self, key: str) -> list[np.ndarray]:
        """The length of each record's sequence, in a list that is empty if there are no sequences."""
        return [columns.lengths(self._lists(key))] if self.sequences else []

    def _lists(self, key: str) -> list[Any]:
        return [each[key].feature if key in each else () for each in self.maps]

    def cells(self, key: str, dtype: DType) -> columns.Cells:
        if self.sequences:
            return columns.cells(key, [step for steps in self._lists(key) for step in steps], dtype)
        return columns.cells(key, [each.get(key) for each in self.maps], dtype)

    def dense(self, array: np.ndarray) -> np.ndarray:
        return array if self.batched else array[0, ...]

    def sparse(self, indices: np.ndarray, values: np.ndarray, shape: Sequence[int]) -> list[np.ndarray]:
        first = int(not self.batched)
        return [indices[:, first:], values, np.array(shape[first:], np.int64)]


class Reader(NamedTuple):
    read: Callable[..., list[np.ndarray]]  # takes a Source and the arrays of `inputs`
    specs: list[TensorSpec]
    build: Callable[..., Any] = lambda tensor: tensor
    inputs: Sequence[Tensor] = ()

    def specs_for_any_rank(self) -> list[TensorSpec]:
        """For records that may be a scalar or a vector. A sparse tensor's parts keep their ranks."""
        sparse = self.build is SparseTensor
        return [TensorSpec([None] * len(spec.shape) if sparse else None, spec.dtype) for spec in self.specs]


def _dtype(key: str, feature: Any) -> DType:
    if feature.dtype is None:
        raise ValueError(f"Feature {key!r} needs a dtype.")
    if (dtype := dtypes.as_dtype(feature.dtype)) not in columns.KINDS:
        raise invalid_dtype(
            f"Feature {key!r} must be float32, int64 or string, not {dtype.name}. Cast it afterwards."
        )
    return dtype


def _shape(key: str, feature: Any) -> tuple[int, ...]:
    if not (shape := TensorShape(feature.shape)).is_fully_defined():
        raise ValueError(f"Feature {key!r} needs a known shape, not {shape}. See FixedLenSequenceFeature.")
    return tuple(shape)


def _default(feature: Any, dtype: DType) -> list[Tensor]:
    return [] if feature.default_value is None else [convert_to_tensor(feature.default_value, dtype)]


def _zero(dtype: DType) -> Any:
    return b"" if dtype is dtypes.string else 0


def _fixed(key: str, feature: FixedLenFeature, batch: Batch) -> Reader:
    dtype, shape = _dtype(key, feature), _shape(key, feature)

    def read(source: Source, default: np.ndarray | None = None) -> list[np.ndarray]:
        return [source.dense(columns.fixed(key, source.cells(key, dtype), dtype, shape, default))]

    return Reader(read, [TensorSpec(batch + shape, dtype)], inputs=_default(feature, dtype))


def _padded(key: str, feature: FixedLenSequenceFeature, batch: Batch) -> Reader:
    dtype, shape = _dtype(key, feature), _shape(key, feature)
    if not feature.allow_missing:
        raise ValueError(
            f"Feature {key!r}: in an Example, a FixedLenSequenceFeature needs allow_missing=True."
        )

    def read(source: Source, padding: np.ndarray | None = None) -> list[np.ndarray]:
        cells = source.cells(key, dtype)
        counts, rest = np.divmod(columns.lengths(cells), max(math.prod(shape), 1))
        if rest.any() or (padding is not None and padding.size != 1):
            raise bad_value(
                f"Feature {key!r} needs whole elements of shape {list(shape)}, and a scalar default."
            )
        rows = columns.values(cells, dtype).reshape(counts.sum(), *shape)
        return [
            source.dense(columns.padded(rows, counts, _zero(dtype) if padding is None else padding.item()))
        ]

    return Reader(read, [TensorSpec((*batch, None, *shape), dtype)], inputs=_default(feature, dtype))


def _steps(key: str, feature: FixedLenSequenceFeature, batch: Batch) -> Reader:
    """It builds a pair: the padded steps, and how many each record has."""
    dtype, shape = _dtype(key, feature), _shape(key, feature)
    if feature.default_value is not None:
        raise ValueError(f"Feature {key!r}: a sequence is padded with zeros, so it takes no default_value.")

    def read(source: Source) -> list[np.ndarray]:
        if not (feature.allow_missing or all(key in each for each in source.maps)):
            raise bad_value(
                f"Feature list {key!r} is required, but a record lacks it. Pass allow_missing=True."
            )
        rows, (counts,) = columns.fixed(key, source.cells(key, dtype), dtype, shape, None), source.steps(key)
        return [source.dense(columns.padded(rows, counts, _zero(dtype))), source.dense(counts)]

    specs = [TensorSpec((*batch, None, *shape), dtype), TensorSpec(batch, dtypes.int64)]
    return Reader(read, specs, lambda *pair: pair)


def _sparse_reader(read: Callable[[Source], list[np.ndarray]], dtype: DType, rank: int) -> Reader:
    specs = [
        TensorSpec([None, rank], dtypes.int64),
        TensorSpec([None], dtype),
        TensorSpec([rank], dtypes.int64),
    ]
    return Reader(read, specs, SparseTensor)


def _variable(key: str, feature: VarLenFeature, batch: Batch, sequences: bool) -> Reader:
    dtype = _dtype(key, feature)

    def read(source: Source) -> list[np.ndarray]:
        cells = source.cells(key, dtype)
        indices, shape = columns.coordinates([*source.steps(key), columns.lengths(cells)])
        return source.sparse(indices, columns.values(cells, dtype), shape)

    return _sparse_reader(read, dtype, len(batch) + sequences + 1)


def _sparse(key: str, feature: SparseFeature, batch: Batch) -> Reader:
    dtype, sizes = _dtype(key, feature), np.atleast_1d(feature.size).tolist()
    index_keys = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
    if not (index_keys and feature.value_key and feature.size and len(index_keys) == len(sizes)):
        raise ValueError(f"Feature {key!r} needs a value_key, and a size for each index_key.")

    def read(source: Source) -> list[np.ndarray]:
        cells, axes = (
            source.cells(feature.value_key, dtype),
            [source.cells(k, dtypes.int64) for k in index_keys],
        )
        counts = columns.lengths(cells)
        if any((columns.lengths(axis) != counts).any() for axis in axes):
            raise bad_value(f"Feature {key!r} needs as many of each of {index_keys} as it has values.")
        records = np.repeat(np.arange(len(counts)), counts)
        indices = np.column_stack([records, *(columns.values(axis, dtypes.int64) for axis in axes)])
        order = slice(None) if feature.already_sorted else np.lexsort(indices.T[::-1])
        return source.sparse(indices[order], columns.values(cells, dtype)[order], [len(counts), *sizes])

    return _sparse_reader(read, dtype, len(batch) + len(sizes))


def _row_lengths(partition: Any, cell: Sequence[int], count: int) -> np.ndarray:
    """How one cell's partition divides `count` values, or rows."""
    numbers: Any = np.array(cell, np.int64)
    if isinstance(partition, RaggedFeature.ValueRowIds):
        valid = bool((np.diff(numbers, prepend=0) >= 0).all())
        check_allocation("parse_example", [int(numbers.max(initial=0))], dtypes.int64)
        lengths: Any = np.bincount(numbers if valid else numbers[:0])
    elif isinstance(partition, RaggedFeature.RowLengths):
        valid, lengths = True, numbers
    elif isinstance(partition, RaggedFeature.RowLimits):
        valid, lengths = True, np.diff(numbers, prepend=0)
    else:
        ends = [count] * isinstance(partition, RaggedFeature.RowStarts)
        valid, lengths = not numbers[:1].any(), np.diff(np.array([*numbers, *ends], np.int64))
    if not valid or (lengths < 0).any() or sum(lengths.tolist()) != count:
        raise bad_value(f"{partition} is {numbers}, which does not divide {count} values into rows.")
    return lengths


def _ragged(key: str, feature: RaggedFeature, batch: Batch, sequences: bool) -> Reader:
    value_key, inner_first = feature.value_key or key, list(reversed(feature.partitions))
    uniform = RaggedFeature.UniformRowLength
    # Uniform partitions that are inside all ragged ones are axes of the values.
    inner: list[int] = []
    while inner_first and isinstance(inner_first[0], uniform):
        inner.insert(0, inner_first.pop(0).length)

    def divided(counts: np.ndarray, length: int) -> np.ndarray:
        if length < 1 or (counts % length).any():
            raise bad_value(f"Feature {key!r} has {counts} values, which do not make rows of {length}.")
        return counts // length

    def read(source: Source) -> list[np.ndarray]:
        cells, levels = source.cells(value_key, feature.dtype), []
        counts = divided(columns.lengths(cells), math.prod(inner))
        for partition in inner_first:
            if isinstance(partition, uniform):
                counts = divided(counts, partition.length)
                continue
            if not np.array_equal(source.steps(partition.key), source.steps(value_key)):
                raise bad_value(
                    f"Feature lists {partition.key!r} and {value_key!r} must have the same lengths."
                )
            given = source.cells(partition.key, dtypes.int64)
            rows = [_row_lengths(partition, cell or (), count) for cell, count in zip(given, counts.tolist())]
            levels.append(np.concatenate([counts[:0], *rows]))
            counts = np.array([*map(len, rows)], np.int64)
        outer = [counts, *source.steps(value_key)][: len(batch) + sequences]
        splits = [np.cumsum([0, *lengths.tolist()]) for lengths in levels + outer]
        return [columns.values(cells, feature.dtype).reshape(-1, *inner), *splits]

    def build(values: Any, *splits: Tensor) -> Any:
        pending = list(splits)
        for partition in [*inner_first, *[None] * (len(batch) + sequences)]:
            if isinstance(partition, uniform):
                length = convert_to_tensor(partition.length, feature.row_splits_dtype)
                values = RaggedTensor.from_uniform_row_length(values, length, validate=False)
            else:
                values = RaggedTensor.from_row_splits(values, pending.pop(0), validate=False)
        return values

    unknown = sum(not isinstance(partition, uniform) for partition in inner_first) + sequences
    sizes = [None] * unknown + [size if size is None else size + 1 for size in batch]
    specs = [TensorSpec([size], feature.row_splits_dtype) for size in sizes]
    return Reader(read, [TensorSpec([None, *inner], feature.dtype), *specs], build)


def reader(key: str, feature: Any, batch: Batch, sequences: bool) -> Reader:
    if isinstance(feature, VarLenFeature):
        return _variable(key, feature, batch, sequences)
    if isinstance(feature, RaggedFeature):
        return _ragged(key, feature, batch, sequences)
    if isinstance(feature, FixedLenSequenceFeature):
        return (_steps if sequences else _padded)(key, feature, batch)
    if isinstance(feature, FixedLenFeature) and not sequences:
        return _fixed(key, feature, batch)
    if isinstance(feature, SparseFeature) and not sequences:
        return _sparse(key, feature, batch)
    raise ValueError(
        f"Feature {key!r} cannot be {feature!r} in {'a sequence' if sequences else 'an Example'}."
    )
