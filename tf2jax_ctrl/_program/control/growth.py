"""The capacity of the TensorArrays that grow in a compiled while loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import origins
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._program.control.carry import Carry
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.control.traced_body import TracedBody

_MOST_STEPS = 200_000  # a longer loop is not worked out ahead


def growing(carry: Carry) -> dict[int, int]:
    """The place and size of each array that may grow and has no capacity from an outer loop."""
    arrays = {k: leaf for k, leaf in enumerate(carry.leaves) if isinstance(leaf, TensorArray)}
    sizes = {k: array._static_size_or_none() for k, array in arrays.items() if array.dynamic_size}
    return {k: size for k, size in sizes.items() if size is not None}


def with_capacity(carry: Carry, capacities: dict[int, int]) -> Carry:
    return carry.holding(
        [x._with_capacity(capacities[k]) if k in capacities else x for k, x in enumerate(carry.leaves)]
    )


def settled(carry: Carry, state: Any, sizes: dict[int, int]) -> Any:
    """The last state, with these plain numbers for sizes again."""
    leaves = carry.match(state)
    for k, size in sizes.items():
        leaves[k] = leaves[k]._with_size(size)
    return carry.structure.unflatten(leaves)


def predict(
    carry: Carry, places: Sequence[int], step: TracedBody, test: Sequence[Tensor], bound: Tensor | None
) -> tuple[dict[int, int], int | None]:
    """The arrays' last sizes, found by running just the part of the loop that decides them, on the host.

    `test` holds the traced condition's arguments and then its result. Where floats decide, the number of
    steps is given too, and the loop must take just so many: compiled code may round another way.
    """
    arrays = carry.match(step.layout.rebuild(step.args))
    numbers = {id(t): i for tensors in (step.args, test[:-1]) for i, t in enumerate(tensors)}
    wanted = {k: numbers[id(arrays[k]._size)] for k in places}
    if all(step.results[i] is step.args[i] for i in wanted.values()):
        return {k: int(step.init[i]) for k, i in wanted.items()}, None
    refusal = _errors.DynamicShapeError("the size of a TensorArray with dynamic_size=True depends on data")

    def history(tensors: list[Tensor]) -> tuple[list[Any], set[int]]:
        nodes = origins.ancestry(tensors, lambda t: t._known or t._frame_input)
        sources = [t for t in (*tensors, *(t for node in nodes for t in node.inputs)) if not t._known]
        if any(id(t) not in numbers and (t._frame_input or t._node is None) for t in sources):
            raise refusal
        return nodes, {numbers[id(t)] for t in sources if id(t) in numbers}

    test_nodes, needed = history([test[-1]])
    needed |= set(wanted.values())
    while not (found := history([step.results[i] for i in needed]))[1] <= needed:
        needed |= found[1]
    state: dict[int, Any] = {i: static_value(step.init[i]) for i in needed}
    most = np.inf if bound is None else static_value(bound)
    if most is None or any(value is None for value in state.values()):
        raise refusal

    def run(nodes: list[Any], args: Sequence[Tensor], results: list[Tensor]) -> list[Any]:
        return origins.replay(nodes, {id(args[i]): value for i, value in state.items()}, results)

    rounds = any(t.dtype._differentiable for node in (*test_nodes, *found[0]) for t in node.inputs)
    for taken in range(_MOST_STEPS):
        if taken >= most or not run(test_nodes, test, [test[-1]])[0]:
            return {k: int(state[i]) for k, i in wanted.items()}, taken if rounds else None
        state = dict(zip(state, run(found[0], step.args, [step.results[i] for i in state])))
    raise refusal
