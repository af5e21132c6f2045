"""`KernelDef`: what is known of a kernel, stated beside its code by `@kernel`.

A kernel is a module-level pure function `kernel(xp, *arrays, **options)`, where `xp` is `numpy` or
`jax.numpy` and the options are hashable. It states its results' dtypes, since the two promote differently.
"""

import dataclasses
import enum
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

if TYPE_CHECKING:
    from tf2jax_ctrl._ops.gradient_rules.table import Rule

Kernel = Callable[..., Any]
K = TypeVar("K", bound=Kernel)
# From a call's own arguments, whose tensors may have unknown sizes or ranks, to a nest of specs.
ShapeRule = Callable[..., Any]
ALL = sys.maxsize


class Inferred(enum.Enum):
    """The shape rules that need no code of their own."""

    ELEMENTWISE = enum.auto()  # the tensors, lists and arrays among the arguments broadcast to each result
    FROM_PARTS = enum.auto()  # the function copes with unknown sizes, so the ops that it calls give them


class Linearity(enum.Enum):
    """Which values a kernel's gradient uses. A second derivative is None for those that it does not."""

    NONE = enum.auto()  # any input or result
    JOINT = enum.auto()  # none, as in a sum
    EACH = enum.auto()  # the other inputs, as in a product


class Slices(enum.Enum):
    """What a kernel's gradient does about IndexedSlices."""

    NONE = enum.auto()  # it makes them dense
    MAKES = enum.auto()  # the kernel gathers rows of its first input
    PASSES = enum.auto()  # each input gets the same rows
    UNLESS_BROADCAST = enum.auto()  # so does each input that has the result's shape
    SPLITS = enum.auto()  # each input gets its part of them, along the option `axis`


class Facts(TypedDict, total=False):
    cost: int
    reads_rows: bool
    slices: Slices
    linear: Linearity
    differentiable: bool
    foldable: bool
    moves: int
    shape: ShapeRule | Inferred


@dataclasses.dataclass(eq=False, slots=True)
class KernelDef:
    run: Kernel
    # NumPy's time for each element, where adding two floats takes 1. It is 0 for a kernel that makes a view,
    # or is never slower than XLA, and at most 32.
    cost: int = 8
    reads_rows: bool = False  # it takes a table and indices, and only the rows that those name count
    slices: Slices = Slices.NONE
    linear: Linearity = Linearity.NONE
    differentiable: bool = True
    foldable: bool = True  # False if it may make much from a few integers, so a trace must not try it
    moves: int = 0  # it only moves the elements of so many first inputs, so a graph can follow known ones
    shape: ShapeRule | Inferred | None = None  # for one that is applied to unknown sizes outside any op
    gradient: "Rule | None" = None  # set when the rules of its family load

    @property
    def name(self) -> str:
        return self.run.__name__.lstrip("_")


_definitions: dict[Kernel, KernelDef] = {}


def facts_of(run: Kernel) -> KernelDef:
    """A kernel's definition. One that wraps another starts with that one's facts."""
    if (definition := _definitions.get(run)) is None:
        inner = getattr(run, "__wrapped__", None)
        start = (
            KernelDef(run) if inner is None else dataclasses.replace(facts_of(inner), run=run, gradient=None)
        )
        definition = _definitions.setdefault(run, start)
    return definition


def kernel(**facts: Unpack[Facts]) -> Callable[[K], K]:
    """States a kernel's facts, where they are not the usual ones."""

    def define(run: K) -> K:
        _definitions[run] = dataclasses.replace(facts_of(run), **facts)
        return run

    return define
