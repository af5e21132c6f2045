"""Graph mode as the user's code sees it, whether it is being recorded or runs op by op."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.context import context, outside_traces, setting
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._program.autograph.calls import converted, converted_on_request


class _Switches:
    run_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function` a plain call, for debugging."""
    _Switches.run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return _Switches.run_eagerly


def executing_eagerly() -> bool:
    """False inside `tf.function`, and in a loop body or branch that is being traced."""
    return not (context.in_function or context.trace)


def inside_function() -> bool:
    return not executing_eagerly()


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """A block that runs eagerly and unrecorded, even while a function is being traced."""
    graph: Any = context.trace
    created: list[Any] = []
    with outside_traces(), setting(created=created):
        yield
    while created and isinstance(graph, GraphBuilder):
        graph.lifts_variables = True
        graph = graph.parent


def call_in_graph(
    fn: Callable[..., Any], autograph: bool, args: Any, kwargs: Any, loose_shapes: bool = False
) -> Any:
    convert = converted if autograph else None
    # On NumPy, what an inner function learns about shapes must hold for its caller too.
    inherits = context.in_function and not (loose_shapes or _config.on_jax())
    shapes: Any = {} if inherits else {"loose_shapes": loose_shapes or context.loose_shapes}
    with setting(in_function=True, convert=convert, **shapes):
        return (converted_on_request(fn) if autograph else fn)(*args, **kwargs)


def to_graph(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> Any:
    """`entity` with its control flow converted, and with `recursive` that of the functions it calls."""
    fn = converted(entity)

    @functools.wraps(entity)
    def call(*args: Any, **kwargs: Any) -> Any:
        with setting(convert=converted if recursive else None):
            return fn(*args, **kwargs)

    return call
