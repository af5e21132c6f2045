"""The initializers of the top level: objects that make a tensor for a shape and a dtype."""

import math
from typing import Any, Self

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.static import static_ints, static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.random import stateful, stateless


class Initializer:
    """Its attributes are its configuration."""

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{key: value for key, value in config.items() if key != "dtype"})


def _part(shape: TensorLike, options: dict[str, Any]) -> TensorLike:
    if unknown := options.keys() - {"partition_shape", "partition_offset"}:
        raise TypeError(f"An initializer takes a shape and a dtype, not {', '.join(sorted(unknown))}.")
    return options.get("partition_shape", shape)


def constant_shape(op: str, shape: TensorLike) -> tuple[int, ...]:
    if context.graph is not None and static_value(shape) is None:
        raise TypeError(f"{op}: the shape must be a constant, and this one is computed by the graph.")
    return static_ints(op, "the shape", shape)


def filled_with(value: Any, shape: TensorLike, dtype: Any) -> Tensor:
    """A scalar repeated, or as many values as there are elements."""
    dims, count = constant_shape("constant_initializer", shape), np.size(value)
    if count not in (1, math.prod(dims)):
        raise TypeError(f"constant_initializer: {count} values cannot fill the shape {list(dims)}.")
    return array.constant(value, dtype, dims)


class zeros_initializer(Initializer):
    """Zeros."""

    def __call__(self, shape: TensorLike, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return array.zeros(_part(shape, kwargs), dtype)


class ones_initializer(Initializer):
    """Ones."""

    def __call__(self, shape: TensorLike, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return array.ones(_part(shape, kwargs), dtype)


class constant_initializer(Initializer):
    """A number everywhere, or a list or array of the elements."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(
                f"constant_initializer takes a number, a list or a NumPy array, not {type(value)}."
            )
        self.value = value

    def __call__(self, shape: TensorLike, dtype: Any = None, **kwargs: Any) -> Tensor:
        return filled_with(self.value, _part(shape, kwargs), dtype)


class random_normal_initializer(Initializer):
    """Normal numbers. With a seed, every call gives the same ones."""

    def __init__(self, mean: TensorLike = 0.0, stddev: TensorLike = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: TensorLike, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        if not dtypes.as_dtype(dtype).is_floating:
            raise ValueError(f"random_normal_initializer gives floats, not {dtype!r}.")
        if self.seed is None:
            return stateful.normal(_part(shape, kwargs), self.mean, self.stddev, dtype)
        return stateless.stateless_normal(_part(shape, kwargs), [self.seed, 0], self.mean, self.stddev, dtype)


class random_uniform_initializer(Initializer):
    """Uniform numbers. With a seed, every call gives the same ones."""

    def __init__(
        self, minval: TensorLike = -0.05, maxval: TensorLike = 0.05, seed: int | None = None
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: TensorLike, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = _part(shape, kwargs)
        if self.seed is None:
            return stateful.uniform(shape, self.minval, self.maxval, dtype)
        return stateless.stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)
