"""How a loop or branch runs: compiled or step by step, on which backend, and who watches it."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from tf2jax_ctrl._base import _errors, _nest, _progress
from tf2jax_ctrl._core import history, kernels
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import alias, apply
from tf2jax_ctrl._core.op import Flat, Op, Reach
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl.backend import _checks, _select, _watched

T = TypeVar("T")


class Loop:
    """One call of a loop in the user's code."""

    weight: int | None = None  # about how many ops a lane runs, where they are plain and have no effects
    _fence: tuple[history.History, history.Fence] | None = None

    def __init__(self, op: str, body: Any, progress: Any = None, back_prop: bool = True) -> None:
        self.op, self.site, self.bar = op, _errors.user_site(), _progress.resolve(progress)
        self.key = self.site, getattr(body, "__code__", None)
        self.strict = graph_semantics()
        self.back_prop = back_prop or not self.strict
        self.observer = context.observer
        self.name_of: Callable[[str], str] = "the state{}".format  # words a path into the state
        # In a replay the state and the output are flat lists. This gives them the user's structures.
        self.shown: Callable[[Any, Any], tuple[Any, Any]] | None = None
        self.cells: dict[Any, Tensor] = {}  # what the compiled loop has assigned, for a bar's caption

    def again(self) -> "Loop":
        """This loop, for one replay of the graph that it was recorded in."""
        loop = copy.copy(self)
        loop.observer, loop.strict, loop.cells = context.observer, tracing() or bool(context.recording), {}
        return loop

    def run(self, compiled: Callable[[], T], stepwise: Callable[[], T], always: bool = False) -> T:
        """Compiles the loop under a trace or `always`, unless its shapes forbid it."""
        if self.observer:
            self.observer.start(self)
            if self.observer.op_by_op:
                return stepwise()
        with _progress.inside_loop():
            if not (always or tracing()):
                return stepwise()
            try:
                return compiled()
            except _errors.DynamicShapeError as error:
                if not can_run_op_by_op():
                    raise
                if self.observer:
                    self.observer.gave_up(self, error)
            with setting(loose_shapes=True):
                return stepwise()

    @contextlib.contextmanager
    def stepping(self, state: Any) -> Iterator[Any]:
        """The block in which the steps run one by one. Gives the first state."""
        kept = history.current() if self.strict else None
        if kept is None:
            yield state
            return
        with kept.fenced() as fence:
            self._fence = kept, fence
            # The body may also use the tensors that the state starts as, and can look back through those.
            state = _nest.map_leaves(lambda x: alias(x) if type(x) is Tensor else x, state)
            fence.end = kept.count
            yield state

    def stepped(self, state: Any, y: Any = None) -> None:
        """Called after each step that runs, or once with a traced step."""
        if self._fence:
            kept, fence = self._fence
            fence.end = kept.count
        if self.observer:
            state, y = self.shown(state, y) if self.shown else (state, y)
            self.observer.step(self, state if y is None or _nest.leaves(state) else y)

    def backend(self, view: _watched.View | None = None) -> Any:
        impl = _select.current()
        if self.observer:
            impl = self.observer.backend(self, impl)
        return impl if view is None else _watched.watched(impl, self.bar, view)

    def as_op(self, closure: Any, run: Callable[[Flat], Flat], reach: Reach) -> Op:
        """The op for `run`, which a bar's caption may make call tf ops that no tape should see."""

        def unrecorded(values: Flat) -> Flat:
            with setting(recorders=()):
                return run(values if self.back_prop else _stopped(values))

        return closure.op(self.op, unrecorded, reach if self.back_prop else [frozenset()] * len(reach))

    def finish(self, result: Any) -> Any:
        if self.back_prop:
            return result
        layout, tensors = packing.pack(result)
        return layout.rebuild(t if is_flow(t) else apply(kernels.stop_gradient, t) for t in tensors)


def _stopped(values: Flat) -> Flat:
    from jax import lax

    return [x if type(x) is np.ndarray else lax.stop_gradient(x) for x in values]


def graph_semantics() -> bool:
    """Whether TensorFlow would be building a graph here, and so convert and check what a body returns."""
    return context.graph or tracing()


def user_function(op: str, name: str, fn: Any) -> Callable[..., Any]:
    """A function that the user has passed to `op`, converted if AutoGraph is on."""
    _checks.require_callable(op, **{name: fn})
    return context.convert(fn) if context.convert else fn


@operation("running.predicate")
def predicate(op: str, value: Any) -> Tensor:
    """`value` as a boolean scalar. Any single number will do."""
    tensor = convert_to_tensor(value)
    if tensor._value.size != 1:
        raise ValueError(
            f"{op}: the condition must be a scalar, not of shape {tensor.shape}. Reduce it with "
            "tf.reduce_any or tf.reduce_all, or use tf.where."
        )
    return tensor if tensor.dtype.is_bool and not tensor.ndim else apply(_truth, tensor)


def _truth(xp: Any, x: Any) -> Any:
    return xp.reshape(x, ()).astype(bool)


def through_steps(reach: Sequence[frozenset[int]], carried: int) -> list[frozenset[int]]:
    """The reach of a whole loop from that of one step, whose first inputs and outputs are `carried`."""
    found = [sources | {j} if j < carried else sources for j, sources in enumerate(reach)]
    while True:
        wider = [sources.union(*(found[i] for i in sources if i < carried)) for sources in found]
        if wider == found:
            return found
        found = wider


def stage_nest(
    fn: Callable[[list[Tensor]], Any], arguments: Sequence[Any] = (), pack: Any = packing.pack
) -> tuple[Any, packing.Layout]:
    """Traces a function that returns a nest. Gives its program, and the layout of the program's results."""
    from tf2jax_ctrl._runtime import staging

    layouts = []

    def flat(args: list[Tensor]) -> list[Tensor]:
        layout, tensors = pack(fn(args))
        layouts.append(layout)
        return tensors

    return staging.stage(flat, arguments), layouts[0]


def parts(values: Sequence[Any], *counts: int) -> list[list[Any]]:
    """`values` in runs of these lengths, and then the rest."""
    ends = [0, *itertools.accumulate(counts), len(values)]
    return [list(values[start:end]) for start, end in itertools.pairwise(ends)]
