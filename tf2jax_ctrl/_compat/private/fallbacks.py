"""Lets a library take over the ops that are given one of its symbolic tensors.

Keras 2's functional API works so: `tf.sin(keras.Input(...))` adds a layer that calls `tf.sin`. Ops are
opened to this when the first dispatcher registers, so a program that has none pays nothing.
"""

import abc
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._compat.private import exports, operators
from tf2jax_ctrl._compat.private.inspection import make_decorator
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import OPERATORS, AnyTensor
from tf2jax_ctrl._core.registry import definition_of
from tf2jax_ctrl._core.structure.composites import is_composite
from tf2jax_ctrl._ops.array import is_tensor

Function = Callable[..., Any]
Arguments = tuple[Any, ...]

_global_dispatchers: list[Any] = []
_dispatchers: dict[Function, list[Any]] = {}  # those of one op, which are asked first
# In TensorFlow these hand their arguments on to their v1 forms, which is what the layers are then named for.
_AS_IN_V1 = ("gather", "gather_nd", "pad", "shape", "size", "squeeze", "transpose")
# The op that each of Python's operators becomes, where it does not just call a public op.
_OPERATOR_OPS = {
    **{name: f"__operators__.{name}" for name in ("add", "eq", "getitem", "ne", "ragged_getitem")},
    **{name: f"math.logical_{name}" for name in ("and", "or", "xor")},
    "invert": "math.logical_not",
    "mul": "math.multiply",
}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")


class _Symbolic(abc.ABC):  # noqa: B024 (it is only for `issubclass`)
    """The classes that say they are like a tensor, by TensorFlow's protocol, and are none."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "is_tensor_like") and not issubclass(other, AnyTensor)


@functools.lru_cache(maxsize=4096)
def _is_symbolic(cls: type) -> bool:
    return issubclass(cls, _Symbolic)


def _any_symbolic(values: Iterable[Any]) -> bool:
    for value in values:
        cls: Any = type(value)
        if cls is list or cls is tuple:
            found = _any_symbolic(value)
        else:
            found = (
                _any_symbolic((value.start, value.stop, value.step)) if cls is slice else _is_symbolic(cls)
            )
        if found:
            return True
    return False


def _offer(op: Function, args: Arguments, kwargs: dict[str, Any]) -> Any:
    """What the first dispatcher that takes this call makes of it, or NotImplemented."""
    own = [dispatcher.handle for dispatcher in _dispatchers.get(op, ())]
    for handle in [*own, *(functools.partial(dispatcher.handle, op) for dispatcher in _global_dispatchers)]:
        if (result := handle(args, kwargs)) is not NotImplemented:
            return result
    return NotImplemented


def _offering(function: Function, op: Function | None = None) -> Function:
    """`function`, which first offers a call that has a symbolic tensor, as a call of `op` or of itself."""

    @functools.wraps(function)
    def offer_or_call(*args: Any, **kwargs: Any) -> Any:
        if _any_symbolic(args) or (kwargs and _any_symbolic(kwargs.values())):
            result = _offer(op or offer_or_call, args, kwargs)
            if result is not NotImplemented:
                return result
        return function(*args, **kwargs)

    return offer_or_call


def _reflecting(function: Function) -> Function:
    """An operator whose left operand, if it is a number or an array, takes a symbolic right one's dtype.

    The layer would otherwise convert it alone, so that `2 * x` multiplied an int32 by a float.
    """

    def operator(x: Any, y: Any) -> Any:
        if not is_tensor(x) and isinstance(y, _Symbolic) and not is_composite(x):
            x = convert_to_tensor(x, dtype_hint=getattr(y, "dtype", None))
        return function(x, y)

    return operator


def _overload(name: str, op: Function) -> Function:
    def offer(*args: Any, **kwargs: Any) -> Any:
        if name not in _AS_IN_V1:
            return _offer(op, args, kwargs)
        (_, first), *others = inspect.signature(op).bind(*args, **kwargs).arguments.items()
        return _offer(exports.public(f"compat.v1.{name}"), (first,), dict(others))

    return offer


@functools.cache
def _open_ops() -> None:
    """An op of the registry gets an overload. Any other is replaced by a wrapper, under all its names."""
    ops = {
        op: name for name in reversed(exports.op_names()) if inspect.isfunction(op := exports.public(name))
    }
    wrappers = {}
    for op, name in ops.items():
        if (definition := definition_of(op)) is not None:
            definition.overloads.insert(0, ((_Symbolic,), _overload(name, op)))
        else:
            wrappers[id(op)] = _offering(op)
    namespaces = [
        module for name, module in list(sys.modules.items()) if f"{name}.".startswith("tf2jax_ctrl.tf.")
    ]
    for members in map(vars, [*namespaces, sys.modules["tf2jax_ctrl"], operators]):
        members.update(
            {name: wrappers[id(value)] for name, value in members.items() if id(value) in wrappers}
        )
    for operator, name in _OPERATOR_OPS.items():
        OPERATORS[operator] = _offering(OPERATORS[operator], exports.public(name))
    OPERATORS.update({name: _reflecting(OPERATORS[name]) for name in _ARITHMETIC})
    exports.forget_symbols()


class GlobalOpDispatcher:
    """A subclass's `handle(op, args, kwargs)` is offered the calls of every op."""

    NOT_SUPPORTED = NotImplemented

    def register(self) -> None:
        _open_ops()
        _global_dispatchers.append(self)


class OpDispatcher:
    """A subclass's `handle(args, kwargs)` is offered the calls of one op, or of one class method."""

    NOT_SUPPORTED = NotImplemented

    def register(self, op: Any) -> None:
        _open_ops()
        if inspect.ismethod(op):
            owner, op = op.__self__, op.__func__
            if op not in _dispatchers:
                op = _offering(op)
                setattr(owner, op.__name__, classmethod(op))
        _dispatchers.setdefault(op, []).append(self)


def add_dispatch_support(target: Function | None = None, iterable_parameters: Any = None) -> Any:
    """Opens a library's own function to dispatchers, which are offered a call only if it fails.

    So, as in TensorFlow, the ops inside it become the layers wherever they can.
    """
    if target is None:
        return add_dispatch_support

    def call_or_offer(*args: Any, **kwargs: Any) -> Any:
        for dispatcher in _dispatchers.get(call_or_offer, ()):
            if (
                isinstance(dispatcher, _ByType)
                and (result := dispatcher.handle(args, kwargs)) is not NotImplemented
            ):
                return result
        try:
            return target(*args, **kwargs)
        except (TypeError, ValueError):
            if (result := _offer(call_or_offer, args, kwargs)) is NotImplemented:
                raise
            return result

    return make_decorator(target, call_or_offer)


class _ByType:
    def __init__(self, form: Function, classes: tuple[type, ...]) -> None:
        self._form, self._classes = form, classes

    def handle(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        fits = any(isinstance(leaf, self._classes) for leaf in _nest.leaves([args, kwargs]))
        return self._form(*args, **kwargs) if fits else NotImplemented


def dispatch_for_types(op: Function, *classes: type) -> Callable[[Function], Function]:
    """Decorates the form of `op` for calls that have an instance of `classes`."""

    def register(form: Function) -> Function:
        if (definition := definition_of(op)) is not None:
            definition.overloads.append((classes, form))
        else:
            _dispatchers.setdefault(op, []).append(_ByType(form, classes))
        return form

    return register
