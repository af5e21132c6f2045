"""What libraries mark their own modules and functions with."""

import contextlib
import functools
import inspect
import operator
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Function = Callable[..., Any]


def remove_undocumented(
    module_name: str,
    allowed_exception_list: Iterable[str] | None = None,
    doc_string_modules: Iterable[types.ModuleType] | None = None,
) -> None:
    """Deletes a module's public names, but for those listed, or marked `@@name` in a docstring."""
    module = sys.modules[module_name]
    docs = " ".join(each.__doc__ or "" for each in doc_string_modules or [module])
    kept = {*re.findall(r"@@(\w+)", docs), *(allowed_exception_list or ())}
    for name in [name for name in vars(module) if not name.startswith("_") and name not in kept]:
        delattr(module, name)


def _warning(function: Function, message: str) -> Function:
    @functools.wraps(function)
    def warn_and_call(*args: Any, **kwargs: Any) -> Any:
        if not _silenced:
            warnings.warn(message, DeprecationWarning, stacklevel=2)
        return function(*args, **kwargs)

    return function if isinstance(function, type) else warn_and_call


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Function:
    """A decorator that adds a DeprecationWarning to a function. Python's filters decide how often."""
    return lambda function: _warning(function, f"{function.__name__} is deprecated. {instructions}")


def deprecated_alias(deprecated_name: str, name: str, func_or_class: Function, warn_once: bool = True) -> Any:
    """`func_or_class` under an old name."""
    return _warning(func_or_class, f"{deprecated_name} is deprecated. Use {name}.")


_silenced = False


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """A block in which deprecated functions and arguments give no warning."""
    global _silenced
    before, _silenced = _silenced, True
    try:
        yield
    finally:
        _silenced = before


def _warning_for_arguments(instructions: str, tests: dict[str, Callable[[Any], bool]]) -> Function:
    def decorate(function: Function) -> Function:
        positions = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def warn_and_call(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(positions, args)) | kwargs
            for name, is_deprecated in tests.items():
                if name in given and is_deprecated(given[name]) and not _silenced:
                    message = f"This use of {name} in {function.__qualname__} is deprecated. {instructions}"
                    warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return warn_and_call

    return decorate


def deprecated_args(date: str | None, instructions: str, *names: Any, warn_once: bool = True) -> Function:
    """Warns when one of these arguments is given. A pair of a name and a value allows that value."""
    allowed: dict[str, Any] = dict(name if isinstance(name, tuple) else (name, object()) for name in names)
    return _warning_for_arguments(
        instructions, {name: functools.partial(operator.is_not, ok) for name, ok in allowed.items()}
    )


def deprecated_arg_values(date: str | None, instructions: str, warn_once: bool = True, **values: Any) -> Any:
    """Warns when an argument is given one of these values."""
    return _warning_for_arguments(
        instructions, {name: functools.partial(operator.is_, value) for name, value in values.items()}
    )
