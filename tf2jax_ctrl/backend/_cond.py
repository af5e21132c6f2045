"""`cond`, in TensorFlow's signature."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl.backend import _checks, _leaves, _select
from tf2jax_ctrl.backend._template import Results, until_settled


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`true_fn()` if the scalar `pred` holds, and otherwise `false_fn()`.

    On JAX both are traced, and must agree in structure, dtypes and shapes. Under `vmap`, the branch that a
    lane does not take changes neither its values nor its derivatives.
    """
    _checks.require_callable("cond", true_fn=true_fn, false_fn=false_fn)
    assert true_fn is not None and false_fn is not None
    index = (~_leaves.as_flag(pred, "cond: pred")).astype(np.int32)
    results = Results("cond", "true_fn()", "false_fn")
    branches = [lambda: results.match(true_fn()), lambda: results.match(false_fn())]
    return results.pack(until_settled(lambda: _select.current().switch(index, branches)))
