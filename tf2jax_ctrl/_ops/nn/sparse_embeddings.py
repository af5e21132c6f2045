"""Combining the embeddings of the ids in each row of a sparse or ragged tensor."""

import math as pymath
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.math import segments
from tf2jax_ctrl._ops.nn.embeddings import embedding_lookup
from tf2jax_ctrl._ops.ragged.tensor import is_ragged, nrows_of
from tf2jax_ctrl._ops.sizes import Size
from tf2jax_ctrl._ops.sparse.layout import raveled
from tf2jax_ctrl._ops.sparse.tensor import as_sparse


def _weights(op: str, ids: Any, weights: Any) -> Tensor | None:
    if weights is None:
        return None
    if type(weights) is not type(ids):
        raise TypeError(f"{op}: the weights must be None or, like the ids, a {type(ids).__name__}.")
    ids.values.shape.assert_is_compatible_with(weights.values.shape)
    return weights.values


def _host_is_available() -> bool:
    """Distinct ids are found on the host. Under the user's `jax.jit`, each repeat is looked up again."""
    return context.graph is not None or can_run_op_by_op()


def _in_order_of_appearance(ids: np.ndarray) -> list[np.ndarray]:
    """The distinct ids, and the place of each id among them."""
    distinct, first, places = np.unique(ids, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return [distinct[order], np.argsort(order)[places]]


def _with_defaults(
    ids: np.ndarray, rows: np.ndarray, count: np.ndarray, default: np.ndarray
) -> list[np.ndarray]:
    """The distinct ids, with `default` in each empty row, and the places of the ids and of the defaults.

    An id in row -1 is left out. Its place, like that of a default that is not needed, is 0.
    """
    kept, empty = np.flatnonzero(rows >= 0), np.setdiff1d(np.arange(int(count)), rows)
    order = np.argsort(np.concatenate([rows[kept], empty]), kind="stable")
    distinct, sorted_places = _in_order_of_appearance(
        np.append(ids[kept], np.full(len(empty), default))[order]
    )
    places = np.zeros(len(ids) + count, np.int64)
    places[np.concatenate([kept, len(ids) + empty])[order]] = sorted_places
    return [distinct, places[: len(ids)], places[len(ids) :]]


def _per_row(vector: Tensor, like: Tensor) -> Tensor:
    return vector[(..., *[None] * (sizes.rank_of("An embedding", like) - 1))]


def _combine(
    op: str, found: Tensor, weights: Tensor | None, rows: Tensor, count: Size, combiner: Any
) -> Tensor:
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f"{op}: combiner must be 'mean', 'sqrtn' or 'sum', not {combiner!r}.")
    wide = dtypes.float32 if found.dtype in (dtypes.float16, dtypes.bfloat16) else found.dtype
    weights = _per_row(array.ones_like(rows, wide) if weights is None else math.cast(weights, wide), found)
    total = segments.unsorted_segment_sum(math.cast(found, wide) * weights, rows, count)
    if combiner != "sum":
        scale = segments.unsorted_segment_sum(
            weights * weights if combiner == "sqrtn" else weights, rows, count
        )
        total = math.divide_no_nan(total, math.sqrt(scale) if combiner == "sqrtn" else scale)
    return math.cast(total, found.dtype)


def embedding_lookup_sparse(
    params: TensorLike,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The weighted "mean", "sum" or "sqrtn" for each row, up to the last that has an id.

    `allow_fast_lookup` is a hint with no effect.
    """
    op = "embedding_lookup_sparse"
    rows = sp_ids.value_rowids() if is_ragged(sp_ids) else as_sparse(op, sp_ids).indices[:, 0]
    sizes.require(rows[1:] >= rows[:-1], f"{op}: the ids are out of order. Use tf.sparse.reorder.")
    ids = index_tensor(op, sp_ids.values)
    if _host_is_available():  # the gradient then has one row for each id, as TensorFlow's does
        distinct, places = sizes.positions(op, _in_order_of_appearance, [ids], [None], ids.shape)
        found = array.gather(embedding_lookup(params, distinct, max_norm), places)
    else:
        found = embedding_lookup(params, ids, max_norm)
    return _combine(op, found, _weights(op, sp_ids, sp_weights), rows, sizes.longest(rows + 1), combiner)


def safe_embedding_lookup_sparse(
    embedding_weights: TensorLike,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: TensorLike = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The same over the last axis. Negative ids are left out, as are weights <= 0 except for "sum".

    A row with no id left gives the embedding of `default_id`, or zeros.
    """
    op = "safe_embedding_lookup_sparse"
    if is_ragged(sparse_ids):
        outer, rows = [nrows_of(sparse_ids)], sparse_ids.value_rowids()
    else:
        outer = as_sparse(op, sparse_ids)._sizes(op)[:-1]
        rows = raveled(sparse_ids.indices[:, :-1], outer)
    ids, weights, count = (
        index_tensor(op, sparse_ids.values),
        _weights(op, sparse_ids, sparse_weights),
        pymath.prod(outer),
    )
    valid = ids >= 0 if weights is None or combiner == "sum" else (ids >= 0) & (weights > 0)
    # A segment sum drops the rows numbered -1.
    rows = array.where(valid, rows, -array.ones_like(rows))
    default = math.cast(0 if default_id is None else default_id, ids.dtype)
    if _host_is_available():
        given, shapes = [ids, rows, count, default], ([None], ids.shape, [sizes.known(count)])
        wanted, places, defaults = sizes.positions(op, _with_defaults, given, *shapes)
    else:
        wanted = array.concat([array.where(valid, ids, default), [default]], 0)
        places, defaults = sizes.iota(sizes.dim(ids)), sizes.as_tensor([sizes.dim(ids)])
    table = embedding_lookup(embedding_weights, wanted, max_norm)
    result = _combine(op, array.gather(table, places), weights, rows, count, combiner)
    if default_id is not None:
        filled = segments.unsorted_segment_sum(array.ones_like(rows), rows, count) > 0
        result = array.where(_per_row(filled, result), result, array.gather(table, defaults))
    return sizes.reshaped(result, [*outer, *sizes.dims(result)[1:]])
