"""Changes a large cell's array where it lies. `ownership` says when that cannot be seen."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import ownership
from tf2jax_ctrl._core.cells import LOCK, Cell, write_all
from tf2jax_ctrl._core.checks import no_failure_yet
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import KernelOp, kernel_op
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.xp import Array, Kernel


class Edit(NamedTuple):
    """A change to an array: `kernel(xp, array, *operands, **options)`."""

    kernel: Kernel
    overwrite: Callable[..., Any]  # takes the same but for `xp`, and makes the change in a NumPy array
    operands: Sequence[Tensor]
    options: dict[str, Any]
    # For an edit to a part: from the present value and a flag, the edit that changes nothing unless that
    # holds.
    only_if: Callable[[Tensor, Tensor], "Edit"] | None = None

    def __call__(self, tensor: Tensor) -> Tensor:
        return apply(self.kernel, tensor, *self.operands, **self.options)


class Taken:
    """Arrays that are their taker's to overwrite."""

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays = arrays

    def replace(self, arrays: Sequence[Array]) -> None:
        """Gives the results, which XLA has made in the place of the arrays that it was given."""
        self.arrays[:] = arrays
        for array in arrays:
            ownership.keep(array)


@contextlib.contextmanager
def taken(cells: Sequence[Cell], on_device: bool) -> Iterator[Taken]:
    """Takes the cells' arrays, and gives them whatever is in their places when the block ends.

    Meanwhile the cells have no value, so a thread that reads one waits, and so does Ctrl-C.
    """
    journal = context.journal
    with LOCK, ownership.uninterrupted():
        held = Taken([vars(cell).pop("value") for cell in cells])
        try:
            for k, cell in enumerate(cells):
                cell.last_passed = None
                if journal is not None:
                    journal.setdefault(cell, held.arrays[k])
                if not ownership.is_sole(held.arrays, k) or on_device == (type(held.arrays[k]) is np.ndarray):
                    held.arrays[k] = ownership.copy(held.arrays[k], on_device)
                    ownership.keep(held.arrays[k])
            yield held
        finally:
            for k, cell in enumerate(cells):
                cell.value = held.arrays[k]


def is_open(cell: Cell) -> bool:
    """Whether a write to `cell` happens at once, to an array that could be overwritten."""
    if context.trace is not None or context.observer is not None or cell.is_distributed:
        return False
    return not (_config.on_jax() and runtime().transforming()) and ownership.can_hold(cell.value)


def _applies(cell: Cell, least: int) -> bool:
    return context.trace is None and cell.value.nbytes >= least and is_open(cell)


def _belongs_on_device(cell: Cell) -> bool:
    # What compiled code has read it will read again, and from the host that would be a copy each time.
    return _config.on_jax() and (type(cell.value) is not np.ndarray or cell.last_passed is not None)


def compiles(cell: Cell) -> bool:
    """Whether an edit to a part of the cell is compiled, once for each shape of its operands."""
    return _applies(cell, ownership.LARGE) and _belongs_on_device(cell)


def write(cell: Cell, edit: Edit) -> None:
    """Applies `edit` to the cell's value. The caller holds the lock, and no tensor that it has read."""
    if cell.is_distributed:
        return cell.write(edit(cell.read()))
    if edit.only_if is not None and (is_clean := no_failure_yet()) is not None:
        # Choosing between the whole arrays would cost a pass over them.
        before = cell.read()
        return write_all([cell], [edit.only_if(before, is_clean)(before)], is_gated=True)
    applies = _applies(cell, ownership.HUGE if edit.only_if is None else ownership.LARGE)
    operands = [resolve(tensor)._value for tensor in edit.operands] if applies else []
    if not (applies and all(map(ownership.can_hold, operands))):
        return cell.write(edit(cell.read()))
    on_device = _belongs_on_device(cell)
    with taken([cell], on_device) as held:
        if on_device:
            types = tuple((x.shape, x.dtype) for x in (*held.arrays, *operands))
            held.replace(_donating(kernel_op(edit.kernel, **edit.options), types)(*held.arrays, operands))
        else:
            with np.errstate(all="ignore"):
                edit.overwrite(*held.arrays, *map(np.asarray, operands), **edit.options)


@functools.lru_cache(maxsize=128)
def _donating(op: KernelOp, types: tuple[Any, ...]) -> Callable[..., list[Array]]:
    def in_place(array: Array, operands: list[Array]) -> list[Array]:
        return op.run([array, *operands])

    return runtime().wide(runtime().jax.jit(in_place, donate_argnums=0))
