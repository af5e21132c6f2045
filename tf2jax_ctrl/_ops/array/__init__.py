"""The dense array ops: making, shaping, joining, slicing, gathering, scattering and sorting."""

from tf2jax_ctrl._ops.array import variable_updates  # noqa: F401
from tf2jax_ctrl._ops.array.creation import (
    constant,
    eye,
    fill,
    meshgrid,
    one_hot,
    ones,
    ones_like,
    sequence_mask,
    zeros,
    zeros_like,
)
from tf2jax_ctrl._ops.array.gathering import gather, gather_nd, unravel_index
from tf2jax_ctrl._ops.array.identities import (
    get_static_value,
    guarantee_const,
    identity,
    identity_n,
    is_symbolic_tensor,
    is_tensor,
    stop_gradient,
)
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices
from tf2jax_ctrl._ops.array.indexing import newaxis, slice, strided_slice
from tf2jax_ctrl._ops.array.joining import concat, parallel_stack, split, stack, unstack
from tf2jax_ctrl._ops.array.ranges import linspace, range
from tf2jax_ctrl._ops.array.rearranging import pad, repeat, reverse, reverse_sequence, roll, tile
from tf2jax_ctrl._ops.array.reshaping import (
    broadcast_dynamic_shape,
    broadcast_static_shape,
    broadcast_to,
    expand_dims,
    reshape,
    squeeze,
    transpose,
)
from tf2jax_ctrl._ops.array.scattering import (
    dynamic_stitch,
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from tf2jax_ctrl._ops.array.selection import (
    boolean_mask,
    dynamic_partition,
    unique,
    unique_with_counts,
    where,
)
from tf2jax_ctrl._ops.array.shapes import ensure_shape, rank, shape, shape_n, size
from tf2jax_ctrl._ops.array.sorting import argsort, searchsorted, sort

__all__ = [
    "IndexedSlices",
    "argsort",
    "boolean_mask",
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "broadcast_to",
    "concat",
    "constant",
    "dynamic_partition",
    "dynamic_stitch",
    "ensure_shape",
    "expand_dims",
    "eye",
    "fill",
    "gather",
    "gather_nd",
    "get_static_value",
    "guarantee_const",
    "identity",
    "identity_n",
    "is_symbolic_tensor",
    "is_tensor",
    "linspace",
    "meshgrid",
    "newaxis",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "parallel_stack",
    "range",
    "rank",
    "repeat",
    "reshape",
    "reverse",
    "reverse_sequence",
    "roll",
    "scatter_nd",
    "searchsorted",
    "sequence_mask",
    "shape",
    "shape_n",
    "size",
    "slice",
    "sort",
    "split",
    "squeeze",
    "stack",
    "stop_gradient",
    "strided_slice",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tile",
    "transpose",
    "unique",
    "unique_with_counts",
    "unravel_index",
    "unstack",
    "where",
    "zeros",
    "zeros_like",
]
