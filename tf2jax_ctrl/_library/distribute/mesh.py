"""`MeshStep`: a replica's graph, traced once and run on every device by `shard_map`."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.cells import LOCK, Cell, store_all, write_all
from tf2jax_ctrl._core.checks import FAILURE, raise_if_failed, raise_if_shapes_differ
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.replicas import REPLICA
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.xp import Array
from tf2jax_ctrl._library.distribute import workers
from tf2jax_ctrl._library.distribute.collectives import ANOTHER_FAILED
from tf2jax_ctrl._library.distribute.copies import OwnCopy
from tf2jax_ctrl._library.distribute.group import Group, OnMesh
from tf2jax_ctrl._runtime import policy, staging
from tf2jax_ctrl._runtime.frame import Frame
from tf2jax_ctrl._runtime.interpreter import Bound
from tf2jax_ctrl.backend._jax import cache, gate, replicas


def _first_cause(failures: Array) -> Array:
    """The number of the first replica whose failed check does not just follow from another's."""
    has_failed = failures[:, 0] != 0
    is_cause = has_failed & (failures[:, 1] != ANOTHER_FAILED)
    return jax.lax.argmax(has_failed.astype(np.int32) + is_cause, 0, np.int32)


class MeshStep:
    """Takes the stacks of the arguments, and the captures at `places`, which all replicas share."""

    def __init__(
        self, group: Group, function: Bound, stacks: Sequence[Tensor], places: Sequence[int]
    ) -> None:
        everyone = OnMesh(group)

        def replica(given: list[Tensor]) -> list[Tensor]:
            shared = dict(zip(places, given[len(stacks) :]))
            captures = [shared.get(k, x) for k, x in enumerate(function.captures)]
            REPLICA.write(Tensor(replicas.number()))
            with setting(replica=everyone, on_mesh=True):
                results = function.program(given[: len(stacks)], captures, is_body=False)
            frame = cast(Frame, context.trace)
            del frame.writes[REPLICA], frame.entries[REPLICA]
            return results

        arguments = [*staging.rows_of(stacks), *staging.like([function.captures[k] for k in places], False)]
        self._program = program = staging.stage(replica, arguments)
        self._closure = closure = staging.Closure(program)
        if program.has_effects or not program.closed:
            raise DynamicShapeError("the replicas call back to the host, or hold a tracer of the caller's")

        def is_divided(cell: Cell) -> bool:
            return isinstance(cell, OwnCopy) and cell.copies.group is group

        for cell in closure.written:
            if not (is_divided(cell) or (cell.merge and cell.owner is None)):
                raise DynamicShapeError(f"the replicas assign to {cell.label}, of which they have no copies")
        # Every replica moves the random state alike, unless it fails or draws in a loop or a branch.
        nested = policy.control_flow(function.program.graph.nodes)
        self._may_part = FAILURE in closure.written or any(Effects.RANDOM in x.effects for x in nested)
        self._group, self._count = group, len(arguments)
        self._read, self._written = (
            [cast(OwnCopy, x).copies if is_divided(x) else x for x in cells]
            for cells in (closure.cells, closure.written)
        )
        self._divided = [k < len(stacks) for k in range(self._count + len(closure.captures))]
        self._divided += map(is_divided, closure.cells)
        self._joined = [*[True] * program.count, *map(is_divided, closure.written)]
        shared = [cell.label for cell in closure.written if not is_divided(cell)]
        shapes = [x.shape for x in arguments], [x.shape for x in program.types]
        self.signature = hashlib.sha256(repr((shapes, everyone.collectives, shared)).encode()).digest()

    def _on_one_device(self, given: Flat) -> Flat:
        live, *given = given
        closure, outside = self._closure, given[self._count :]
        with gate.scope(live):
            results, state = closure.run(self._program, given[: self._count], outside, closure.state(outside))
        for k, cell in enumerate(closure.written):
            if self._may_part and not self._joined[len(results) + k]:
                state[k] = self._merged(cell, replicas.few_stacked(state[k], self._group.count))
        return results + state

    def _merged(self, cell: Cell, stack: Array) -> Array:
        if cell is not FAILURE:
            return cast(Any, cell.merge)(jnp, stack)
        return stack[_first_cause(stack)] if self._group.workers == 1 else stack

    def _own_failure(self, failures: np.ndarray) -> np.ndarray:
        """Each worker numbers its checks in its own way, so it can tell only that another's has failed."""
        if failures.ndim == 1:
            return failures
        if (failures[:, 0] % 2).any():
            raise DynamicShapeError("a shape in it depends on data")
        own = failures[self._group.numbers]
        if ((own[:, 0] != 0) & (own[:, 1] != ANOTHER_FAILED)).any():
            return own[int(_first_cause(own))]  # type: ignore[no-any-return]
        return np.array([0, ANOTHER_FAILED * failures[:, 0].any()], np.int32)

    def _on_all(self, live: Any, values: Flat) -> Flat:
        given, divided = [jnp.asarray(live), *values], [False, *self._divided]
        return replicas.on_each(self._group.all_devices, self._on_one_device, given, divided, self._joined)

    def trace(self, stacks: Sequence[Tensor]) -> list[Tensor]:
        """The stacks of the results, in the program that is being traced."""
        tensors = [*stacks, *self._closure.captures, *(cell.read() for cell in self._read)]
        values = [jax.lax.stop_gradient(resolve(x)._value) for x in tensors]
        outputs, count = list(map(Tensor, self._on_all(gate.current(), values))), self._program.count
        write_all(self._written, outputs[count:], is_gated=True)
        return outputs[:count]

    @functools.cached_property
    def _compiled(self) -> Any:
        options = cache.compiler_options(self._program._jaxpr)
        return jax.jit(functools.partial(self._on_all, True), compiler_options=options)

    def call(self, stacks: Sequence[Tensor], shared: Sequence[Tensor]) -> list[Tensor]:
        """The same, as a program of its own. With several workers, each gives and gets its own rows."""
        own, everyones = self._group.devices, self._group.all_devices
        with LOCK:
            values = [x._value for x in (*stacks, *shared, *self._closure.captures)]
            values += [cell.value for cell in self._read]
            values = [replicas.regrouped(x, own, everyones, flag) for x, flag in zip(values, self._divided)]
            with workers.communicating():
                outputs = jax.block_until_ready(self._compiled(values))
            outputs = [
                replicas.regrouped(x, everyones, own, True) if flag else np.asarray(x)
                for x, flag in zip(outputs, self._joined)
            ]
            state = dict(zip(self._written, outputs[self._program.count :]))
            failure = self._own_failure(state.pop(FAILURE, FAILURE.value))
            raise_if_shapes_differ(failure)
            store_all(list(state), list(state.values()))
        if failure[1] == ANOTHER_FAILED and self._group.workers > 1:
            raise _errors.AbortedError(
                None, None, "A check has failed on another worker, which has the error."
            )
        raise_if_failed(failure)
        return list(map(Tensor, outputs[: self._program.count]))
