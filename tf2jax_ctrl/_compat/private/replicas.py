"""How optimizers step outside their replica. With one replica, there is nothing to merge."""

from collections.abc import Callable
from typing import Any


def strategy_supports_no_merge_call() -> bool:
    return True


def maybe_merge_call(fn: Callable[..., Any], strategy: Any, *args: Any, **kwargs: Any) -> Any:
    return fn(strategy, *args, **kwargs)
