"""`tf.compat.v1.saved_model`, without what needs a Session."""

from tf2jax_ctrl.tf import saved_model as _v2

globals().update({name: getattr(_v2, name) for name in _v2.__all__ if name != "load"})
load_v2 = _v2.load

__all__ = [*(name for name in _v2.__all__ if name != "load"), "load_v2"]
