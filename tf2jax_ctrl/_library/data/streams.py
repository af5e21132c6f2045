"""The random numbers in a function of elements.

As in TensorFlow, each op there has a stream of its own, and an op with no seed is numbered within the
function. An iterator keeps the positions, apart for each use of the function in its pipeline. So two
uses draw the same seeded numbers, and threads share no state with the rest of the program.
"""

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.context import can_run_op_by_op, context
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._library.data.evaluation import running
from tf2jax_ctrl._ops.random import philox, state


class Streams:
    """Stands in for the program's random state while one function is recorded, and while it runs."""

    def __init__(self) -> None:
        self._key, self._is_seeded = state.global_key()
        self._numbers: dict[int, int] = {}  # by the serial of each node
        self._names: dict[Hashable, str] = {}
        self._namesakes: collections.Counter[str] = collections.Counter()

    def number(self, graph: Graph) -> None:
        """Numbers the function's random nodes, in a way that is the same in every process."""
        nodes = [node for node in passes.walk(graph.nodes) if Effects.RANDOM in node.effects]
        self._numbers = {node.serial: number for number, node in enumerate(nodes)}

    def __call__(self, kind: Hashable, seed: int | None, size: Any) -> Tensor:
        if context.graph is not None:
            return state.shared_stream(kind, seed, size)  # it only shows that the op draws
        if not can_run_op_by_op():
            raise _errors.DynamicShapeError("a dataset's random numbers come from the host")
        if (evaluation := running.get()) is None:  # a Variable's initial value, or a trial of no lanes
            return state.shared_stream(kind, seed, size)
        return Tensor(self._next(evaluation, kind, seed, size))

    def _name(self, kind: Hashable, seed: int | None) -> str:
        """What a checkpoint calls a draw.

        Those of one node are told apart by the order in which they first run.
        """
        instruction = _errors.running.instruction
        number = self._numbers.get(instruction.node.serial) if instruction else None
        if (draw := (number, kind, seed)) not in self._names:
            stem = f"{number}/{seed}"
            self._namesakes[stem] += 1
            self._names[draw] = f"{stem}/{self._namesakes[stem]}"
        return self._names[draw]

    def _next(self, evaluation: Any, kind: Hashable, seed: int | None, size: Any) -> np.ndarray:
        """The six words of a Philox stream, for this run of a node."""
        if seed is None and not self._is_seeded:
            return evaluation.logged("draws", evaluation.unseeded)

        def seeded() -> np.ndarray:
            blocks = int(size * philox.BLOCKS_PER_ELEMENT)
            own, position = evaluation.advance(self._name(kind, seed), seed, blocks)
            own = own if own or self._key else 2**31 - 1
            return np.array([position % 2**32, position >> 32, own, 0, self._key, 0], np.uint32)

        return evaluation.logged("draws", seeded)
