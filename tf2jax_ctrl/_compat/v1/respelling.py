"""Gives a function the parameters that it had in TensorFlow 1."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def respelled(function: Function, parameters: str) -> Function:
    """`function`, taking `parameters` in this order.

    `old>new` passes `old` on as `new`, and `old>` is a hint with no effect. None stands for the default.
    """
    own = inspect.signature(function).parameters
    targets = {word.partition(">")[0]: word.rpartition(">")[2] for word in parameters.split()}
    listed: list[inspect.Parameter] = []
    for name, target in targets.items():
        default = own[target].default if target else None
        optional = [*targets.values()].count(target) > 1 or any(p.default is not p.empty for p in listed)
        if optional and (name != target or default is inspect.Parameter.empty):
            default = None
        listed.append(inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default))
    signature = inspect.Signature(listed)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given: dict[str, Any] = {}
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            target = targets[name]
            if not target or (value is None and signature.parameters[name].default is not signature.empty):
                continue
            if target in given:
                raise ValueError(f"{function.__name__}: {name} repeats {target}. Pass only one of them.")
            given[target] = value
        return function(**given)

    vars(call)["__signature__"] = signature
    return call
