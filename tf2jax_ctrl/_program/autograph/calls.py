"""Decides which functions to convert, and gives converted code its operators, `ag__`."""

import builtins
import functools
import inspect
import sys
import sysconfig
import threading
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base._errors import UNCONVERTED
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.structure.packing import ABSENT, Undefined
from tf2jax_ctrl._program.autograph import expressions, statements
from tf2jax_ctrl._program.autograph.transpile import transpile

# These do not branch on tensors, or do so on purpose.
_ON_TENSORFLOW = frozenset(["keras", "tf_keras", "tensorflow_probability"])
_LIBRARIES = _ON_TENSORFLOW | frozenset(
    [
        "tf2jax_ctrl",
        "tensorflow",
        "jax",
        "jaxlib",
        "numpy",
        "scipy",
        "ml_dtypes",
        "tree",
        "malt",
        "attr",
        "pandas",
        "matplotlib",
        "tqdm",
        "rich",
        "optax",
        "equinox",
        "flax",
        "absl",
        "six",
        "wrapt",
        "pytest",
        "_pytest",
    ]
)
_STDLIB = (sysconfig.get_paths()["stdlib"], "<frozen")
_NO_SOURCE = (
    "it has no source code, as at the plain `python` prompt or under `exec`. Define it in a file, in IPython "
    "or in a notebook, or use"
)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_codes: weakref.WeakKeyDictionary[types.CodeType, dict[str, types.CodeType | None]] = (
    weakref.WeakKeyDictionary()
)
_lock = threading.RLock()


def converted(fn: Any) -> Callable[..., Any]:
    """A callable that does what `fn` does, with its control flow converted if that is possible and needed."""
    if isinstance(fn, types.FunctionType):
        return _converted_function(fn)
    if isinstance(fn, types.MethodType):
        return types.MethodType(converted(fn.__func__), fn.__self__)
    if isinstance(fn, functools.partial):
        return functools.partial(converted(fn.func), *fn.args, **fn.keywords)
    call = inspect.getattr_static(type(fn), "__call__", None)
    if isinstance(fn, type) or not isinstance(call, types.FunctionType):
        return fn
    method = _converted_function(call)
    return fn if method is call else types.MethodType(method, fn)


def converted_on_request(fn: Any) -> Callable[..., Any]:
    """As `converted`, for what `tf.function` is given. That is converted even if it is a library's own."""
    if isinstance(fn, types.MethodType):
        return types.MethodType(converted_on_request(fn.__func__), fn.__self__)
    return (
        _converted_function(fn, _LIBRARIES - _ON_TENSORFLOW)
        if isinstance(fn, types.FunctionType)
        else converted(fn)
    )


def _converted_function(fn: types.FunctionType, skipped: frozenset[str] = _LIBRARIES) -> Callable[..., Any]:
    original = fn.__code__
    package = str(fn.__globals__.get("__name__")).partition(".")[0]
    standard = package in sys.stdlib_module_names and original.co_filename.startswith(_STDLIB)
    if standard or package in skipped or original.co_flags & _SUSPENDS or "ag__" in original.co_freevars:
        return fn
    with _lock:
        # Equal code objects can come from different files.
        found = _codes.setdefault(original, {})
        if original.co_filename not in found:
            found[original.co_filename] = None
            found[original.co_filename] = _transpile_or_warn(fn)
    code = found[original.co_filename]
    if code is None:
        return fn
    cells = {"ag__": _OPERATORS, **dict(zip(original.co_freevars, fn.__closure__ or ()))}
    closure = tuple(cells[name] for name in code.co_freevars)
    result = types.FunctionType(code, fn.__globals__, fn.__name__, fn.__defaults__, closure)
    result.__kwdefaults__ = fn.__kwdefaults__
    return result


def _marked_as_converted(code: types.CodeType) -> types.CodeType:
    _codes.setdefault(code, {})[code.co_filename] = None
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            _marked_as_converted(const)
    return code


def _transpile_or_warn(fn: types.FunctionType) -> types.CodeType | None:
    code = fn.__code__
    try:
        return _marked_as_converted(transpile(fn))
    except Exception as error:
        message = (
            f"AutoGraph could not convert {fn.__qualname__} ({error}), so it runs as it is, and cannot "
            "branch or loop on a tensor. To silence this, use tf.autograph.experimental.do_not_convert."
        )
        cause = _NO_SOURCE if isinstance(error, OSError) else f"{error}. Use"
        UNCONVERTED[code] = (
            f"AutoGraph could not convert {fn.__qualname__}: {cause} tf.cond and tf.while_loop."
        )
        warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)
        return None


def _callee(fn: Any) -> Any:
    """What converted code calls in place of `fn`."""
    if fn is builtins.print and any(x.name in ("BUILTIN_FUNCTIONS", "ALL") for x in context.features):
        return expressions.print_when_run
    if isinstance(fn, type | types.BuiltinFunctionType):
        return expressions.BUILTINS.get(fn, fn)
    return converted(fn) if context.convert else fn


def _call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None, scope: Any = None) -> Any:
    if fn is builtins.globals:
        return sys._getframe(1).f_globals
    if (fn is builtins.locals or fn is builtins.vars) and not args:
        return _locals(sys._getframe(1), scope)
    if fn is builtins.eval and len(args) == 1:
        args = (*args, sys._getframe(1).f_globals, _locals(sys._getframe(1), scope))
    return _callee(fn)(*args, **(kwargs or {}))


def _locals(frame: Any, scope: "_Scope") -> dict[str, Any]:
    """The user's local names, which a branch or loop body shares with the function around it."""
    found: dict[str, Any] = {}
    while frame is not None:
        if frame.f_locals.get(scope.name) is scope:
            found = {**frame.f_locals, **found}
        frame = frame.f_back
    return {name: value for name, value in found.items() if name not in ("ag__", scope.name)}


class _Scope:
    def __init__(self, function_name: str, name: str, options: Any) -> None:
        self.name = name

    def __enter__(self) -> "_Scope":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def ret(self, value: Any, did_return: Any) -> Any:
        return None if value is ABSENT else value


def _load(value: Any) -> Any:
    if type(value) is Undefined and value is not ABSENT:
        raise value.error()
    return value


def _load_or_undefined(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except (KeyError, AttributeError, NameError):
        return Undefined(name)


def _assign(reader: Any, name: str, value: Any) -> Any:
    """`name := value`, in the scope in which `reader` reads that name."""
    if reader.__closure__:
        reader.__closure__[0].cell_contents = value
    else:
        reader.__globals__[name] = value
    return value


_OPERATORS = types.CellType(
    types.SimpleNamespace(
        callee=_callee,
        converted_call=_call,
        FunctionScope=_Scope,
        with_function_scope=lambda body, name, options: body(_Scope("<lambda>", name, options)),
        ConversionOptions=dict,
        STD=None,
        autograph_artifact=lambda fn: fn,
        Undefined=Undefined,
        UndefinedReturnValue=lambda: ABSENT,
        ld=_load,
        ldu=_load_or_undefined,
        caught=sys.exception,
        assign=_assign,
        assert_stmt=statements.assert_stmt,
        if_stmt=statements.if_stmt,
        while_stmt=statements.while_stmt,
        for_stmt=statements.for_stmt,
        if_exp=expressions.if_exp,
        and_=expressions.and_,
        or_=expressions.or_,
        not_=expressions.not_,
    )
)
