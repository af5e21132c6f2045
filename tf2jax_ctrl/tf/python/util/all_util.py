"""`tensorflow.python.util.all_util`."""

from tf2jax_ctrl._compat.private.decorators import remove_undocumented

__all__ = ["remove_undocumented"]
