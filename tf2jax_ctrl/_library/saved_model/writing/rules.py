"""All the rules for writing. Importing a module adds its own."""

from tf2jax_ctrl._library.saved_model.writing import (  # noqa: F401
    array_rules,
    control_nodes,
    image_rules,
    math_rules,
    nn_rules,
    random_rules,
    text_rules,
)
from tf2jax_ctrl._library.saved_model.writing.nodes import inline

__all__ = ["inline"]
