"""The whole table. Importing a family's module adds its rules."""

from tf2jax_ctrl._library.raw_ops import (  # noqa: F401
    array_rules,
    list_rules,
    math_rules,
    nn_rules,
    random_rules,
    resource_rules,
    text_rules,
)
from tf2jax_ctrl._library.raw_ops.table import COUNTERPARTS, RULES

__all__ = ["COUNTERPARTS", "RULES"]
