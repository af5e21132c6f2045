"""`tf.compat.v1.initializers`."""

from tf2jax_ctrl._compat.v1.initializers import constant_initializer as constant
from tf2jax_ctrl._compat.v1.initializers import glorot_normal_initializer as glorot_normal
from tf2jax_ctrl._compat.v1.initializers import glorot_uniform_initializer as glorot_uniform
from tf2jax_ctrl._compat.v1.initializers import ones_initializer as ones
from tf2jax_ctrl._compat.v1.initializers import orthogonal_initializer as orthogonal
from tf2jax_ctrl._compat.v1.initializers import random_normal_initializer as random_normal
from tf2jax_ctrl._compat.v1.initializers import random_uniform_initializer as random_uniform
from tf2jax_ctrl._compat.v1.initializers import truncated_normal_initializer as truncated_normal
from tf2jax_ctrl._compat.v1.initializers import variance_scaling_initializer as variance_scaling
from tf2jax_ctrl._compat.v1.initializers import zeros_initializer as zeros

__all__ = [
    "constant",
    "glorot_normal",
    "glorot_uniform",
    "ones",
    "orthogonal",
    "random_normal",
    "random_uniform",
    "truncated_normal",
    "variance_scaling",
    "zeros",
]
