"""Writes loops, branches and custom gradients, each with the way to write its own gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._library.saved_model.messages import attr_to
from tf2jax_ctrl._library.saved_model.writing.backward import backpropagate, dense, is_float, zeros_for
from tf2jax_ctrl._library.saved_model.writing.wires import Items, Scope, Step, Wire

Test = Callable[[Scope, list[Wire]], Wire]
Block = Callable[[Scope, list[Wire]], Sequence[Wire]]
SCALAR = TensorShape([])


def shape_vector(scope: Scope, shape: TensorShape) -> Wire:
    """As the ops of lists take it."""
    sizes = -1 if shape.rank is None else [-1 if size is None else size for size in shape]
    return scope.constant(np.array(sizes, np.int32))


def new_list(scope: Scope, size: Any, items: Items, shape: TensorShape) -> Wire:
    wire = scope.one("TensorListReserve", shape_vector(scope, shape), size, element_dtype=items.dtype)
    wire.items, wire.shape = items, SCALAR
    return wire


def with_item(scope: Scope, items: Wire, index: Any, item: Wire) -> Wire:
    assert items.items
    wire = scope.one("TensorListSetItem", items, index, item, resize_if_index_out_of_bounds=items.items.grows)
    wire.items, wire.shape = items.items, SCALAR
    return wire


def item_of(scope: Scope, items: Wire, index: Any, shape: TensorShape) -> Wire:
    assert items.items
    wire = scope.one(
        "TensorListGetItem", items, index, shape_vector(scope, shape), element_dtype=items.items.dtype
    )
    wire.shape = shape
    return wire


def _as_outputs(scope: Scope, inner: Sequence[Scope], outputs: list[Wire], like: Sequence[Any]) -> Step:
    for output, wire in zip(outputs, like):
        output.shape, output.items, output.resource = wire.shape, wire.items, wire.resource
    if any(each.is_stateful for each in inner):
        changes = any(step.changes_state for each in inner for step in each.steps)
        scope.order_last(changes, is_read=not any(each.has_effects for each in inner))
    return scope.steps[-1]


def _require_repeatable(scope: Scope, step: Step) -> None:
    """The gradient of a loop or a branch runs it again, which must then give the same."""
    if step.changes_state:
        raise NotImplementedError("the gradient of a loop or branch that assigns, draws or prints")
    read = {id(wire.resource) for wire in step.inputs if wire.resource is not None}
    for later in scope.steps[scope.steps.index(step) :]:
        if later.changes_state and any(id(wire.resource) in read for wire in later.inputs):
            raise NotImplementedError(
                "the gradient of a loop or branch whose Variable has been assigned since"
            )


def loop(
    scope: Scope, start: Sequence[Wire], test: Test, body: Block, shapes: Sequence[Any] = ()
) -> list[Wire]:
    """Gives the number of iterations, and then the last state. `test` and `body` get the same two things.

    `shapes` are those that the state keeps, if not those that it starts with.
    """
    start = [scope.take(wire) for wire in start]
    # TensorFlow's own gradient needs a loop to begin with a counter and a limit.
    first = [scope.constant(np.int32(0)), scope.constant(np.int32(-1)), *start]
    kept = [SCALAR, SCALAR, *(shapes or [wire.shape for wire in start])]
    like = [Wire(scope, "", x.dtype, shape, items=x.items) for x, shape in zip(first, kept)]
    captures: dict[int, Any] = {}
    testing, stepping = (Scope(scope.package, name, scope, captures) for name in ("while_cond", "while_body"))
    (count, _, *state), (i, limit, *before) = (
        [each.argument(x) for x in like] for each in (testing, stepping)
    )
    verdict, after = testing.take(test(testing, [count, *state])), body(stepping, [i, *before])
    results = [stepping.one("AddV2", i, 1), limit, *map(stepping.take, after)]
    for wire, shape in zip(results, kept):
        wire.shape = shape if wire.shape.rank is None else wire.shape
    names = {"cond": testing.finish([verdict]), "body": stepping.finish([*results, *stepping.captured()])}
    like += captures.values()
    op = "While" if testing.is_stateful or stepping.is_stateful else "StatelessWhile"
    notes = {
        "_lower_using_switch_merge": attr_to("bool", True),
        "_num_original_outputs": attr_to("int", len(like)),
    }
    outputs = scope.add(
        op, [*first, *captures.values()], **names, output_shapes=[x.shape for x in like], **notes
    )
    step = _as_outputs(scope, [testing, stepping], outputs, like)
    step.outputs = outputs[2 : len(first)]
    step.inputs = [*start, *captures.values()]

    def backward(outer: Scope, upstream: list[Any], needed: list[bool]) -> list[Any]:
        _require_repeatable(scope, step)
        return _loop_gradient(outer, step, (test, body, kept[2:]), upstream, needed)

    step.backward = backward
    return [outputs[0], *step.outputs]


def _loop_gradient(
    scope: Scope, step: Step, form: tuple[Test, Block, list[Any]], upstream: list[Any], needed: list[bool]
) -> list[Any]:
    """Runs the loop again to keep each state, then goes back through the iterations, running each."""
    (test, body, shapes), count = form, len(step.outputs)
    start, final = step.inputs[:count], step.outputs
    tensors = [k for k in range(count) if start[k].items is None]

    def keeping(inner: Scope, state: list[Wire]) -> list[Wire]:
        i, own, lists = state[0], state[1 : count + 1], state[count + 1 :]
        return [*body(inner, [i, *own]), *(with_item(inner, x, i, own[k]) for k, x in zip(tensors, lists))]

    empty = [new_list(scope, 0, Items(start[k].dtype, True), shapes[k]) for k in tensors]
    all_shapes = [*shapes, *[SCALAR] * len(empty)]
    total, *rest = loop(scope, [*start, *empty], lambda s, x: test(s, x[: count + 1]), keeping, all_shapes)
    history = dict(zip(tensors, rest[count:]))
    carried = [k for k in range(count) if is_float(start[k]) and (k in history or upstream[k] is not None)]
    summed = [k for k in range(count, len(needed)) if needed[k]]

    def back(inner: Scope, state: list[Wire]) -> list[Wire]:
        i = inner.one("Sub", inner.one("Sub", total, 1), state[0])
        i.shape = SCALAR
        # A list that the body only writes can be any version of itself.
        before = [
            item_of(inner, history[k], i, shapes[k]) if k in history else inner.copy(final[k])
            for k in range(count)
        ]
        outside, mark = [inner.take(step.inputs[k]) for k in summed], len(inner.steps)
        after = list(map(inner.take, body(inner, [i, *before])))
        _require_only_written([x for x in before if x.items], inner.steps[mark:])
        sources = [*(before[k] for k in carried), *outside]
        found = backpropagate(inner, inner.steps[mark:], [after[k] for k in carried], state[1:], sources)
        gradients = [g and dense(inner, g, x) for g, x in zip(found, sources)]
        passed = [g or zeros_for(inner, x) for g, x in zip(gradients[: len(carried)], sources)]
        pairs = zip(gradients[len(carried) :], state[1 + len(carried) :])
        return [*passed, *(inner.one("AddV2", old, new) if new else old for new, old in pairs)]

    first = [upstream[k] or zeros_for(scope, final[k]) for k in carried]
    first += [zeros_for(scope, step.inputs[k]) for k in summed]
    kept = [shapes[k] if k in history else TensorShape(None) for k in carried] + [
        x.shape for x in first[len(carried) :]
    ]
    results = loop(scope, first, lambda inner, state: inner.one("Less", state[0], total), back, kept)[1:]
    by_input = dict(zip([*carried, *summed], results))
    return [by_input.get(k) for k in range(len(needed))]


def _require_only_written(lists: list[Wire], steps: Sequence[Step]) -> None:
    versions = set(map(id, lists))
    for step in steps:
        if any(id(wire) in versions for wire in step.inputs):
            if step.op not in ("Identity", "TensorListSetItem"):
                raise NotImplementedError(
                    "the gradient of a loop that reads a TensorArray which it also writes"
                )
            versions.update(map(id, step.outputs))


def branch(scope: Scope, index: Wire, arms: Sequence[Callable[[Scope], Sequence[Wire]]]) -> list[Wire]:
    """For a bool, the arm for false comes first."""
    captures: dict[int, Any] = {}
    inner = [Scope(scope.package, "branch", scope, captures) for _ in arms]
    results = [list(map(each.take, arm(each))) for each, arm in zip(inner, arms)]
    names = [each.finish(wires) for each, wires in zip(inner, results)]
    like = [Wire(scope, "", x.dtype, x.shape, items=x.items) for x in results[0]]
    for wires in results[1:]:
        for joint, wire in zip(like, wires):
            joint.shape, joint.items = (
                joint.shape.most_specific_compatible_shape(wire.shape),
                joint.items or wire.items,
            )
    attrs: dict[str, Any] = {"Tout": [x.dtype for x in like], "output_shapes": [x.shape for x in like]}
    attrs |= (
        {"else_branch": names[0], "then_branch": names[1]} if index.dtype.is_bool else {"branches": names}
    )
    op = "Stateless" * (not any(each.is_stateful for each in inner)) + (
        "If" if index.dtype.is_bool else "Case"
    )
    outputs = scope.add(
        op, index, list(captures.values()), **attrs, _lower_using_switch_merge=attr_to("bool", True)
    )
    step = _as_outputs(scope, inner, outputs, like)

    def backward(outer: Scope, upstream: list[Any], needed: list[bool]) -> list[Any]:
        _require_repeatable(scope, step)
        wanted = [wire for wire, flag in zip(step.inputs, needed) if flag]

        def gradient_of(arm: Callable[[Scope], Sequence[Wire]]) -> Callable[[Scope], list[Wire]]:
            def write(own: Scope) -> list[Wire]:
                sources, targets = list(map(own.take, wanted)), list(map(own.take, arm(own)))
                found = backpropagate(own, list(own.steps), targets, upstream, sources)
                return [dense(own, g, x) if g else zeros_for(own, x) for g, x in zip(found, sources)]

            return write

        gradients = iter(branch(outer, index, list(map(gradient_of, arms))))
        return [next(gradients) if flag else None for flag in needed]

    step.backward = backward
    return outputs


def with_gradient(
    scope: Scope,
    inputs: list[Wire],
    results: list[Wire],
    gradient: Callable[[Scope, list[Wire]], list[Any]] | None,
) -> list[Wire]:
    """A custom gradient is an IdentityN of the results and the inputs, which names a function.

    Where no function has that name, TensorFlow raises if it is asked for the gradient.
    """
    package, wires = scope.package, list(map(scope.take, [*results, *inputs]))
    kind = f"CustomGradient-{next(package.numbers)}"
    if gradient is not None and package.keeps_gradients:
        inner = Scope(package, "internal_grad_fn", scope)
        found = [*[None] * len(results), *gradient(inner, [inner.argument(x, "result_grads") for x in wires])]
        name = inner.finish([wire for wire in found if wire is not None])
        package.library.registered_gradients.add(gradient_func=name, registered_op_type=kind)
        package.gradients.append((inner, scope, found))
    outputs = scope.add("IdentityN", wires, _gradient_op_type=attr_to("string", kind))
    for output, wire in zip(outputs, wires):
        output.shape = wire.shape

    def backward(outer: Scope, upstream: list[Any], needed: list[bool]) -> list[Any]:
        if gradient is None:
            raise NotImplementedError("a custom gradient that raised when it was traced")
        given = [dy or (zeros_for(outer, x) if is_float(x) else x) for dy, x in zip(upstream, outputs)]
        return [*[None] * len(results), *gradient(outer, given)]

    scope.steps[-1].backward = backward
    return outputs[: len(results)]
