"""`tensorflow.python.ops.control_flow_case`."""

from tf2jax_ctrl._compat.private.flow import case_helper as _case_helper

__all__ = ["_case_helper"]
