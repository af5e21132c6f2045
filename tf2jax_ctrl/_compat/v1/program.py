"""Scopes, switches and calls into Python."""

import contextlib
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._compat.v1.respelling import respelled
from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, printing, python_calls

py_func = respelled(python_calls.numpy_function, "func inp Tout stateful name")
tuple = respelled(scopes.tuple, "tensors name control_inputs")


class name_scope(scopes.name_scope):
    """`default_name` serves when `name` is None. With neither, the block is at the top level."""

    def __init__(self, name: str | None, default_name: str | None = None, values: Any = None) -> None:
        if not isinstance(default_name, str | None):
            raise TypeError(f"name_scope: default_name must be a string, not {default_name!r}. Use values=.")
        super().__init__((default_name or "") if name is None else name)


def device(device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
    """A hint with no effect, as `tf.device` is."""
    return scopes.device(None if callable(device_name_or_function) else device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> contextlib.AbstractContextManager[None]:
    """A hint with no effect."""
    return contextlib.nullcontext()


def enable_eager_execution(config: Any = None, device_policy: Any = None, execution_mode: Any = None) -> None:
    """Nothing: it is always on."""


def enable_v2_behavior() -> None:
    """Nothing: it is always on."""


def v2_behavior_is_enabled() -> bool:
    """True."""
    return True


def executing_eagerly_outside_functions() -> bool:
    """True."""
    return True


def Print(
    input_: TensorLike,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, having given `message` and `data` to `tf.print`."""
    if first_n is not None and first_n >= 0:
        raise NotImplementedError("Print cannot count to first_n. Use tf.print under a tf.cond.")
    printing.print(message or "", *data, summarize=summarize, sep="")
    return array.identity(input_)
