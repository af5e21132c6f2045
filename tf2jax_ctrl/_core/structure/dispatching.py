"""How a composite class gives ops a form of their own: for one op, or for all that work on each element."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import definition_of
from tf2jax_ctrl._core.structure.fields import UNIONS

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
UNARY, BINARY, ASSERTION = "unary", "binary", "assertion"


class _Handler(NamedTuple):
    kind: str
    hints: tuple[Any, ...]  # an annotation for each operand
    handle: Function


_elementwise: dict[Function, str] = {}
_handlers: list[_Handler] = []
_installed: list[tuple[Function, list[Any], Any]] = []  # a target, the forms of an op, and its own among them


def _classes(hint: Any) -> Iterator[type]:
    if hint is None or (isinstance(hint, type) and typing.get_origin(hint) is None):
        yield hint or type(None)
    elif typing.get_origin(hint) in (*UNIONS, list):
        for part in typing.get_args(hint):
            yield from _classes(part)
    else:
        raise ValueError(f"Dispatch cannot match the annotation {hint!r}. Use a class, a Union or a List.")


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is list:
        return isinstance(value, list | tuple) and all(_fits(item, parts[0]) for item in value)
    return any(_fits(value, part) for part in parts) if origin else isinstance(value, hint or type(None))


def _install(api: Function, target: Function, hints: Any, form: Function) -> None:
    """The latest form is tried first. Plain values never start a dispatch, though a hint may allow them."""
    named = (cls for hint in hints for cls in _classes(hint))
    plain = (Operand, np.ndarray, np.generic)
    own = tuple(cls for cls in named if cls.__module__ != "builtins" and not issubclass(cls, plain))
    definition = definition_of(api)
    assert definition
    forms, entry = definition.overloads, (own, form)
    forms.insert(0, entry)
    _installed.append((target, forms, entry))


def _by_name(api: Function, signature: Any) -> dict[str, Any]:
    if not isinstance(signature, Mapping):
        raise TypeError(f"A signature maps parameters' names or positions to annotations, not {signature!r}.")
    names = list(inspect.signature(api).parameters)
    found = {names[k] if k in range(len(names)) else k: hint for k, hint in signature.items()}
    if unknown := [name for name in found if name not in names]:
        raise ValueError(f"The signature includes an annotation for {unknown}, which {api.__name__} lacks.")
    return found


def _form(api: Function, target: Function, hints: Mapping[str, Any]) -> Function:
    signature, own = inspect.signature(api), inspect.signature(target).parameters
    takes_all = {p.kind for p in own.values()} == {
        inspect.Parameter.VAR_POSITIONAL,
        inspect.Parameter.VAR_KEYWORD,
    }
    wanted = [name for name in signature.parameters if name != "name" or name in own]
    if not takes_all and list(own) != wanted:
        raise ValueError(
            f"Dispatch function's signature ({', '.join(own)}) does not match that of {api.__name__}. "
            f"Give it the parameters ({', '.join(wanted)})."
        )

    def form(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        given = bound.arguments
        if not all(_fits(given.get(k, signature.parameters[k].default), hint) for k, hint in hints.items()):
            return NotImplemented
        if takes_all or "name" in own:
            return target(*args, **kwargs)
        return target(**{name: value for name, value in given.items() if name != "name"})

    return form


def dispatch_for_api(api: Function, *signatures: Any) -> Callable[[F], F]:
    """Decorates the form of `api` for calls whose arguments fit a signature, or else its own annotations."""
    if definition_of(api) is None:
        raise ValueError(f"{api} does not support dispatch. Pass an op that takes tensors.")
    given = [_by_name(api, signature) for signature in signatures]

    def register(target: F) -> F:
        if not callable(target):
            raise TypeError(f"Expected dispatch_target to be callable; got {target!r}.")
        annotated = {} if given else inspect.get_annotations(target, eval_str=True)
        annotated.pop("return", None)
        if not (given or annotated):
            raise ValueError("dispatch_for_api needs a signature, or a function with type annotations.")
        for hints in given or [annotated]:
            _install(api, target, hints.values(), _form(api, target, hints))
        return target

    return register


def _connect(api: Function, handler: _Handler) -> None:
    count = len(handler.hints)

    @functools.cache
    def names() -> list[str]:
        return list(inspect.signature(api).parameters)[:count]

    def form(*args: Any, **kwargs: Any) -> Any:
        operands = [*args[:count], *(kwargs.pop(name, None) for name in names()[len(args) :])]
        if not all(map(_fits, operands, handler.hints)):
            return NotImplemented
        return handler.handle(lambda *dense: api(*dense, *args[count:], **kwargs), *operands)

    _install(api, handler.handle, handler.hints, form)


def elementwise(kind: str, *ops: Function) -> None:
    """Declares that ops work on each element of their first argument, or of their first two."""
    for op in ops:
        if op not in _elementwise:
            _elementwise[op] = kind
            for handler in _handlers:
                if handler.kind == kind:
                    _connect(op, handler)


def _for_each(kind: str, *hints: Any) -> Callable[[F], F]:
    def register(handle: F) -> F:
        if any((kind, hints) == handler[:2] for handler in _handlers):
            raise ValueError(
                f"A {kind} elementwise dispatch handler has already been registered for {hints}. Call "
                "tf.experimental.unregister_dispatch_for on it first."
            )
        handler = _Handler(kind, hints, handle)
        for op in [op for op, its_kind in _elementwise.items() if its_kind == kind]:
            _connect(op, handler)
        _handlers.append(handler)
        return handle

    return register


def dispatch_for_unary_elementwise_apis(x_type: Any) -> Callable[[F], F]:
    """Decorates `handler(api_func, x)`, the form of every unary elementwise op for `x_type`."""
    return _for_each(UNARY, x_type)


def dispatch_for_binary_elementwise_apis(x_type: Any, y_type: Any) -> Callable[[F], F]:
    """Decorates `handler(api_func, x, y)`, the form of every binary elementwise op for these types."""
    return _for_each(BINARY, x_type, y_type)


def dispatch_for_binary_elementwise_assert_apis(x_type: Any, y_type: Any) -> Callable[[F], F]:
    """Decorates `handler(assert_func, x, y)`, the form of `assert_equal` and its kin for these types."""
    return _for_each(ASSERTION, x_type, y_type)


def unregister_dispatch_for(dispatch_target: Function) -> None:
    """Undoes each of the decorators above on `dispatch_target`."""
    found = [each for each in _installed if each[0] is dispatch_target]
    if not found:
        raise ValueError(
            f"Function {dispatch_target} was not registered using a `@dispatch_for_*` decorator."
        )
    for _, forms, entry in found:
        forms.remove(entry)
    _installed[:] = [each for each in _installed if each[0] is not dispatch_target]
    _handlers[:] = [handler for handler in _handlers if handler.handle is not dispatch_target]
