"""`tensorflow.python.framework.test_util`."""

from faulthandler import enable as InstallStackTraceHandler

from tf2jax_ctrl._compat.testing.case import TestCase as TensorFlowTestCase
from tf2jax_ctrl._compat.testing.support import eagerly_only as enable_control_flow_v2
from tf2jax_ctrl._compat.testing.support import eagerly_only as run_all_in_graph_and_eager_modes
from tf2jax_ctrl._compat.testing.support import eagerly_only as run_in_graph_and_eager_modes
from tf2jax_ctrl._compat.testing.support import eagerly_only as run_v2_only
from tf2jax_ctrl._compat.testing.support import needs_v1_graph as deprecated_graph_mode_only
from tf2jax_ctrl._compat.testing.support import needs_v1_graph as run_deprecated_v1
from tf2jax_ctrl._compat.testing.support import needs_v1_graph as run_v1_only

__all__ = [
    "InstallStackTraceHandler",
    "TensorFlowTestCase",
    "deprecated_graph_mode_only",
    "enable_control_flow_v2",
    "run_all_in_graph_and_eager_modes",
    "run_deprecated_v1",
    "run_in_graph_and_eager_modes",
    "run_v1_only",
    "run_v2_only",
]
