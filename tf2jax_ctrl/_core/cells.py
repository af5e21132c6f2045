"""Mutable state. Variables, random state and failed checks all live in cells, which traces carry along."""

import contextlib
import itertools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.funnel import apply, show
from tf2jax_ctrl._core.op import IDENTITY, Node
from tf2jax_ctrl._core.tensor import Array, Tensor, resolve
from tf2jax_ctrl._core.xp import Kernel

Undo = Callable[[Array], Array]  # from an array after an edit to a new one with its value before


class _StateLock:
    """Held from a read to the write that depends on it, so that threads lose no update."""

    _lock = threading.RLock()

    # A trace changes no cell, and must not wait here while it keeps another thread from tracing.
    def __enter__(self) -> None:
        if context.frame is None:
            self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        if context.frame is None:
            self._lock.release()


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
    stands_in: Any = None  # the graph in which it stands for a Variable that is passed in
    last_passed: Tensor | None = None  # the host value that a compiled call last took from it

    def __init__(self, value: Array, label: str) -> None:
        self.value, self.label, self.serial = value, label, next(_serials)
        self.dtype = Tensor(value).dtype
        self._birth = runtime().trace_state() if _config.on_jax() and context.frame is None else None

    def read(self) -> Tensor:
        """The value now. A gradient with respect to the cell adds up over every read."""
        frame = context.frame
        if frame is not None and frame is context.recording:
            return frame.read(self)
        if frame is None and self.owner is not None and not self.writable() and runtime().staging():
            self._warn_of_freezing()
        tensor = Tensor(self.value) if frame is None else frame.read(self)
        if self.dtype._differentiable:
            node = Node(IDENTITY, [self], [tensor])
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
        frame, tensor = context.frame, resolve(tensor)
        if not self.writable():
            raise self.refusal()
        if frame is not None:
            frame.write(self, apply(kernels.stop_gradient, tensor) if self.dtype._differentiable else tensor)
            return
        value = runtime().jax.lax.stop_gradient(tensor._value) if tensor._traced else tensor._value
        with LOCK:
            self.store(context.observer.assigning(self, value) if context.observer else value)

    def store(self, value: Array) -> None:
        """The write itself, for a caller that holds the lock outside any frame."""
        if context.journal is not None:
            context.journal.note(self, self.value, value)
        self.value = value

    def writable(self) -> bool:
        """False inside the user's own JAX transformation, which cannot carry the new value out."""
        if not _config.on_jax():
            return True
        state = runtime().trace_state()
        if context.frame is not None:
            return bool(state == context.frame.trace_state)
        return bool(state == runtime().EAGER or state == self._birth)

    def refusal(self) -> Exception:
        return RuntimeError(
            f"{self.label} cannot be assigned under jax.jit or another JAX transformation, which would lose "
            "the update. Use tf.function, or pass the state in and out with tf2jax_ctrl.extract."
        )

    _node = None  # `tf.gradients` walks back no further than a cell


class _Edits:
    """An earlier value of a cell that has since been overwritten, as the way back to it."""

    def __init__(self, start: Array) -> None:
        self.start = weakref.ref(start)  # it lives on if an enclosing journal has it
        self.undos: list[Undo] = []
        self.result: Array | None = None  # what the edits led to, once the cell no longer holds it

    def undone(self, present: Array) -> Array:
        array = present if self.result is None else self.result
        while self.undos:
            array = self.undos.pop()(array)
        self.result = None
        return array


class Journal(dict[Cell, Array | _Edits]):
    """What each cell held before a block wrote to it.

    No lock is held meanwhile, since the block may wait for another thread. What that writes is never undone.
    """

    def __init__(self) -> None:
        self._last: dict[Cell, Array] = {}

    def note(self, cell: Cell, before: Array | _Edits, after: Array) -> None:
        start = before.start() if isinstance(before, _Edits) else before
        if start is None or self._last.get(cell) is not start:
            self[cell] = before
        elif isinstance(edits := self[cell], _Edits) and edits.result is None:
            edits.result = start
        self._last[cell] = after

    def let_go(self, cell: Cell, array: Array) -> None:
        """Called before the cell's array is overwritten. `note_edit` must follow."""
        if self._last.pop(cell, None) is not array:
            self[cell] = _Edits(array)

    def note_edit(self, cell: Cell, undo: Undo | None) -> None:
        if undo is not None and isinstance(edits := self[cell], _Edits) and edits.result is None:
            edits.undos.append(undo)
        self._last[cell] = cell.value

    def put_back(self, cell: Cell) -> None:
        with LOCK:
            if cell.value is self._last[cell]:
                before = self[cell]
                cell.value = before.undone(cell.value) if isinstance(before, _Edits) else before
                self._last[cell] = cell.value

    def undo(self) -> None:
        for cell in self:
            self.put_back(cell)


@contextlib.contextmanager
def journaled(ends_with_data: bool = False) -> Iterator[Journal]:
    """Undoes the block's writes if it fails. With `ends_with_data`, running out of data is no failure."""
    outer, journal = context.journal, Journal()
    context.journal = journal
    try:
        yield journal
    except BaseException as error:
        if not (ends_with_data and isinstance(error, _errors.OutOfRangeError)):
            journal.undo()
        raise
    finally:
        context.journal = outer
        for cell, value in journal.items() if outer is not None else ():
            outer.note(cell, value, journal._last[cell])
