"""Feature crosses: for each row, every way to take one item from each input, joined or hashed."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, as_rows, as_values, is_ragged
from tf2jax_ctrl._ops.sizes import INT64, require_same, splits_of
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse, is_sparse
from tf2jax_ctrl._ops.strings.hashes import farmhash

Item = bytes | int
_HASH_KEY, _MULTIPLIER, _WORD = 0xDECAFCAFFE, 0xC6A4A7935BD1E995, 2**64


def _column(op: str, value: Any) -> RaggedTensor:
    value = as_sparse(op, value) if is_sparse(value) else as_values(value)
    if not (value.dtype.is_integer or value.dtype is dtypes.string):
        raise ValueError(f"{op} takes integers and strings, not {value.dtype.name}. Use tf.cast.")
    if not value.shape.is_compatible_with([None, None]):
        raise invalid_argument(f"{op}: each input needs two axes, but one has the shape {value.shape}.")
    if isinstance(value, SparseTensor):
        return RaggedTensor.from_value_rowids(value.values, value.indices[:, 0], value._sizes(op)[0])
    return as_rows(value)


@dataclasses.dataclass(frozen=True)
class Crossing:
    """Runs on the host, on the inputs' values, then their row splits, and last any separator."""

    count: int
    hashing: tuple[int, int] | None  # the number of buckets and the key

    def __call__(self, *arrays: np.ndarray) -> list[Any]:
        values, splits = arrays[: self.count], arrays[self.count : 2 * self.count]
        combine = (
            functools.partial(_hashed, *self.hashing)
            if self.hashing
            else functools.partial(_joined, arrays[-1].item())
        )
        rows = [[row.tolist() for row in np.split(flat, ends[1:])[:-1]] for flat, ends in zip(values, splits)]
        found = [list(map(combine, itertools.product(*row))) for row in zip(*rows)]
        flat = [*itertools.chain(*found)]
        joined = np.array(flat, np.int64) if self.hashing else text.from_items(flat, [len(flat)])
        return [joined, splits_of(np.array([len(row) for row in found]))]


def _cross(op: str, inputs: Any, hashing: tuple[int, int] | None, *separator: Tensor) -> RaggedTensor:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError(f"{op}: inputs must be a list of at least one tensor.")
    columns = [_column(op, value) for value in inputs]
    for column in columns:
        require_same(
            columns[0].nrows(INT64), column.nrows(INT64), f"{op}: the inputs must have one batch size."
        )
    narrow = {value.row_splits.dtype for value in inputs if is_ragged(value)} == {dtypes.int32}
    specs = [
        TensorSpec([None], INT64 if hashing else dtypes.string),
        TensorSpec(columns[0].row_splits.shape, dtypes.int32 if narrow else INT64),
    ]
    tensors = [*(column.values for column in columns), *(column.row_splits for column in columns), *separator]
    values, splits = on_host(op, Crossing(len(columns), hashing), tensors, specs)
    return RaggedTensor.from_row_splits(values, splits, validate=False)


def _joined(separator: bytes, items: Sequence[Item]) -> bytes:
    return separator.join(item if isinstance(item, bytes) else b"%d" % item for item in items)


def _scrambled(word: int) -> int:
    word = word * _MULTIPLIER % _WORD
    return word ^ word >> 47


def _hashed(num_buckets: int, hash_key: int, items: Sequence[Item]) -> int:
    """TensorFlow's chain of fingerprints."""
    state = hash_key % _WORD
    for item in items:
        if isinstance(item, bytes):
            item = farmhash()(item)
        state = _scrambled(_scrambled(state ^ _MULTIPLIER ^ _scrambled(int(item)) * _MULTIPLIER))
    return state % (num_buckets if num_buckets > 0 else 2**63 - 1)


def as_in_graphs(inputs: Sequence[Any], hashed_output: bool, num_buckets: int, hash_key: int) -> RaggedTensor:
    """With the attributes of TensorFlow's ops, in which a key of zero is not the default one."""
    return _cross("cross", inputs, (num_buckets, hash_key)) if hashed_output else cross(inputs)


def cross(inputs: Sequence[Any], name: str | None = None) -> RaggedTensor:
    """Each row's crosses as strings such as `a_X_b`. An input is a dense, ragged or sparse matrix."""
    return _cross("ragged.cross", inputs, None, convert_to_tensor("_X_"))


def cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> RaggedTensor:
    """The hash of each cross, modulo `num_buckets` if that is positive."""
    return _cross("cross_hashed", inputs, (num_buckets, hash_key or _HASH_KEY))


def _sparse_first(inputs: Any) -> Any:
    return (
        sorted(inputs, key=lambda value: not is_sparse(value)) if isinstance(inputs, list | tuple) else inputs
    )


def sparse_cross(inputs: Sequence[Any], name: str | None = None, separator: Any = None) -> SparseTensor:
    """Each row's crosses as strings. As in TensorFlow, the sparse inputs come before the dense ones."""
    separator = convert_to_tensor("_X_" if separator is None else separator, dtypes.string)
    return _cross("sparse.cross", _sparse_first(inputs), None, separator).to_sparse()


def sparse_cross_hashed(
    inputs: Sequence[Any], num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """The hash of each of those crosses, modulo `num_buckets` if that is positive."""
    return cross_hashed(_sparse_first(inputs), num_buckets, hash_key).to_sparse()
