"""`Frame`: what one trace has taken from outside itself, and what it has assigned."""

from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import jax_runtime, kernels, origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.checks import FAILURE, no_failure_yet
from tf2jax_ctrl._core.context import outside_traces, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import IDENTITY, Application, kernel_op
from tf2jax_ctrl._core.tensor import Array, Tensor, resolve
from tf2jax_ctrl._core.xp import Namespace, custom_tangent
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._runtime.interpreter import is_small_integer

_NO_GRADIENT = kernel_op(kernels.stop_gradient)


@custom_tangent(lambda xp, primals, tangents, result: tangents[1])
def _read(xp: Namespace, value: Array, handle: Array) -> Array:
    """A cell's present value, whose gradient goes to the value that it came into the trace with."""
    return value


class Frame:
    """Outside tensors and cells become placeholders when they are first touched.

    The placeholders belong to an otherwise empty trace around the real one, so they end up among the
    real jaxpr's constants, where `Program` finds them. That way a body is traced only once.
    """

    is_body = False

    def __init__(self, parent: Any, outer_trace: Any, follows_itself: bool) -> None:
        """With `follows_itself`, the code runs again even after one of its own checks has failed."""
        self.parent, self._outer_trace, self._follows_itself = parent, outer_trace, follows_itself
        self.graph, self.asked_about = Graph("trace"), set[Cell]()
        self.trace_state = jax_runtime.trace_state()
        self.captures: dict[int, tuple[Tensor, Tensor]] = {}  # by id: the outside tensor and its stand-in
        self.entries: dict[Cell, Tensor] = {}  # each cell's value as this step or call begins
        self.handles: dict[Cell, Tensor] = {}  # what each float cell's gradient is taken with respect to
        self.writes: dict[Cell, Tensor] = {}

    def encloses(self, frame: Any) -> bool:
        while frame is not None and frame is not self:
            frame = frame.parent
        return frame is self

    def adopt(self, tracer: Array, start: Tensor | None) -> Tensor:
        """An input that differs from step to step or call to call, and is `start` the first time."""
        tensor = Tensor(tracer)
        tensor._frame, tensor._frame_input = self, True
        if start is not None:
            tensor._node = Application(_NO_GRADIENT, [start], [tensor])
        return tensor

    def _placeholder(self, like: Tensor) -> Array:
        with jax.extend.core.set_current_trace(self._outer_trace):
            return jax.lax.optimization_barrier(jnp.zeros(like._value.shape, like._value.dtype))

    def capture(self, outside: Tensor) -> Tensor:
        """The stand-in for a tensor that was made outside this trace."""
        if id(outside) not in self.captures:
            if outside._known and is_small_integer(outside):  # a constant of the trace, not an input
                inside = Tensor(origins.evaluate(outside))
            else:
                # Two tensors can share one buffer and still need separate gradients, so each has its own.
                inside = Tensor(self._placeholder(outside))
                inside._node, inside._known = Application(IDENTITY, [outside], [inside]), outside._known
            inside._frame = self
            self.captures[id(outside)] = outside, inside
        return self.captures[id(outside)][1]

    def _outside_value(self, cell: Cell) -> Tensor:
        frame = self.parent
        while frame is not None and cell not in frame.writes:
            frame = frame.parent
        return Tensor(cell.value) if frame is None else frame.writes[cell]

    def _enter(self, cell: Cell) -> None:
        if cell in self.entries:
            return
        if not cell.fixed_shape:
            raise DynamicShapeError(f"{cell.label} may change its shape")
        start = self._outside_value(cell)
        self.entries[cell] = self.adopt(self._placeholder(start), start)
        if cell.dtype._differentiable:
            self.handles[cell] = self.adopt(self._placeholder(start), start)

    def read(self, cell: Cell) -> Tensor:
        self._enter(cell)
        value = self.writes.get(cell, self.entries[cell])
        if cell not in self.handles:
            return value
        with setting(recorders=()):
            return apply(_read, value, self.handles[cell])

    def write(self, cell: Cell, tensor: Tensor, is_gated: bool = False) -> None:
        self._enter(cell)
        with setting(recorders=()):
            if cell.dtype._differentiable:
                tensor = apply(kernels.stop_gradient, tensor)
            if cell.is_gated and not is_gated and (is_clean := no_failure_yet()) is not None:
                tensor = apply(kernels.either, is_clean, tensor, self.writes.get(cell, self.entries[cell]))
        self.writes[cell] = resolve(tensor)

    def may_have_failed(self) -> bool:
        """Whether a check may have failed by the time that the code being traced here runs."""
        return (
            self._follows_itself
            or FAILURE in self.writes
            or bool(self.parent and self.parent.may_have_failed())
        )

    def has_written(self, cell: Cell) -> bool:
        return cell in self.writes or (self.parent is not None and self.parent.has_written(cell))

    def lift(self, tensor: Tensor) -> Array:
        """The concrete value with which a Variable that is made during this trace starts."""
        value = origins.first_value(tensor)
        if value is None:
            raise ValueError(
                "A Variable made in traced code cannot start from this value, which is not known until the "
                "code runs. Make it outside, or under tf.init_scope(), and assign to it here."
            )
        for cell, written in self.writes.items():
            if cell.is_random and (state := origins.first_value(written)) is not None:
                cell.value = state
        with outside_traces():
            return convert_to_tensor(value)._value
