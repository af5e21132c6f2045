"""Name scopes, and the scopes and ops that order or place work in a TensorFlow graph.

Ops here always run in program order, so control dependencies have no effect.
"""

import builtins
import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import Any

from tf2jax_ctrl._core import devices
from tf2jax_ctrl._core.context import context, setting


class _Entered(threading.local):
    """The scopes to go back to. They are kept by thread, since threads share a module's scope object."""

    outer: builtins.tuple[str, ...] = ()


_entered = _Entered()


class name_scope:
    """Puts `name` and a slash before the names of the Variables made in the block, and gives that prefix.

    A name that ends with a slash is a whole prefix, to be entered again; an empty one is the top level.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"name_scope: the name must be a string, not {name!r}.")
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __enter__(self) -> str:
        name, outer = self._name, context.name_scope
        _entered.outer += (outer,)
        context.name_scope = name if not name or name.endswith("/") else f"{outer}{name}/"
        return context.name_scope

    def __exit__(self, *exception: object) -> None:
        context.name_scope, _entered.outer = _entered.outer[-1], _entered.outer[:-1]


def get_current_name_scope() -> str:
    """The present prefix, without its last slash."""
    return context.name_scope.rstrip("/")


def variable_creator_scope(variable_creator: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    """A block in which `tf.Variable(...)` calls `variable_creator(next_creator, **kwargs)`."""
    return setting(creators=(*context.creators, variable_creator))


def control_dependencies(control_inputs: Iterable[Any] | None) -> contextlib.AbstractContextManager[None]:
    """A block that runs after `control_inputs`, as all later code does. Callables among them are called."""
    for item in () if control_inputs is None else control_inputs:
        if callable(item):
            item()
    return contextlib.nullcontext()


def group(*inputs: Any, **kwargs: Any) -> None:
    """Nothing: the inputs have run already."""


def no_op(name: str | None = None) -> None:
    """Nothing."""


def tuple(tensors: Any, control_inputs: Any = None, name: str | None = None) -> Any:
    """`tensors`, which have all been computed already."""
    return tensors


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose eager ops and calls of functions run on that device, if there is such."""
    if callable(device_name):
        raise RuntimeError('tf.device does not take a function. Pass a name such as "/CPU:0".')
    return devices.placing(device_name)
