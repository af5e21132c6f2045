"""Private helpers that older training programs import."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import TensorLike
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
    return variable.assign_sub((variable - value) * share)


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
