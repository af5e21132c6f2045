"""`tensorflow.python.framework.composite_tensor`."""

from tf2jax_ctrl._core.structure.composites import CompositeTensor

__all__ = ["CompositeTensor"]
