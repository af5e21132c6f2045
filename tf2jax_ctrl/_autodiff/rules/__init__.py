"""Each kernel's gradient, written in ops, so that it needs no compile and no JAX, and has a gradient itself.

`table.py` has the ways to state a rule. The other files hold the rules for a family of ops each, and load
when a gradient first needs them.
"""

import functools
import importlib

from tf2jax_ctrl._autodiff.rules.table import RULES, Rule
from tf2jax_ctrl._core.xp import Kernel

# In the order in which they are searched.
FAMILIES = (
    "elementwise",
    "arrays",
    "reductions",
    "products",
    "nn",
    "special",
    "matrices",
    "signal",
    "image",
    "sparse",
)


@functools.lru_cache(maxsize=1024)
def rule_for(kernel: Kernel) -> Rule | None:
    for family in FAMILIES:
        if kernel in RULES:
            break
        importlib.import_module(f"{__name__}.{family}")
    return RULES.get(kernel)
