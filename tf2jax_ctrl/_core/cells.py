"""Mutable state. Variables, random state and failed checks all live in cells, which traces carry along."""

import contextlib
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.funnel import show
from tf2jax_ctrl._core.op import IDENTITY, Application
from tf2jax_ctrl._core.tensor import Array, Tensor, resolve
from tf2jax_ctrl._core.xp import Kernel


class _StateLock:
    """Held from a read to the write that depends on it, so that threads lose no update.

    `with` gets the lock's own methods. Ctrl-C could come between a Python method's start and its work.
    """

    _lock = threading.RLock()
    _no_lock = contextlib.nullcontext()

    # A trace changes no cell, and must not wait here while it keeps another thread from tracing.
    @property
    def __enter__(self) -> Callable[[], Any]:
        return (self._lock if context.trace is None else self._no_lock).__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return (self._lock if context.trace is None else self._no_lock).__exit__


LOCK = _StateLock()
_serials = itertools.count()
_warned: dict[Any, Any] = {}


class _WhileTaken:
    """A cell's value while `in_place.taken` has it. Another thread waits here for the new one."""

    def __get__(self, cell: Any, owner: type) -> Array:
        if cell is None:
            return self
        with LOCK._lock:
            return vars(cell)["value"]


class Cell:
    """One array that changes. Under a trace, reads and writes go to the trace's frame instead."""

    value: Array = _WhileTaken()
    trainable = False
    fixed_shape = True
    is_random = False  # what a Variable's initial value draws from it stays drawn
    # Under `pfor` each lane starts from the same value, and this kernel makes one from the lanes'
    # stacked last values. Without it, lanes that write the cell must run one after another.
    merge: Kernel | None = None
    owner: Any = None  # the Variable
    is_gated = True  # compiled code drops a write to it that follows a failed check
    is_distributed = False  # it has an array for each replica, and none is overwritten in place
    last_passed: Tensor | None = None  # the host value that a compiled call last took from it

    def __init__(self, value: Array, label: str) -> None:
        self.value, self.label, self.serial = value, label, next(_serials)
        self.dtype = Tensor(value).dtype
        self._birth = runtime().trace_state() if _config.on_jax() and context.trace is None else None

    def read(self) -> Tensor:
        """The value now. A gradient with respect to the cell adds up over every read."""
        frame = context.trace
        if frame is not None and frame is context.graph:
            return frame.read(self)
        if frame is None and self.owner is not None and not self.writable() and runtime().staging():
            self._warn_of_freezing()
        tensor = Tensor(self.value) if frame is None else frame.read(self)
        if self.dtype._differentiable:
            node = Application(IDENTITY, [self], [tensor])
            if frame is None and context.keep_origins:
                tensor._node = node
            show(node)
        return tensor

    def _warn_of_freezing(self) -> None:
        message = (
            f"{self.label} is read under jax.jit, which freezes its present value into the compiled code. "
            "Pass it in as state, with tf2jax_ctrl.extract."
        )
        warnings.warn_explicit(message, UserWarning, *_errors.user_site(), registry=_warned)

    def write(self, tensor: Tensor) -> None:
        """No gradient passes through a write."""
        write_all([self], [tensor])

    def writable(self) -> bool:
        """False inside the user's own JAX transformation, which cannot carry the new value out."""
        if not _config.on_jax():
            return True
        state = runtime().trace_state()
        if context.trace is not None:
            return bool(state == context.trace.trace_state)
        return bool(state == runtime().EAGER or state == self._birth)

    def refusal(self) -> Exception:
        return RuntimeError(
            f"{self.label} cannot be assigned under jax.jit or another JAX transformation, which would lose "
            "the update. Use tf.function, or pass the state in and out with tf2jax_ctrl.extract."
        )

    _node = None  # `tf.gradients` walks back no further than a cell


def write_all(cells: Sequence[Cell], tensors: Sequence[Tensor], is_gated: bool = False) -> None:
    """Writes them together. With `is_gated`, the values already leave out what follows a failed check."""
    frame = context.trace
    for cell in cells:
        if not cell.writable():
            raise cell.refusal()
    if frame is None:
        tensors = [resolve(tensor) for tensor in tensors]
        values = [runtime().jax.lax.stop_gradient(t._value) if t._traced else t._value for t in tensors]
        with LOCK:
            store_all(
                cells, [*map(context.observer.assigning, cells, values)] if context.observer else values
            )
        return
    for cell, tensor in zip(cells, tensors):
        frame.write(cell, tensor, is_gated)


def store_all(cells: Sequence[Cell], values: Sequence[Array]) -> None:
    """The writes themselves, for a caller that holds the lock outside any trace."""
    if (journal := context.journal) is not None:
        for cell in cells:
            journal.setdefault(cell, cell.value)
    # No Python runs between these, so neither does the handler of Ctrl-C.
    any(map(setattr, cells, itertools.repeat("value"), values))


@contextlib.contextmanager
def noting_writes() -> Iterator[dict[Cell, Array]]:
    """Yields a dict that gets each cell that the block writes, with the value that it had before."""
    outer = context.journal
    journal: dict[Cell, Array] = {}
    try:
        with setting(journal=journal):
            yield journal
    finally:
        if outer is not None:
            outer.update(journal | outer)


@contextlib.contextmanager
def dry_run() -> Iterator[dict[Cell, Array]]:
    """The same, for a block that must leave every cell as it found it."""
    journal: dict[Cell, Array] = {}
    try:
        with setting(journal=journal):
            yield journal
    finally:
        with LOCK, setting(journal=None):
            store_all(list(journal), list(journal.values()))
