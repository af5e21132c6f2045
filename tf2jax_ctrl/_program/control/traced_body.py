"""Traces one step of a loop, for a state whose layout it keeps."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.convert import zeros_like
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
    from tf2jax_ctrl._runtime import staging

    layout, init = carry.pack()
    seen: list[Any] = []

    def flat(tracers: list[Tensor]) -> list[Tensor]:
        args = tracers[: len(init)]
        state, extra = body(layout.rebuild(args), tracers[len(init) :])
        after, tensors = carry.followed_by(state, compiled=True).pack()
        seen.extend([args, after, tensors])
        return tensors + extra

    try:
        # A failed check does not end a loop that is lowered to a scan.
        program = staging.stage(flat, staging.like(init) + staging.rows_of(rows), follows_itself=True)
    except SpecWidens as wider:
        return trace_body(wider.args[0], body, rows)
    args, after, results = seen
    pairs = list(zip(carry.leaves, carry.match(after.rebuild(results))))
    filled = [_filled_like(*pair) for pair in pairs]
    if any(new is not old for new, old in zip(filled, carry.leaves)):
        leaves, structure = composites.flatten(carry.structure.unflatten(filled))
        return trace_body(dataclasses.replace(carry, structure=structure, leaves=leaves), body, rows)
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
