"""The message in which a SavedModel, or a policy of TF-Agents, holds a nest of specs."""

from tf2jax_ctrl._library.saved_model.messages import MESSAGES

StructuredValue = MESSAGES["StructuredValue"]
