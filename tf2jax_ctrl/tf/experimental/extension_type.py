"""`tf.experimental.extension_type`."""

from tf2jax_ctrl._core.structure.extension import as_dict

__all__ = ["as_dict"]
