"""Private helpers for tensors, shapes and specs."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.composites import is_composite
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array import get_static_value

TensorLike = AnyTensor | int | float | bool | str | bytes | complex | tuple | list | np.ndarray | np.generic


def convert_to_tensor_or_composite(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not is_composite(value):
        return convert_to_tensor(value, dtype)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype} for a value of dtype {value.dtype.name}."
        )
    return value


def flatten_as_data(structure: Any) -> list[Any]:
    """The leaves of a dataset's element, in which a list is a leaf."""
    return _nest.flatten(structure, lambda x, depth: None if isinstance(x, list) else _nest.split(x, depth))[
        0
    ]


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def constant_value_as_shape(tensor: Tensor) -> TensorShape:
    """What is known of a vector of sizes, in which -1 stands for an unknown one."""
    sizes = get_static_value(tensor, partial=True)
    if sizes is None:
        length = tensor.shape.with_rank(1)[0]
        return TensorShape(None if length is None else [None] * length)
    if not sizes.ndim and sizes == -1:
        return TensorShape(None)
    return TensorShape([None if size is None or size == -1 else size for size in sizes])


def unknown_shape(rank: int | None = None) -> TensorShape:
    return TensorShape(None if rank is None else [None] * rank)
