"""The random numbers in a function of elements.

As in TensorFlow, each op there has a stream of its own, and an op with no seed is numbered within the
function. An iterator keeps the positions, apart for each use of the function in its pipeline. So two
uses draw the same seeded numbers, and threads share no state with the rest of the program.
"""

import collections
import dataclasses
import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import cursor
from tf2jax_ctrl._library.data.evaluation import running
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
        self._recorded = itertools.count()
        self._names: dict[Hashable, str] = {}
        self._namesakes: collections.Counter[str] = collections.Counter()
        self.are_used = False

    def __call__(self, kind: Hashable, seed: int | None, size: Any) -> Tensor:
        number = None if cursor.is_reading() else next(self._recorded)
        return Draw((kind, number), seed, size)()[0]

    def _name(self, step: Hashable, draw: Draw) -> str:
        """What a checkpoint calls an op: its number in the recording, which is the same in every process.

        Ops that share a number, or have none, are told apart by the order in which they first run.
        """
        if (op := (step, draw.kind, draw.seed)) not in self._names:
            kind: Any = draw.kind
            stem = f"{kind[-1]}/{draw.seed}"
            self._namesakes[stem] += 1
            self._names[op] = f"{stem}/{self._namesakes[stem]}"
        return self._names[op]

    def next(self, step: Hashable, draw: Draw) -> np.ndarray:
        """The six words of a Philox stream, for this run of a step."""
        evaluation = running.get()
        assert evaluation is not None
        if draw.seed is None and not self._is_seeded:
            return evaluation.logged("draws", evaluation.unseeded)

        def seeded() -> np.ndarray:
            blocks = int(draw.size * philox.BLOCKS_PER_ELEMENT)
            seed, position = evaluation.advance(self._name(step, draw), draw.seed, blocks)
            seed = seed if seed or self._key else 2**31 - 1
            return np.array([position % 2**32, position >> 32, seed, 0, self._key, 0], np.uint32)

        return evaluation.logged("draws", seeded)
