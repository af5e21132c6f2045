"""TensorFlow's loops and branches on plain JAX or NumPy arrays, in any nest.

On JAX they compose with `jit`, `grad`, `jvp` and `vmap`. On NumPy they are Python loops.
"""

from tf2jax_ctrl.backend._cond import cond
from tf2jax_ctrl.backend._folds import foldl, foldr, map_fn, scan
from tf2jax_ctrl.backend._pfor import pfor
from tf2jax_ctrl.backend._while_loop import while_loop

__all__ = ["cond", "foldl", "foldr", "map_fn", "pfor", "scan", "while_loop"]
