"""Looking up rows of an embedding table."""

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import composed
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import index_tensor
from tf2jax_ctrl._ops.array.gathering import gather
from tf2jax_ctrl._ops.array.joining import concat
from tf2jax_ctrl._ops.math.clipping import clip_by_norm


@composed("nn.embedding_lookup")
def embedding_lookup(
    params: TensorLike, ids: TensorLike, max_norm: TensorLike = None, name: str | None = None
) -> Tensor:
    """The rows of a table at `ids`, each scaled down to at most `max_norm`.

    A list is the table in shards, each holding the next run of rows.
    """
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("embedding_lookup: params must be a tensor, or a list of at least one.")
    table = concat(params, 0) if isinstance(params, list) else convert_to_tensor(params)
    ids = index_tensor("embedding_lookup", ids)
    rows = gather(table, ids)
    if max_norm is None:
        return rows
    if rows.ndim is None:
        return clip_by_norm(rows, max_norm, array.range(array.rank(ids), array.rank(rows)))
    return clip_by_norm(rows, max_norm, list(range(ids.ndim, rows.ndim)))
