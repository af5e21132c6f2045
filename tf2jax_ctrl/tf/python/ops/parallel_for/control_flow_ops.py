"""`tensorflow.python.ops.parallel_for.control_flow_ops`."""

from tf2jax_ctrl._program.function.vectorized import pfor, vectorized_map

__all__ = ["pfor", "vectorized_map"]
