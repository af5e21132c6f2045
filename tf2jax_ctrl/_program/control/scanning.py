"""The loop over the rows of tensors that `scan`, the folds and `map_fn` share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest, _progress
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.cells import dry_run
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._ops.array.allocation import check_allocation
from tf2jax_ctrl._program.control import loop_ops, loop_recording
from tf2jax_ctrl._program.control.carry import Carry
from tf2jax_ctrl._program.control.running import Loop, parts, through_steps
from tf2jax_ctrl._program.control.traced_body import trace_body

Body = Callable[[Any, list[Tensor]], tuple[Any, Any]]  # from the state and a row to the state and an output


def scan_rows(
    loop: Loop, body: Body, carry: Carry, xs: list[Tensor], reverse: bool = False
) -> tuple[Any, Any]:
    """The last state, and the outputs stacked in the order of `xs`."""
    if recording() is not None:
        with _progress.inside_loop():
            return loop.finish(
                loop_recording.add_scan(SCAN, loop_recording.Body(loop, carry, body, xs), xs, reverse)
            )
    arguments = loop, body, carry, xs, reverse
    return loop.finish(loop.run(lambda: _compiled(*arguments), lambda: _stepwise(*arguments)))


SCAN = register(OpDef("Scan", functools.partial(loop_ops.run_scan, scan_rows)))


def row(xs: Sequence[Tensor], index: int) -> list[Tensor]:
    position = Tensor(np.asarray(index, np.int32))
    return [apply(kernels.row, x, position) for x in xs]


def _stepwise(loop: Loop, body: Body, carry: Carry, xs: list[Tensor], reverse: bool) -> tuple[Any, Any]:
    length = xs[0].shape[0]
    outputs: list[Any] = []
    with loop.stepping(carry.value) as state, _progress.track(loop.bar, length) as report:
        for t in reversed(range(length)) if reverse else range(length):
            state, y = body(state, row(xs, t))
            if loop.strict:
                state = carry.followed_by(state).value
            elif not loop.is_flat:
                carry.match(state)
            if not outputs:
                check_allocation_for(loop.op, length, y)
            outputs.append(y)
            loop.stepped(state, y)
            report(lambda: {"carry": state, "y": y})  # noqa: B023
    if not outputs:
        return state, no_rows(lambda: body(state, row(xs, 0))[1])
    return packing.to_tensors(state), stack_outputs(loop.op, outputs[::-1] if reverse else outputs)


def check_allocation_for(op: str, length: int, output: Any) -> None:
    for leaf in _nest.leaves(output):
        if isinstance(leaf, Tensor):
            check_allocation(op, (length, *leaf._value.shape), leaf.dtype)


def no_rows(sample: Callable[[], Any]) -> Any:
    """Zero stacked outputs. Only a call can tell their shapes, so one is made on zeros and undone."""
    with dry_run(), setting(recorders=(), observer=None):
        layout, tensors = packing.pack_row(sample(), 0)
    return layout.rebuild(filled((0, *t.shape), 0, t.dtype) for t in tensors)


def stack_outputs(op: str, outputs: Sequence[Any]) -> Any:
    """One nest of stacked tensors from a nest for each step."""
    packed = [packing.pack_row(output, len(outputs)) for output in outputs]
    layout, first = packed[0]
    for number, (_, tensors) in enumerate(packed):
        if [(t._value.shape, t.dtype) for t in tensors] != [(t._value.shape, t.dtype) for t in first]:
            found, wanted = (", ".join(f"{t.dtype.name}{t.shape}" for t in ts) for ts in (tensors, first))
            raise _StackError(
                None,
                None,
                f"{op}: the result for element {number} is {found}, but for element 0 it is {wanted}. "
                "They are stacked, so pad or cast them to agree.",
            )
    return layout.rebuild(packing.stack(column) for column in zip(*(tensors for _, tensors in packed)))


@_errors.shown_as_base
class _StackError(_errors.InvalidArgumentError, ValueError):
    """TensorFlow raises one for a dtype or in a graph, and the other for a shape."""


def _compiled(loop: Loop, body: Body, carry: Carry, xs: list[Tensor], reverse: bool) -> tuple[Any, Any]:
    from tf2jax_ctrl._runtime import staging

    layouts: list[packing.Layout] = []

    def flat_body(state: Any, x: list[Tensor]) -> tuple[Any, list[Tensor]]:
        state, y = body(state, x)
        loop.stepped(state, y)
        y = packing.stackable(y)
        layout, tensors = packing.pack_row(y, xs[0].shape[0])
        layouts.extend([packing.pack(y)[0], layout])
        return state, tensors

    step = trace_body(carry, flat_body, xs)
    closure = staging.Closure(step.program)
    n, n_own, length = len(step.init), len(step.init) + len(xs), xs[0]._value.shape[0]

    def view(flat: Flat, y: Flat | None) -> dict[str, Any]:
        variables, state = parts([Tensor(x) for x in flat], n)
        loop.cells.update(zip(closure.written, state))
        return {"carry": step.layout.rebuild(variables), "y": layouts[-2].rebuild(map(Tensor, y or ()))}

    def run(values: Flat) -> Flat:
        init, rows, outside = parts(values, n, len(xs))

        def one(flat: Flat, x: Flat) -> tuple[Flat, Flat]:
            variables, state = parts(flat, n)
            results, state = closure.run(step.program, [*variables, *x], outside, state)
            variables, y = parts(results, n)
            return variables + state, y

        final, ys = loop.backend(view).scan(one, init + closure.state(outside), rows, length, reverse)
        variables, state = parts(final, n)
        return [*variables, *ys, *state]

    op = loop.as_op(closure, run, through_steps(closure.reach(step.program, n_own), n))
    final, ys = parts(closure.call(op, step.init + xs), n)
    return step.final(final), layouts[-1].rebuild(ys)
