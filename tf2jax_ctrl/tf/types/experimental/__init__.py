"""`tf.types.experimental`."""

from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function as GenericFunction
from tf2jax_ctrl._program.function.function import Function as PolymorphicFunction
from tf2jax_ctrl._program.function.trace_types import FunctionType, TraceType

__all__ = [
    "ConcreteFunction",
    "FunctionType",
    "GenericFunction",
    "PolymorphicFunction",
    "TensorLike",
    "TraceType",
    "distributed",
]
