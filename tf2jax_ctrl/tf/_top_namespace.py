"""Top-level names."""

from tf2jax_ctrl._ops.module import Module
from tf2jax_ctrl._ops.scopes import (
    control_dependencies,
    device,
    get_current_name_scope,
    group,
    name_scope,
    no_op,
    tuple,
)
from tf2jax_ctrl.tf import compat, config, distribute, errors, nest, version

__all__ = [
    "Module",
    "compat",
    "config",
    "control_dependencies",
    "device",
    "distribute",
    "errors",
    "get_current_name_scope",
    "group",
    "name_scope",
    "nest",
    "no_op",
    "tuple",
    "version",
]
