"""How a loop or branch runs: compiled or step by step, on which backend, and who watches it."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tf2jax_ctrl._base import _errors, _nest, _progress
from tf2jax_ctrl._core import dtypes, history, kernels
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import alias, apply
from tf2jax_ctrl._core.op import Flat, Op, Reach
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl.backend import _checks, _select, _watched

if TYPE_CHECKING:
    from tf2jax_ctrl._program.control.loop_ops import LoopAttrs

T = TypeVar("T")


class Loop:
    """One call of a loop in the user's code."""

    is_flat = False  # it is a graph's node that runs, on a flat list of values that have been checked
    lane_cost: int | None = None  # about how many ops a lane runs, where they are plain and have no effects
    _fence: tuple[history.History, history.Fence] | None = None

    def __init__(
        self, op: str, body: Any, progress: Any = None, back_prop: bool = True, name: str | None = None
    ) -> None:
        self.name = name or op  # of its node
        self.op, self.site, self.bar = op, _errors.user_site(), _progress.resolve(progress)
        self.key = self.site, hash(getattr(body, "__code__", None))
        self.strict = graph_semantics()
        self.back_prop = back_prop or not self.strict
        self.observer = context.observer
        self.name_of: Callable[[str], str] = "the state{}".format  # words a path into the state
        self.output_name_of = self.name_of
        self.cells: dict[Any, Tensor] = {}  # what the compiled loop has assigned, for a bar's caption

    @classmethod
    def recorded_as(cls, attrs: "LoopAttrs") -> "Loop":
        """The loop for one run of a node."""
        loop = cls(attrs.op, None, progress=False)
        loop.site, loop.key, loop.bar, loop.back_prop = attrs.site, attrs.key, attrs.bar, attrs.back_prop
        loop.is_flat, loop.strict = True, tracing()
        loop.name_of, loop.output_name_of = (
            functools.partial(_flat_name, x) for x in (attrs.names, attrs.output_names)
        )
        return loop

    def run(self, compiled: Callable[[], T], stepwise: Callable[[], T], always: bool = False) -> T:
        """Compiles the loop under a trace or `always`, unless its shapes forbid it."""
        with setting(depth=context.depth + (self.strict or self.is_flat or always)):
            return self._run(compiled, stepwise, always)

    def _run(self, compiled: Callable[[], T], stepwise: Callable[[], T], always: bool) -> T:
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
            yield distinct(state) if self.strict else state
            return
        with kept.fenced() as fence:
            self._fence = kept, fence
            # The body may also use the tensors that the state starts as, and can look back through those.
            state = distinct(state)
            fence.end = kept.count
            yield state

    def stepped(self, state: Any, y: Any = None) -> None:
        """Called after each step that runs, or once with a traced step."""
        if self._fence:
            kept, fence = self._fence
            fence.end = kept.count
        if self.observer:
            shows_state = y is None or _nest.leaves(state)
            leaves, structure = _nest.flatten(state if shows_state else y)
            names = map(self.name_of if shows_state else self.output_name_of, structure.paths())
            self.observer.step(self, {name: x for name, x in zip(names, leaves) if isinstance(x, Tensor)})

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


def _flat_name(names: Sequence[str], path: str) -> str:
    place = int(path[1:].partition("]")[0])
    return names[place] if place < len(names) else path


def _stopped(values: Flat) -> Flat:
    from jax import lax

    return [x if type(x) is np.ndarray else lax.stop_gradient(x) for x in values]


def distinct(value: Any) -> Any:
    """The nest with a new tensor for each of floats.

    In a graph, what enters or leaves a body is its own tensor.
    """
    return _nest.map_leaves(lambda x: alias(x) if type(x) is Tensor and x.dtype._differentiable else x, value)


def graph_semantics() -> bool:
    """Whether TensorFlow would be building a graph here, and so convert and check what a body returns."""
    return context.in_function or tracing()


def user_function(op: str, name: str, fn: Any) -> Callable[..., Any]:
    """A function that the user has passed to `op`, converted if AutoGraph is on."""
    _checks.require_callable(op, **{name: fn})
    return context.convert(fn) if context.convert else fn


def _one_flag(op: str, value: Any) -> TensorSpec:
    return TensorSpec([], dtypes.bool)


@operation("predicate", shape=_one_flag)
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
    fn: Callable[[list[Tensor]], Any],
    arguments: Sequence[Any] = (),
    pack: Any = packing.pack,
    follows_itself: bool = False,
) -> tuple[Any, packing.Layout]:
    """Traces a function that returns a nest. Gives its program, and the layout of the program's results."""
    from tf2jax_ctrl._runtime import staging

    layouts = []

    def flat(args: list[Tensor]) -> list[Tensor]:
        layout, tensors = pack(fn(args))
        layouts.append(layout)
        return tensors

    return staging.stage(flat, arguments, follows_itself), layouts[0]


def parts(values: Sequence[Any], *counts: int) -> list[list[Any]]:
    """`values` in runs of these lengths, and then the rest."""
    ends = [0, *itertools.accumulate(counts), len(values)]
    return [list(values[start:end]) for start, end in itertools.pairwise(ends)]
