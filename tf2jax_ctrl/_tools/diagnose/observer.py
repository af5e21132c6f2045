"""What a loop tells whoever watches it, and a call that leaves no mark."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tf2jax_ctrl.tf  # noqa: F401 (it gives tensors their operators)
from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.cells import Cell, dry_run
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._program.control.loop_ops import LoopAttrs
from tf2jax_ctrl._program.control.running import Loop
from tf2jax_ctrl._program.function.function import Function, function


class Observer:
    """Takes no notice of anything."""

    op_by_op = False  # nothing is compiled while it watches

    def start(self, loop: Loop) -> None:
        """A loop begins, or is about to be traced."""

    def step(self, loop: Loop, state: dict[str, Tensor]) -> None:
        """It has taken a step, or its step has been traced."""

    def backend(self, loop: Loop, impl: Any) -> Any:
        """The backend on which to lower it."""
        return impl

    def assigning(self, cell: Cell, value: Any) -> Any:
        """The value that code which runs op by op stores in a cell."""
        return value

    def gave_up(self, loop: Loop | LoopAttrs, error: DynamicShapeError) -> None:
        """It runs as a Python loop."""

    def runs_in_chunks(self, loop: LoopAttrs) -> None:
        """Its length may differ from call to call, and one compile serves them all."""

    def ran_replicas(self, site: Any, how: str) -> None:
        """A `strategy.run` has run, or has been traced."""

    def fell_back(self, name: str, error: DynamicShapeError) -> None:
        """The graph of a `tf.function` has a graph break."""


def as_function(fn: Callable[..., Any]) -> Function:
    """A new `tf.function` for a plain callable, or `fn`'s own."""
    fn = getattr(fn, "_function", fn)
    return fn if isinstance(fn, Function) else function(fn)


@contextlib.contextmanager
def rehearsal(observer: Observer | None = None) -> Iterator[dict[Cell, Any]]:
    """A block whose assignments and random draws are undone. Yields the journal."""
    with dry_run() as journal, setting(observer=observer, recorders=()):
        yield journal


def results_by_path(result: Any) -> dict[str, Tensor]:
    """A function's tensors. A TensorArray stands as its buffer."""
    leaves, structure = _nest.flatten(result)
    packed = {path: packing.pack(leaf)[1] for path, leaf in zip(structure.paths("result"), leaves)}
    return {path: tensors[0] for path, tensors in packed.items() if tensors}
