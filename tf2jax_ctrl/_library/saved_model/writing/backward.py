"""Writes a gradient as plain ops, by going back through the steps that have been written.

The gradient of a list is one tensor with a row for each item. That of a Variable goes to its handle.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.saved_model.writing.gradient_rules import GRADIENTS, NO_GRADIENT, Op
from tf2jax_ctrl._library.saved_model.writing.nodes import expand
from tf2jax_ctrl._library.saved_model.writing.wires import Scope, Step, Wire
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.math.segments import unsorted_segment_sum


@dataclasses.dataclass(frozen=True)
class Rows:
    """A gradient that only some rows have. Each part is the gradient of a gather, and its indices."""

    parts: tuple[tuple[Wire, Wire], ...]

    def joined(self, scope: Scope, index_dtype: DType) -> list[Wire]:
        def join(*wires: Any) -> list[Any]:
            values, indices = [], []
            for dy, places in zip(wires[::2], wires[1::2]):
                indices.append(math.cast(array.reshape(places, [-1]), index_dtype))
                shape = array.concat([[array.size(places)], array.shape(dy)[array.rank(places) :]], 0)
                values.append(array.reshape(dy, shape))
            return [array.concat(values, 0), array.concat(indices, 0)]

        return expand(scope, join, [wire for part in self.parts for wire in part])


def is_float(wire: Wire) -> bool:
    holder = wire.items or (wire.resource if isinstance(wire.resource, Variable) else wire)
    return holder.dtype._differentiable  # type: ignore[no-any-return]


def zeros_for(scope: Scope, wire: Wire) -> Wire:
    if wire.items:
        wire = scope.one("TensorListStack", wire, -1, element_dtype=wire.items.dtype)
    return expand(scope, array.zeros_like, [wire])[0]


def dense(scope: Scope, gradient: Wire | Rows, source: Wire) -> Wire:
    if isinstance(gradient, Wire):
        return gradient

    def scattered(x: Any, values: Any, indices: Any) -> Any:
        return unsorted_segment_sum(values, indices, array.shape(x)[0])

    wire = expand(scope, scattered, [source, *gradient.joined(scope, gradient.parts[0][1].dtype)])[0]
    wire.shape = (source.resource or source).shape
    return wire


def _sum(scope: Scope, one: Any, other: Any, source: Wire) -> Any:
    if isinstance(one, Rows) and isinstance(other, Rows):
        return Rows(one.parts + other.parts)
    total = scope.one("AddV2", dense(scope, one, source), dense(scope, other, source))
    total.shape = total.shape if source.items else (source.resource or source).shape
    return total


def backpropagate(
    scope: Scope,
    steps: Sequence[Step],
    targets: Sequence[Wire],
    seeds: Sequence[Wire | None],
    sources: Sequence[Wire],
    stops: Sequence[Wire] = (),
) -> list[Any]:
    """For each source a wire, `Rows`, or None if no target depends on it."""
    varying, stopped = {id(wire) for wire in sources if is_float(wire)}, set(map(id, stops))
    for step in steps:
        if step.op not in NO_GRADIENT and any(id(wire) in varying for wire in step.inputs):
            varying.update(id(wire) for wire in step.outputs if is_float(wire) and id(wire) not in stopped)
    sums: dict[int, Any] = {}

    def add(wire: Wire, gradient: Any) -> None:
        if gradient is not None and id(wire) in varying:
            sums[id(wire)] = _sum(scope, sums[id(wire)], gradient, wire) if id(wire) in sums else gradient

    for target, seed in zip(targets, seeds):
        add(target, seed)
    for step in reversed(steps):
        upstream = [None if id(wire) in stopped else sums.get(id(wire)) for wire in step.outputs]
        needed = [id(wire) in varying for wire in step.inputs]
        if any(upstream) and any(needed) and step.op not in NO_GRADIENT:
            for wire, gradient in zip(step.inputs, _through(scope, step, upstream, needed)):
                add(wire, gradient)
    return [sums.get(id(wire)) for wire in sources]


def _through(scope: Scope, step: Step, upstream: list[Any], needed: list[bool]) -> Sequence[Any]:
    if step.op == "TensorListFromTensor" and (items := step.outputs[0].items) and items.grows:
        return expand(scope, lambda dy, x: dy[: array.shape(x)[0]], [upstream[0], step.inputs[0]])
    if step.op in ("Identity", "ReadVariableOp", "EnsureShape", "TensorListStack", "TensorListFromTensor"):
        return upstream
    upstream = [dy and dense(scope, dy, wire) for dy, wire in zip(upstream, step.outputs)]
    if step.backward is not None:
        return step.backward(scope, upstream, needed)
    if any(wire.dtype.is_complex for wire in (*step.inputs, *step.outputs)):
        raise NotImplementedError("it goes through complex numbers")
    if step.op == "GatherV2" and not step.attrs["batch_dims"] and step.inputs[2].value == 0:
        return [Rows(((upstream[0], step.inputs[1]),))]
    if step.op == "TensorListGetItem" and step.inputs[0].items and not step.inputs[0].items.grows:
        length = scope.one("TensorListLength", step.inputs[0])
        return expand(
            scope,
            lambda dy, i, n: unsorted_segment_sum(dy[None], i[None], n),
            [upstream[0], step.inputs[1], length],
        )
    if step.op not in GRADIENTS:
        raise NotImplementedError(f"it goes through {step.op}, whose gradient has no rule")
    present: list[bool] = []
    has_gradient = [dy is not None for dy in upstream]
    wires = [*step.inputs, *step.outputs, *filter(None, upstream)]

    def rule(*tensors: Any) -> list[Any]:
        count, given = len(step.inputs), iter(tensors[len(step.inputs) + len(step.outputs) :])
        op = Op(tensors[:count], tensors[count : count + len(step.outputs)], step.attrs)
        gradients = GRADIENTS[step.op](op, *(next(given) if flag else None for flag in has_gradient))
        present.extend(flag and gradient is not None for flag, gradient in zip(needed, gradients))
        return [gradient for gradient, flag in zip(gradients, present) if flag]

    results = iter(expand(scope, rule, wires))
    gradients = [next(results) if flag else None for flag in present]
    for gradient, wire in zip(gradients, step.inputs):
        if gradient and not wire.items and gradient.shape.is_compatible_with(wire.shape):
            gradient.shape = gradient.shape.merge_with(wire.shape)
    return gradients
