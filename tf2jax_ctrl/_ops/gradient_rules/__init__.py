"""Each kernel's gradient, written in ops, so that it needs no compile and no JAX, and has a gradient itself.

`table.py` has the ways to state a rule. Each family of ops has its rules in its own folder, and they load
when a gradient first needs them.
"""

import functools
import importlib

from tf2jax_ctrl._core.kernel import facts_of
from tf2jax_ctrl._core.xp import Kernel
from tf2jax_ctrl._ops.gradient_rules.table import Rule

# In the order in which they are searched.
FAMILIES = (
    "math.elementwise_gradients",
    "array.gradients",
    "math.reduction_gradients",
    "linalg.product_gradients",
    "nn.gradients",
    "math.special_gradients",
    "linalg.matrix_gradients",
    "signal.gradients",
    "image.gradients",
    "sparse.gradients",
)


@functools.lru_cache(maxsize=1024)
def rule_for(kernel: Kernel) -> Rule | None:
    for family in FAMILIES:
        if facts_of(kernel).gradient:
            break
        importlib.import_module(f"tf2jax_ctrl._ops.{family}")
    return facts_of(kernel).gradient
