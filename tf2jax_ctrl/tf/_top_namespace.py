"""Top-level names."""

from tf2jax_ctrl._ops.initializers import (
    constant_initializer,
    ones_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    zeros_initializer,
)
from tf2jax_ctrl._ops.logs import get_logger
from tf2jax_ctrl._ops.module import Module
from tf2jax_ctrl._ops.printing import print
from tf2jax_ctrl._ops.python_calls import numpy_function, py_function, timestamp
from tf2jax_ctrl._ops.scopes import (
    control_dependencies,
    device,
    get_current_name_scope,
    group,
    name_scope,
    no_op,
    tuple,
    variable_creator_scope,
)
from tf2jax_ctrl.tf import compat, config, distribute, errors, experimental, nest, raw_ops, types, version

__all__ = [
    "Module",
    "compat",
    "config",
    "constant_initializer",
    "control_dependencies",
    "device",
    "distribute",
    "errors",
    "experimental",
    "get_current_name_scope",
    "get_logger",
    "group",
    "name_scope",
    "nest",
    "no_op",
    "numpy_function",
    "ones_initializer",
    "print",
    "py_function",
    "random_normal_initializer",
    "random_uniform_initializer",
    "raw_ops",
    "timestamp",
    "tuple",
    "types",
    "variable_creator_scope",
    "version",
    "zeros_initializer",
]
