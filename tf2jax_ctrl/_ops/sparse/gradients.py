"""The gradient of a sparse matrix's product with a dense one."""

from typing import Any

from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.array.gathering import take
from tf2jax_ctrl._ops.gradient_rules.table import each
from tf2jax_ctrl._ops.sparse.arithmetic import sparse_product


def _for_values(
    g: Tensor, z: Any, rows: Tensor, inner: Tensor, values: Any, dense: Tensor, count: int
) -> Tensor:
    return math.reduce_sum(apply(take, g, rows, axis=0) * math.conj(apply(take, dense, inner, axis=0)), 1)


def _for_dense(
    g: Tensor, z: Any, rows: Tensor, inner: Tensor, values: Any, dense: Tensor, count: int
) -> Tensor:
    return apply(sparse_product, inner, rows, math.conj(values), g, count=dense.shape[0])


each(sparse_product, None, None, _for_values, _for_dense)
