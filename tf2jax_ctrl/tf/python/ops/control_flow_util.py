"""`tensorflow.python.ops.control_flow_util`."""

from tf2jax_ctrl._compat.private.flow import GraphOrParentsInXlaContext

ENABLE_CONTROL_FLOW_V2 = True

__all__ = ["ENABLE_CONTROL_FLOW_V2", "GraphOrParentsInXlaContext"]
