"""Slots: the Variables that a legacy optimizer keeps for each of a model's, such as its momentum.

No edge of the object graph leads to one. It is saved where both its optimizer and its Variable are.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._core.variable import Variable


class Slot(NamedTuple):
    optimizer: int  # a place among the objects
    original: int
    name: str
    variable: Any


def has_slots(owner: Any) -> bool:
    return hasattr(type(owner), "get_slot_names") and hasattr(type(owner), "get_slot")


def slots_among(objects: Sequence[Any]) -> Iterator[Slot]:
    optimizers = [(number, x) for number, x in enumerate(objects) if has_slots(x)]
    for number, optimizer in optimizers:
        for name in optimizer.get_slot_names():
            for original, candidate in enumerate(objects):
                try:
                    slot = optimizer.get_slot(candidate, name) if isinstance(candidate, Variable) else None
                except KeyError:  # this optimizer does not train it
                    continue
                if slot is not None:
                    yield Slot(number, original, name, slot)
