"""`tensorflow.python.util.deprecation`."""

from tf2jax_ctrl._compat.private.decorators import (
    deprecated,
    deprecated_alias,
    deprecated_arg_values,
    deprecated_args,
    silence,
)

__all__ = ["deprecated", "deprecated_alias", "deprecated_arg_values", "deprecated_args", "silence"]
