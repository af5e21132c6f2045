"""The sparse ops whose parameters were different in TensorFlow 1."""

import functools
import inspect
from typing import Any

from tf2jax_ctrl._compat.v1.respelling import respelled
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.nn import ctc, sparse_embeddings
from tf2jax_ctrl._ops.sparse import arithmetic, layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse

_REDUCTION = "sp_input axis keepdims reduction_axes>axis keep_dims>keepdims"

add = respelled(arithmetic.add, "a b threshold thresh>threshold")
concat = respelled(
    layout.concat,
    "axis sp_inputs name expand_nonconcat_dim>expand_nonconcat_dims concat_dim>axis expand_nonconcat_dims",
)
reduce_sum = respelled(arithmetic.reduce_sum, _REDUCTION)
reduce_max = respelled(arithmetic.reduce_max, _REDUCTION)
segment_sum, segment_mean, segment_sqrt_n = (
    respelled(op, "data indices segment_ids name num_segments sparse_gradient")
    for op in (arithmetic.segment_sum, arithmetic.segment_mean, arithmetic.segment_sqrt_n)
)


def _giving_entries(op: Any) -> Any:
    return respelled(functools.wraps(op)(functools.partial(op, output_is_sparse=True)), _REDUCTION)


reduce_sum_sparse = _giving_entries(arithmetic.reduce_sum)
reduce_max_sparse = _giving_entries(arithmetic.reduce_max)


def split(
    keyword_required: None = None,
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
    split_dim: TensorLike = None,
) -> list[SparseTensor]:
    """`tf.sparse.split`, by keywords only."""
    if keyword_required is not None:
        raise ValueError("sparse_split takes only keyword arguments.")
    return layout.split(sp_input, num_split, split_dim if axis is None else axis)


def _unsharded(lookup: Any, table: str, parameters: str) -> Any:
    """The order of ids among shards is all that `partition_strategy` changes, so one table needs none."""
    plain = respelled(lookup, parameters.replace("partition_strategy", "partition_strategy>"))

    @functools.wraps(plain)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        given = inspect.signature(plain).bind(*args, **kwargs).arguments
        if (
            isinstance(given[table], list)
            and len(given[table]) > 1
            and given.get("partition_strategy") != "div"
        ):
            raise NotImplementedError(
                f'{lookup.__name__}: for a sharded table, pass partition_strategy="div".'
            )
        return plain(*args, **kwargs)

    return call


embedding_lookup_sparse = _unsharded(
    sparse_embeddings.embedding_lookup_sparse,
    "params",
    "params sp_ids sp_weights partition_strategy name combiner max_norm allow_fast_lookup",
)
safe_embedding_lookup_sparse = _unsharded(
    sparse_embeddings.safe_embedding_lookup_sparse,
    "embedding_weights",
    "embedding_weights sparse_ids sparse_weights combiner default_id name partition_strategy max_norm "
    "allow_fast_lookup",
)


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """`tf.sparse.to_dense` from the parts. One value may stand for all, and indices may be flat."""
    indices, values = math.cast(sparse_indices, sizes.INT64), convert_to_tensor(sparse_values)
    if indices.shape.rank in (0, 1):
        indices = array.reshape(indices, [-1, 1])
    elif indices.shape.rank is None:
        indices = array.reshape(indices, [-1, array.size(output_shape)])
    values = array.broadcast_to(values, [sizes.dim(indices)])
    sparse = SparseTensor(indices, values, sizes.as_sizes(output_shape))
    return layout.to_dense(sparse, default_value, validate_indices)


def ctc_loss(
    labels: SparseTensor,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Tensor:
    """`tf.nn.ctc_loss` for sparse labels, with the last class as the blank."""
    if preprocess_collapse_repeated or not ctc_merge_repeated or ignore_longer_outputs_than_inputs:
        raise NotImplementedError(
            "v1.nn.ctc_loss takes only the defaults of preprocess_collapse_repeated, ctc_merge_repeated and "
            "ignore_longer_outputs_than_inputs. Collapse or filter the labels first."
        )
    given = logits if inputs is None else inputs
    return ctc.ctc_loss(
        as_sparse("ctc_loss", labels), given, None, sequence_length, time_major, blank_index=-1
    )
