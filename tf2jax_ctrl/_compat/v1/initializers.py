"""Initializers that have a dtype of their own, and that draw anew on each call even with a seed."""

import math
from typing import Any, Self

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, initializers
from tf2jax_ctrl._ops import math as ops
from tf2jax_ctrl._ops.initializers import constant_shape
from tf2jax_ctrl._ops.linalg import decompositions, diagonals
from tf2jax_ctrl._ops.random import stateful

Shape = tuple[int, ...]

_TRUNCATED_STDDEV = 0.87962566103423978  # of a standard normal that is cut off at 2


class _Initializer(initializers.Initializer):
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: TensorLike, dtype: Any = None, partition_info: Any = None) -> Tensor:
        if partition_info is not None:
            raise NotImplementedError("Partitioned variables are out of scope. Initialize the whole shape.")
        return self._make(shape, self.dtype if dtype is None else dtypes.as_dtype(dtype))

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**vars(self), "dtype": self.dtype.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class zeros_initializer(_Initializer):
    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        return array.zeros(shape, dtype)


class ones_initializer(_Initializer):
    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        return array.ones(shape, dtype)


class constant_initializer(_Initializer):
    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        super().__init__(dtype)
        self.value, self.verify_shape = value, verify_shape

    def get_config(self) -> dict[str, Any]:
        return {"value": self.value, "dtype": self.dtype.name}

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        shape = constant_shape("constant_initializer", shape)
        if self.verify_shape and (found := array.constant(self.value).shape) != shape:
            raise TypeError(f"constant_initializer: the value has shape {found}, not {shape}.")
        return initializers.filled_with(self.value, shape, dtype)


class random_uniform_initializer(_Initializer):
    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        return stateful.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class random_normal_initializer(_Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        return stateful.normal(shape, self.mean, self.stddev, dtype, self.seed)


class truncated_normal_initializer(random_normal_initializer):
    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        return stateful.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class variance_scaling_initializer(_Initializer):
    """The variance is `scale` over the number of inputs, of outputs, or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(dtype)
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution.lower(), seed
        if scale <= 0 or mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Need scale > 0 and fan_in, fan_out or fan_avg, not {scale} and {mode!r}.")
        if self.distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(f"Need truncated_normal, untruncated_normal or uniform, not {distribution!r}.")

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        shape = constant_shape(type(self).__name__, shape)
        *window, inputs, outputs = shape if len(shape) > 1 else (math.prod(shape),) * 2
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(1, fan * math.prod(window)))
        if self.distribution == "uniform":
            return stateful.uniform(shape, -stddev * 3**0.5, stddev * 3**0.5, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return stateful.normal(shape, 0.0, stddev, dtype, self.seed)
        return stateful.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class _Glorot(variance_scaling_initializer):
    distribution: str

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", self.distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "dtype": self.dtype.name}


class glorot_uniform_initializer(_Glorot):
    distribution = "uniform"


class glorot_normal_initializer(_Glorot):
    distribution = "truncated_normal"


class orthogonal_initializer(_Initializer):
    """Orthonormal rows or columns, with all dimensions but the last taken as one, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)
        self.gain, self.seed = gain, seed

    def _make(self, shape: TensorLike, dtype: dtypes.DType) -> Tensor:
        if len(shape := constant_shape("orthogonal_initializer", shape)) < 2:
            raise ValueError(f"orthogonal_initializer needs two dimensions or more, not {list(shape)}.")
        sides = math.prod(shape[:-1]), shape[-1]
        q, r = decompositions.qr(stateful.normal(sorted(sides, reverse=True), dtype=dtype, seed=self.seed))
        q *= ops.sign(diagonals.diag_part(r))
        return self.gain * array.reshape(array.transpose(q) if sides[0] < sides[1] else q, shape)
