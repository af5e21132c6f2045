"""Running the user's Python itself: on NumPy, and for a function that fails while it is recorded.

Python that needs a number where the graph has None, or a value that only data gives, fails on TensorFlow too.
It is still run, after one warning: traced for each size if that is enough, and else op by op on every call.
"""

import collections
import dis
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._base._errors import DynamicShapeError, NotCompilableError
from tf2jax_ctrl._core import history
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.replay import Replay
from tf2jax_ctrl._program.function.arguments import Call
from tf2jax_ctrl._program.function.pieces import MOST_SHAPES

Python = Callable[..., Any]  # of the arguments, the keyword arguments, and whether shapes may be loose


def run_python(python: Python, call: Call, loose_shapes: bool, values: Sequence[Any] | None = None) -> Any:
    args, kwargs = call.arguments(call.values if values is None else values)
    if context.frame is not None:
        return _as_results(python(args, kwargs, loose_shapes))

    def run() -> Any:
        with journaled(ends_with_data=True):
            return _as_results(python(args, kwargs, loose_shapes))

    if not _config.on_jax():
        return history.keeping(getattr(python, "__self__", python), run)
    with setting(keep_origins=True):
        result = run()
    if not context.keep_origins:
        for tensor in composites.flatten(result)[0]:
            if isinstance(tensor, Tensor) and not tensor._traced:
                tensor._node = None
    return result


_as_results = packing.to_tensors


def may_run_untraced(graph: Graph, error: Exception) -> bool:
    """Whether a recording may have failed only for want of a size or a value."""
    if isinstance(error, _errors.InaccessibleTensorError):
        return False
    return isinstance(error, DynamicShapeError) or (graph.has_unknowns and not _is_refusal(error))


def _is_refusal(error: Exception) -> bool:
    """Whether the user's own code raised it on purpose. An `assert` only states what the code expects."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or isinstance(error, AssertionError | _errors.OpError) or error.__context__:
        return False
    package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    raised = last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return raised and package not in ("tf2jax_ctrl", "jax", "numpy")


class Untraced:
    """Stands in for the trace that could not be recorded."""

    fits_any_call, is_tied = True, False
    concrete: Any = None

    def __init__(self, name: str, python: Python, form: Any, error: Exception | None) -> None:
        self._name, self._python, self.form, self.error = name, python, form, error
        self._compiled: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self._by_size, self._has_warned = True, False

    def serves(self, values: Any) -> bool:
        return True

    def __call__(self, call: Call, jit_compile: bool | None) -> Any:
        try:
            result = self._for_these_sizes(call) if self._by_size else NotImplemented
        except DynamicShapeError as error:
            if not can_run_op_by_op():
                raise
            if jit_compile:
                raise NotCompilableError(error.cause, error.site) from self.error
            self._by_size, result = False, NotImplemented
        if result is NotImplemented:
            result = run_python(self._python, call, True)
        self._warn()
        return result

    def _for_these_sizes(self, call: Call) -> Any:
        from tf2jax_ctrl._program.function.compiled import Compiled

        places = [
            k
            for k, value in enumerate(call.values)
            if type(value) is Tensor and not value.dtype._numpy.hasobject
        ]
        tensors = [call.values[k] for k in places]
        others = [value for k, value in enumerate(call.values) if k not in places]
        if (
            context.frame is not None
            or not _config.on_jax()
            or any(not hasattr(value, "_cell") for value in others)
        ):
            return NotImplemented
        key = call.key, *(value._cell for value in others), context.observer

        def trace(args: list[Tensor]) -> Any:
            given = dict(zip(places, args))
            return run_python(self._python, call, True, [given.get(*each) for each in enumerate(call.values)])

        compiled = self._compiled.get(key)
        if compiled is None or not compiled.is_reusable():
            created: list[Any] = []
            with setting(created=created):
                compiled = Compiled(self._name, trace, tensors, None)
                compiled = Compiled(self._name, trace, tensors, None) if created else compiled
            self._compiled[key] = compiled
            if len(self._compiled) > MOST_SHAPES:
                self._compiled.popitem(last=False)
        return compiled(tensors)

    def _warn(self) -> None:
        if self.error is None:
            return
        how = "traced anew for each size" if self._by_size else "run op by op on every call"
        site = getattr(self.error, "site", None) or _errors.site_of(self.error)
        cause = f"{type(self.error).__name__}: {getattr(self.error, 'cause', self.error)}"
        if context.observer:
            context.observer.fell_back(
                self._name, DynamicShapeError(f"its Python is {how}, after {cause}", site)
            )
        elif not self._has_warned:
            self._has_warned = True
            message = (
                f"{self._name} could not be recorded as a graph ({cause}), so its Python is {how}, "
                "with its side effects. Use tf.shape for a size that may be None, and tf ops for what "
                "depends on data."
            )
            warnings.warn_explicit(message, UserWarning, *site)


def once(name: str, fn: Callable[[], Any]) -> Any:
    """`fn()`, as a function that is called only once: recorded, and then run with no compile of the whole."""
    if not _config.on_jax():
        with setting(streams={} if context.streams is None else context.streams):
            return history.keeping(fn, journaled()(fn))
    if tracing():
        return fn()
    graph, layouts = Graph(name), []

    def flat() -> list[Tensor]:
        layout, tensors = packing.pack(fn())
        layouts.append(layout)
        return tensors

    try:
        graph.record(flat)
    except Exception as error:
        if not may_run_untraced(graph, error):
            raise
        return fn()
    replay = Replay()
    with setting(graph=True, convert=None, loose_shapes=True):
        replay.run(graph.steps)
    return layouts[0].rebuild(replay.get(graph.results))
