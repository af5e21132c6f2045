"""A sparse tensor as three strings: its indices, its values and its shape, each a TensorProto."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io.tensor_protos import parsed, serialized
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor
from tf2jax_ctrl._ops.strings.common import bad_value, computed, strings


def _parts(op: str, sp_input: Any, out_type: Any) -> tuple[Tensor, ...]:
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"{op} takes a SparseTensor, not {type(sp_input).__name__}.")
    if dtypes.as_dtype(out_type) is not dtypes.string:
        raise NotImplementedError(f"{op} gives strings only, since there are no variant tensors here.")
    return sp_input.indices, sp_input.values, sp_input.dense_shape


def _one(*arrays: np.ndarray) -> list[bytes]:
    return [*map(serialized, arrays)]


def serialize_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """The three strings."""
    return computed("serialize_sparse", _one, *_parts("serialize_sparse", sp_input, out_type), shape=[3])


def _many(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    if len(shape) < 2:
        raise bad_value(f"serialize_many_sparse needs two axes or more, not the shape {shape}.")
    order = np.argsort(indices[:, 0], kind="stable")
    bounds = np.searchsorted(indices[order, 0], np.arange(shape[0] + 1))
    if bounds[0] or bounds[-1] != len(order):
        raise bad_value(f"serialize_many_sparse: an index is outside the shape {shape}.")
    rows = [_one(indices[row, 1:], values[row], shape[1:]) for row in np.split(order, bounds)[1:-1]]
    return text.array(rows).reshape(-1, 3)


def serialize_many_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """Three strings for each slice along the first axis."""
    parts = _parts("serialize_many_sparse", sp_input, out_type)
    return computed("serialize_many_sparse", _many, *parts, shape=[None, 3])


def deserialize_many_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """One sparse tensor with a slice for each row of three strings, and room for the largest."""
    op, dtype = "deserialize_many_sparse", dtypes.as_dtype(dtype)

    def stacked(rows: np.ndarray) -> list[np.ndarray]:
        if rows.shape[1:] != (3,) or not len(rows):
            raise bad_value(f"{op} needs rows of three strings, not the shape {rows.shape}.")
        kinds = dtypes.int64, dtype, dtypes.int64
        indices, values, shapes = ([parsed(x, kind) for x in column] for column, kind in zip(rows.T, kinds))
        fits = all(
            i.shape == (*v.shape, *s.shape) and v.ndim == 1 for i, v, s in zip(indices, values, shapes)
        )
        if not fits or {s.shape for s in shapes} != {(shapes[0].size,)}:
            raise bad_value(f"{op}: the rows must be sparse tensors of one rank.")
        numbered = [np.insert(part, 0, number, 1) for number, part in enumerate(indices)]
        return [np.concatenate(numbered), np.concatenate(values), np.array([len(rows), *np.max(shapes, 0)])]

    specs = [
        TensorSpec([None, rank], dtypes.int64),
        TensorSpec([None], dtype),
        TensorSpec([rank], dtypes.int64),
    ]
    return SparseTensor(*on_host(op, stacked, [strings(op, serialized_sparse)], specs))
