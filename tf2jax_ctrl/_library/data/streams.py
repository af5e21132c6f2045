"""The random numbers in a function of elements.

As in TensorFlow, each op there has a stream of its own, and an op with no seed is numbered within the
function. An iterator keeps the positions, so its threads share no state with the rest of the program.
"""

import dataclasses
import os
from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import cursor
from tf2jax_ctrl._ops.random import philox, state


@dataclasses.dataclass(frozen=True)
class Draw:
    """What a step that asks for a stream runs. A tf.function that holds one may be called anywhere."""

    kind: Hashable
    seed: int | None
    size: Any

    def __call__(self, no_inputs: Any = ()) -> list[Tensor]:
        if (streams := context.own_streams) is None:
            return [state.shared_stream(self.kind, self.seed, self.size)]
        streams.are_used = True
        cut = _errors.DynamicShapeError("a dataset's random numbers come from the host")
        if (graph := context.recording) is not None:
            types = [(TensorShape([6]), dtypes.uint32)]
            return list(graph.add("RandomStream", self, [], types, stateful=True, cut=cut).outputs)
        if not can_run_op_by_op():
            raise cut
        if not cursor.is_reading():  # a trial of the op, for its shape
            return [Tensor(np.zeros(6, np.uint32))]
        return [Tensor(streams.next(_errors.running.step, self))]


class Streams:
    """Stands in for the program's random state while one function is recorded, and while it runs."""

    def __init__(self) -> None:
        self._key, self._is_seeded = state.global_key()
        self._numbers: dict[Hashable, int] = {}
        self.are_used = False

    def __call__(self, kind: Hashable, seed: int | None, size: Any) -> Tensor:
        return Draw(kind, seed, size)()[0]

    def next(self, step: Hashable, draw: Draw) -> np.ndarray:
        """The six words of a Philox stream, for this run of a step."""
        op, seed = (step, draw.kind, draw.seed), draw.seed
        if seed is None and not self._is_seeded:
            return np.frombuffer(bytes(8) + os.urandom(16), np.uint32)
        if seed is None:
            seed = self._numbers.setdefault(op, len(self._numbers))
        positions: dict[Hashable, int] = cursor.remembered(self, lambda _: {})
        position = positions.get(op, 0)
        positions[op] = (position + int(draw.size * philox.BLOCKS_PER_ELEMENT)) % 2**64
        seed = seed if seed or self._key else 2**31 - 1
        return np.array([position % 2**32, position >> 32, seed, 0, self._key, 0], np.uint32)
