"""Runs the ops whose results can be far larger than their inputs."""

import math
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import SMALL, apply, call
from tf2jax_ctrl._core.op import sized_op
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Kernel
from tf2jax_ctrl.backend import _memory


def check_allocation(op: str, shape: Sequence[int], dtype: DType) -> None:
    """Refuses a tensor that cannot fit, before the system starts to swap or ends the process."""
    needed = math.prod(shape) * dtype.size
    if not _memory.fits(needed):
        what = f"{op}: a {dtype.name} tensor of shape {list(shape)}"
        raise _memory.refusal(what, needed, "Check the shape, or work in parts.")


def build(
    op: str, shape: Sequence[int], dtype: DType, kernel: Kernel, /, *inputs: Tensor, **options: Any
) -> Tensor:
    """`apply`, for a result of this shape and dtype, whose size then counts in the choice of NumPy or XLA."""
    if isinstance(size := math.prod(shape), int) and size <= SMALL:
        return apply(kernel, *inputs, **options)
    check_allocation(op, shape, dtype)
    return call(sized_op(kernel, size, **options), inputs)[0]
