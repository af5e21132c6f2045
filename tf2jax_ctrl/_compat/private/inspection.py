"""`tf_decorator` and `tf_inspect`: the standard `inspect`, which sees through declared decorators only.

This package's own wrappers count as declared.
"""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

Function = Callable[..., Any]


class Decorator(NamedTuple):
    decorated_target: Any
    decorator_name: str | None = None
    decorator_argspec: inspect.FullArgSpec | None = None


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def _defaults_of(spec: inspect.FullArgSpec) -> dict[str, Any]:
    return dict(zip(spec.args[::-1], (spec.defaults or ())[::-1])) | dict(spec.kwonlydefaults or {})


def _signature_of(spec: inspect.FullArgSpec) -> inspect.Signature:
    parameter = inspect.Parameter
    defaults = _defaults_of(spec)
    kinds: list[tuple[Any, Any]] = [
        *((name, parameter.POSITIONAL_OR_KEYWORD) for name in spec.args),
        (spec.varargs, parameter.VAR_POSITIONAL),
        *((name, parameter.KEYWORD_ONLY) for name in spec.kwonlyargs or ()),
        (spec.varkw, parameter.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [parameter(name, kind, default=defaults.get(name, parameter.empty)) for name, kind in kinds if name]
    )


def make_decorator(
    target: Any,
    decorator_func: Function,
    decorator_name: str | None = None,
    decorator_doc: str = "",
    decorator_argspec: inspect.FullArgSpec | None = None,
) -> Function:
    """Declares that `decorator_func` wraps `target`, and returns it."""
    functools.update_wrapper(decorator_func, target, updated=())
    declared = Decorator(target, decorator_name, decorator_argspec)
    vars(decorator_func).update(_tf_decorator=declared, __original_wrapped__=target)
    if decorator_argspec is not None:
        # The argspec of a bound method lists `self`, which a call does not pass.
        is_bound = "self" not in inspect.signature(target).parameters
        names = decorator_argspec.args[is_bound and decorator_argspec.args[:1] == ["self"] :]
        vars(decorator_func)["__signature__"] = _signature_of(decorator_argspec._replace(args=names))
    elif callable(target):
        with contextlib.suppress(ValueError):  # a builtin may have no signature
            vars(decorator_func)["__signature__"] = inspect.signature(target)
    return decorator_func


def _is_own(wrapper: Any) -> bool:
    is_function = isinstance(wrapper, types.FunctionType | types.MethodType)
    home = getattr(wrapper, "__globals__", {}).get("__name__") if is_function else type(wrapper).__module__
    return str(home).startswith("tf2jax_ctrl.")


def _decorator_of(wrapper: Any) -> Decorator | None:
    if isinstance(declared := getattr(wrapper, "_tf_decorator", None), Decorator):
        return declared
    # A wrapper with a signature of its own, such as a v1 op, does not take what it wraps takes.
    is_respelled = isinstance(wrapper, types.FunctionType) and "__signature__" in vars(wrapper)
    if _is_own(wrapper) and hasattr(wrapper, "__wrapped__") and not is_respelled:
        return Decorator(wrapper.__wrapped__)
    return None


def unwrap(maybe_tf_decorator: Any) -> tuple[list[Decorator], Any]:
    """The decorators, from the outermost in, and what they wrap."""
    decorators, target = [], maybe_tf_decorator
    while (decorator := _decorator_of(target)) is not None:
        decorators.append(decorator)
        target = decorator.decorated_target
    return decorators, target


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """A function's parameters. Their annotations are left out, since TensorFlow's ops have none."""
    decorators, target = unwrap(obj)
    declared = next((d.decorator_argspec for d in decorators if d.decorator_argspec is not None), None)
    return declared or inspect.getfullargspec(target)._replace(annotations={})


def getargspec(obj: Any) -> ArgSpec:
    return ArgSpec(*getfullargspec(obj)[:4])


def fn_args(fn: Any) -> tuple[str, ...]:
    """The names of the parameters that a call may still give."""
    given = fn.keywords if isinstance(fn, functools.partial) else {}
    parameters = inspect.signature(fn).parameters.values()
    return tuple(
        p.name
        for p in parameters
        if p.name not in given and p.kind is not p.VAR_POSITIONAL and p.kind is not p.VAR_KEYWORD
    )


def getcallargs(function: Any, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The value of each parameter in such a call, `self` included.

    Unlike `inspect`'s, it checks nothing, and keywords that `**kwargs` would take stay at the top level.
    """
    spec = getfullargspec(function)
    positional = [function.__self__, *args] if inspect.ismethod(function) else args
    given = dict(zip((name for name in spec.args if name not in kwargs), positional))
    return _defaults_of(spec) | given | kwargs
