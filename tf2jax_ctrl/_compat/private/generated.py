"""The functions of modules such as `gen_math_ops`: `tf.raw_ops` in snake case, with positional parameters."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._compat.private import lookup


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@functools.cache
def _raw_names() -> dict[str, str]:
    names = [*importlib.import_module("tf2jax_ctrl.tf.raw_ops").__all__, *lookup.names("tf.raw_ops")]
    return {_plain(name): name for name in names}


def positional(name: str) -> Callable[..., Any] | None:
    """The function of this name, if `tf.raw_ops` has its op."""
    if _plain(name) not in _raw_names():
        return None
    op = lookup.fetch("tf.raw_ops", _raw_names()[_plain(name)])
    parameters = list(inspect.signature(op).parameters)

    def call(*args: Any, **kwargs: Any) -> Any:
        return op(**dict(zip(parameters[: len(args)], args, strict=True)), **kwargs)

    call.__name__ = call.__qualname__ = name
    return call
