"""`tf.data.experimental`."""

from tf2jax_ctrl._data.base import AUTOTUNE
from tf2jax_ctrl._data.base import INFINITE as INFINITE_CARDINALITY
from tf2jax_ctrl._data.base import UNKNOWN as UNKNOWN_CARDINALITY
from tf2jax_ctrl._data.optional import Optional
from tf2jax_ctrl._data.options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ServiceOptions,
    ThreadingOptions,
)

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "AutotuneAlgorithm",
    "AutotuneOptions",
    "DistributeOptions",
    "ExternalStatePolicy",
    "OptimizationOptions",
    "Optional",
    "ServiceOptions",
    "ThreadingOptions",
]
