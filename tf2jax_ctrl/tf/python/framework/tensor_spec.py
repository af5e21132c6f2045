"""`tensorflow.python.framework.tensor_spec`."""

from tf2jax_ctrl._core.structure.specs import DenseSpec, TensorSpec

__all__ = ["DenseSpec", "TensorSpec"]
