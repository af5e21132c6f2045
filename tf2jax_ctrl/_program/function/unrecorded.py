"""Calls that keep no graph: those on NumPy, where the Python runs every time, and those made only once."""

from collections.abc import Callable, Hashable, MutableMapping
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import history
from tf2jax_ctrl._core.context import context, setting, tracing
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._program.control.running import distinct
from tf2jax_ctrl._program.function.arguments import Call
from tf2jax_ctrl._runtime.interpreter import Program, fresh_copies

Python = Callable[..., Any]  # of the arguments, the keyword arguments, and whether shapes may be loose


def as_results(values: Any) -> Any:
    """A new tensor for each of floats. As in TensorFlow, a gradient that comes into a function is dense."""
    with setting(depth=context.depth + 1):
        return distinct(values)


def run_python(
    python: Python, call: Call, loose_shapes: bool, asks: MutableMapping[Hashable, bool], may_ask: bool
) -> Any:
    """As in a graph, each argument and result is a tensor of its own. See `history.keeping` for `asks`."""

    def run() -> Any:
        args, kwargs = call.arguments(call.values if context.graph else fresh_copies(call.values))
        result = packing.to_tensors(python(args, kwargs, loose_shapes))
        return result if context.graph else as_results(result)

    if context.trace is not None:
        return run()
    if not _config.on_jax():
        return history.keeping(asks, call.key, run, may_ask)
    with setting(keep_origins=True):
        result = run()
    if not context.keep_origins:
        for tensor in composites.flatten(result)[0]:
            if isinstance(tensor, Tensor) and not tensor._traced:
                tensor._node = None
    return result


def once(name: str, fn: Callable[[], Any]) -> Any:
    """`fn()`, as a function that is called only once: recorded, and then interpreted."""
    if not _config.on_jax():
        with setting(streams={} if context.streams is None else context.streams):
            return history.keeping({}, None, fn)
    if tracing():
        return fn()
    layouts = []

    def flat() -> list[Tensor]:
        layout, tensors = packing.pack(fn())
        layouts.append(layout)
        return tensors

    function = GraphBuilder(name).record(flat)
    with setting(in_function=True, convert=None, loose_shapes=True):
        return layouts[0].rebuild(Program(function.graph)((), function.captures, is_body=False))
