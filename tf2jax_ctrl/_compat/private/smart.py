"""Questions and branches that are settled while a function is recorded, where they can be."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.identities import get_static_value, is_symbolic_tensor
from tf2jax_ctrl._program.control.conditionals import cond


def smart_cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`tf.cond`, but where `pred` is a constant it calls one branch and returns just what that does."""
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError(f"smart_cond: both branches must be callable, not {true_fn!r} and {false_fn!r}.")
    if pred is None:
        raise TypeError("smart_cond: pred must be a tensor or a bool, not None.")
    value = get_static_value(pred)
    return cond(pred, true_fn, false_fn) if value is None else true_fn() if value else false_fn()


def smart_constant_value(pred: Any) -> Any:
    """A predicate as a bool, or None if it is not a constant."""
    value = get_static_value(pred)
    return None if value is None else bool(value)


class _Eager(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and not (is_symbolic_tensor(instance) or hasattr(instance, "op"))


class EagerTensor(metaclass=_Eager):
    """For `isinstance`: a tensor that has its value."""
