"""`tf.ragged`."""

from tf2jax_ctrl._ops.ragged.broadcasting import map_flat_values
from tf2jax_ctrl._ops.ragged.creation import constant, range
from tf2jax_ctrl._ops.ragged.crosses import cross, cross_hashed
from tf2jax_ctrl._ops.ragged.gathering import boolean_mask, stack_dynamic_partitions
from tf2jax_ctrl._ops.ragged.joining import stack
from tf2jax_ctrl._ops.ragged.partition import row_splits_to_segment_ids, segment_ids_to_row_splits

__all__ = [
    "boolean_mask",
    "constant",
    "cross",
    "cross_hashed",
    "map_flat_values",
    "range",
    "row_splits_to_segment_ids",
    "segment_ids_to_row_splits",
    "stack",
    "stack_dynamic_partitions",
]
