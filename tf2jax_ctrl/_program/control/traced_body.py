"""Traces one step of a loop, for a state whose layout it keeps."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.funnel import SMALL
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.structure.packing import ABSENT
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._program.control.carry import Carry, SpecWidens
from tf2jax_ctrl._program.control.tensor_array import TensorArray

Body = Callable[
    [Any, list[Tensor]], tuple[Any, list[Tensor]]
]  # from the state and a row to the state and more


@dataclasses.dataclass
class TracedBody:
    """A loop's body, traced."""

    layout: packing.Layout
    init: list[Tensor]
    program: Any
    args: list[Tensor]  # these and the results belong to the finished trace: only their history is of use
    results: list[Tensor]

    def final(self, tensors: Sequence[Tensor]) -> Any:
        """The state after the loop. What the body passes through is still the tensor that went in."""
        rows = zip(self.init, self.args, self.results, tensors)
        return self.layout.rebuild(first if arg is result else last for first, arg, result, last in rows)


def trace_body(carry: Carry, body: Body, rows: Sequence[Tensor] = ()) -> TracedBody:
    """Traces `body` once, or again if that shows more about the state."""
    try:
        return _trace(carry, body, rows, [])
    except DynamicShapeError:
        # Perhaps the shape comes from an integer that the body only passes along. A graph knows which do.
        known = [x for x in carry.leaves if isinstance(x, Tensor) and x._known and x.dtype.is_integer]
        guess = [] if _errors.running.step else [x for x in known if x._value.size <= SMALL]
        with contextlib.suppress(Exception):
            while guess:
                step = _trace(carry, body, rows, guess)
                changed = {id(arg) for arg, result in zip(step.args, step.results) if arg is not result}
                if changed.isdisjoint(map(id, guess)):
                    return step
                guess = [x for x in guess if id(x) not in changed]
        raise


def _trace(carry: Carry, body: Body, rows: Sequence[Tensor], constants: list[Tensor]) -> TracedBody:
    from tf2jax_ctrl._runtime import staging

    layout, init = carry.pack()
    seen: list[Any] = []

    def flat(tracers: list[Tensor]) -> list[Tensor]:
        args = [first if any(first is x for x in constants) else arg for first, arg in zip(init, tracers)]
        state, extra = body(layout.rebuild(args), tracers[len(init) :])
        after, tensors = carry.followed_by(state, compiled=True).pack()
        seen.extend([args, after, tensors])
        return tensors + extra

    try:
        program = staging.stage(flat, staging.like(init) + staging.rows_of(rows))
    except SpecWidens as wider:
        return _trace(wider.args[0], body, rows, constants)
    args, after, results = seen
    pairs = list(zip(carry.leaves, carry.match(after.rebuild(results))))
    filled = [_filled_like(*pair) for pair in pairs]
    if any(new is not old for new, old in zip(filled, carry.leaves)):
        leaves, structure = composites.flatten(carry.structure.unflatten(filled))
        return _trace(dataclasses.replace(carry, structure=structure, leaves=leaves), body, rows, constants)
    resized = any(
        isinstance(a, TensorArray) and a._static_size_or_none() != b._static_size_or_none() for a, b in pairs
    )
    if resized or staging.like(init, keep=False) != staging.like(results, keep=False):
        raise DynamicShapeError("a TensorArray changes its size or its elements' shape in a loop")
    return TracedBody(layout, init, program, args, results)


def _filled_like(before: Any, after: Any) -> Any:
    if isinstance(before, TensorArray):
        return before._shaped_like(after)
    if before is ABSENT and after is not ABSENT:
        layout, tensors = packing.pack(after)
        return layout.rebuild(map(zeros_like, tensors))
    return before
