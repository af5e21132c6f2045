"""What libraries mark their own modules and functions with."""

import functools
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable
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
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        return function(*args, **kwargs)

    return function if isinstance(function, type) else warn_and_call


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Function:
    """A decorator that adds a DeprecationWarning to a function. Python's filters decide how often."""
    return lambda function: _warning(function, f"{function.__name__} is deprecated. {instructions}")


def deprecated_alias(deprecated_name: str, name: str, func_or_class: Function, warn_once: bool = True) -> Any:
    """`func_or_class` under an old name."""
    return _warning(func_or_class, f"{deprecated_name} is deprecated. Use {name}.")
