"""What `tf.raw_ops` gets from the table: a function for each op, made when it is first asked for."""

import typing  # not `Any` itself, which is also an op

from tf2jax_ctrl._library.raw_ops.calls import function_for
from tf2jax_ctrl._library.raw_ops.rules import RULES

__all__ = sorted(RULES)


def __getattr__(name: str) -> typing.Any:
    if name not in RULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = function_for(RULES[name])
    function.__module__ = "tf2jax_ctrl.tf.raw_ops"
    return globals().setdefault(name, function)
