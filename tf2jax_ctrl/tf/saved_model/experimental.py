"""`tf.saved_model.experimental`. Of resources, only tables are provided."""

from tf2jax_ctrl._library.io.lookup.tables import LookupInterface as TrackableResource
from tf2jax_ctrl._library.saved_model.options import VariablePolicy

__all__ = ["TrackableResource", "VariablePolicy"]
