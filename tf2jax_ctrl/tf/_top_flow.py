"""Control flow, gradients and tf.function."""

from tf2jax_ctrl._function.function import function
from tf2jax_ctrl._function.graph import executing_eagerly, init_scope, inside_function
from tf2jax_ctrl._function.vectorized import pfor, vectorized_map
from tf2jax_ctrl._ops.autodiff.custom import custom_gradient, grad_pass_through, recompute_grad
from tf2jax_ctrl._ops.autodiff.sources import UnconnectedGradients
from tf2jax_ctrl._ops.autodiff.symbolic import gradients, hessians
from tf2jax_ctrl._ops.autodiff.tape import GradientTape
from tf2jax_ctrl._ops.control.conditionals import case, cond, switch_case
from tf2jax_ctrl._ops.control.functional import foldl, foldr, map_fn, scan
from tf2jax_ctrl._ops.control.tensor_array import TensorArray, TensorArraySpec
from tf2jax_ctrl._ops.control.while_loop import while_loop
from tf2jax_ctrl.tf import autodiff, autograph

__all__ = [
    "GradientTape", "TensorArray", "TensorArraySpec", "UnconnectedGradients", "autodiff", "autograph", "case", "cond",
    "custom_gradient", "executing_eagerly", "foldl", "foldr", "function", "grad_pass_through", "gradients", "hessians",
    "init_scope", "inside_function", "map_fn", "pfor", "recompute_grad", "scan", "switch_case", "vectorized_map", "while_loop",
]
