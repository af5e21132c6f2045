"""How optimizers step outside their replica. With one replica, there is nothing to merge."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._library.distribute.strategy import ReplicaContext, get_strategy


def strategy_supports_no_merge_call() -> bool:
    # With several, loss scaling must decide in a merge_call, or it puts a collective in one replica's branch.
    return not get_strategy().extended._use_merge_call()


def maybe_merge_call(fn: Callable[..., Any], strategy: Any, *args: Any, **kwargs: Any) -> Any:
    if strategy_supports_no_merge_call():
        return fn(strategy, *args, **kwargs)
    return ReplicaContext(get_strategy()).merge_call(fn, args, kwargs)
