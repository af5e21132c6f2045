"""The JAX backend: one file for each form of the protocol, and the parts that they share."""

from tf2jax_ctrl.backend._jax.branches import switch
from tf2jax_ctrl.backend._jax.scans import scan
from tf2jax_ctrl.backend._jax.vectorize import pfor
from tf2jax_ctrl.backend._jax.whiles import while_loop

__all__ = ["pfor", "scan", "switch", "while_loop"]
