"""`tensorflow.python.framework.type_spec_registry`."""

from tf2jax_ctrl._compat.private.values import NAME_TO_TYPE_SPEC as _NAME_TO_TYPE_SPEC
from tf2jax_ctrl._compat.private.values import TYPE_SPEC_TO_NAME as _TYPE_SPEC_TO_NAME
from tf2jax_ctrl._compat.private.values import get_name, lookup, register

__all__ = ["_NAME_TO_TYPE_SPEC", "_TYPE_SPEC_TO_NAME", "get_name", "lookup", "register"]
