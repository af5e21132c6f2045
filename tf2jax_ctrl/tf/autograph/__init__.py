"""`tf.autograph`."""

from tf2jax_ctrl._program.autograph.listing import to_code
from tf2jax_ctrl._program.function.directives import set_verbosity
from tf2jax_ctrl._program.function.modes import to_graph
from tf2jax_ctrl.tf.autograph import experimental

__all__ = ["experimental", "set_verbosity", "to_code", "to_graph"]
