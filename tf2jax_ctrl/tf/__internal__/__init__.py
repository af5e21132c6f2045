"""`tf.__internal__`, laid out like `tensorflow.python`. No name here is promised."""

from tf2jax_ctrl._compat.private.smart import EagerTensor
from tf2jax_ctrl._structure.composites import CompositeTensor

__all__ = ["CompositeTensor", "EagerTensor"]
