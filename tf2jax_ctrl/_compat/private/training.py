"""Private helpers that older training programs import."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.checkpoint import directory
from tf2jax_ctrl._library.distribute.strategy import get_replica_context, get_strategy
from tf2jax_ctrl._library.io.lookup.initializers import KeyValueTensorInitializer
from tf2jax_ctrl._library.io.lookup.tables import FAST_HASH, LookupInterface, table_of
from tf2jax_ctrl._ops import array, math


def assign_moving_average(
    variable: Any, value: TensorLike, decay: TensorLike, zero_debias: bool = True, name: str | None = None
) -> Any:
    """Moves `variable` the fraction `1 - decay` of the way to `value`."""
    if zero_debias:
        raise NotImplementedError(
            "assign_moving_average with zero_debias keeps hidden v1 variables, which are out of scope. "
            "Pass zero_debias=False, and divide the average by 1 - decay**steps."
        )
    share = math.cast(convert_to_tensor(1.0 - decay), variable.dtype)

    def update(strategy: Any, value: Any) -> Any:
        mean = strategy.extended.reduce_to("MEAN", value, variable)
        return strategy.extended.update(variable, lambda v, x: v.assign_sub((v - x) * share), (mean,))

    replica = get_replica_context()
    return replica.merge_call(update, (value,)) if replica else update(get_strategy(), value)


def index_table_from_tensor(
    vocabulary_list: TensorLike,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: Any = FAST_HASH,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> LookupInterface:
    """A table from each word to its place in the list."""
    words = convert_to_tensor(vocabulary_list)
    if words.dtype.is_integer != dtypes.as_dtype(dtype).is_integer:
        raise ValueError(f"The vocabulary is {words.dtype.name}, so pass that as `dtype`.")
    keys = math.cast(words, dtypes.int64) if words.dtype.is_integer else words
    entries = KeyValueTensorInitializer(keys, array.range(array.size(words), dtype=dtypes.int64))
    return table_of(entries, num_oov_buckets, default_value, hasher_spec, dtype, name)


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, Variable) or hasattr(var, "_should_act_as_resource_variable")


def broadcast_weights(weights: TensorLike, values: TensorLike) -> Tensor:
    """`weights` in the shape of `values`. They must be a scalar, or have the same rank."""
    values = convert_to_tensor(values)
    weights = convert_to_tensor(weights, values.dtype)
    ranks = weights.shape.rank, values.shape.rank
    if ranks[0] and ranks[1] is not None:
        sizes_fit = all(n == 1 or None in (n, m) or n == m for n, m in zip(weights.shape, values.shape))
        if ranks[0] != ranks[1] or not sizes_fit:
            raise ValueError(
                f"weights can not be broadcast to values: the shapes are {weights.shape} and {values.shape}."
            )
    spread = array.broadcast_to(weights, array.shape(values))
    spread.set_shape(values.shape)
    return spread


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    save_relative_paths: bool = False,
) -> None:
    """Lists these checkpoints in the directory, for `tf.train.latest_checkpoint`. Paths are made relative."""
    newest = os.fspath(model_checkpoint_path)
    older = [path for path in map(os.fspath, all_model_checkpoint_paths or ()) if path != newest]
    directory.record(os.fspath(save_dir), [*older, newest])


def gen_new_seed(seed: Any, salt: str) -> int | None:
    """Another seed, from the hash of this one and `salt`."""
    if seed is None:
        return None
    return int(hashlib.md5(f"{seed}{salt}".encode(), usedforsecurity=False).hexdigest()[:8], 16) & 0x7FFFFFFF


class KerasModeKeys:
    TRAIN, TEST, PREDICT = "train", "test", "predict"
