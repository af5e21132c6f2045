"""`OpDef`, the one definition of an op, and the registry of them all.

`@operation` defines an op that a graph records as one node. `@composed` defines one that is recorded as the
ops that it calls. Either can be given another form for composites, by `@dispatch`.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import Inferred, Kernel, ShapeRule
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import hide_own_frames

F = TypeVar("F", bound=Callable[..., Any])
Overload = tuple[tuple[type, ...], Callable[..., Any]]  # classes, and the op's form for a call that has one
_PLAIN = {Tensor, DType, np.ndarray, int, float, bool, type(None)}  # no op has a form for these

ELEMENTWISE, FROM_PARTS = Inferred.ELEMENTWISE, Inferred.FROM_PARTS


class Effects(enum.Flag):
    """What running an op does, besides giving its results."""

    NONE = 0
    READS = enum.auto()  # a Variable
    WRITES = enum.auto()  # a Variable
    RANDOM = enum.auto()  # it moves the hidden random state on
    CHECKS = enum.auto()  # it is there to raise an error, so it runs even if nothing uses its results
    GUARDS = enum.auto()  # the same, but only while something uses its first input
    EXTERNAL = enum.auto()  # it prints, or changes a table, an iterator or a file
    HOST = enum.auto()  # it cannot be compiled, so it is a graph break
    PYTHON = enum.auto()  # it calls the user's Python


@dataclasses.dataclass(frozen=True, eq=False)
class OpDef:
    """All that is known of one op."""

    name: str  # unique in the registry: for a public op, its path under `tf`
    run: Callable[..., Any]  # converts and checks the arguments, then runs kernels
    shape: ShapeRule | Inferred | None = None
    effects: Effects = Effects.NONE
    tf: str | None = None  # TensorFlow's type for it, where it is one op there
    # The parameters whose floats get None for a gradient, or True for all.
    no_gradient: tuple[str, ...] | bool = ()
    resource: str | None = None  # the parameter that takes a Variable itself, and not its value
    # The one kernel that takes the op's tensors, in order, to its result. A derivative looks at its facts.
    kernel: Kernel | None = None
    kernel_applies: Callable[..., bool] | None = None  # from the arguments, if that is not so for every call
    overloads: list[Overload] = dataclasses.field(default_factory=list)

    def __repr__(self) -> str:
        return f"<OpDef {self.name}>"


REGISTRY: dict[str, OpDef] = {}
_by_function: dict[Callable[..., Any], OpDef] = {}


def register(definition: OpDef) -> OpDef:
    if REGISTRY.setdefault(definition.name, definition) is not definition:
        raise ValueError(f"Two ops are named {definition.name}.")
    return definition


def definition_of(function: Callable[..., Any]) -> OpDef | None:
    """The definition behind a function that `operation` or `composed` has returned."""
    return _by_function.get(function)


def operation(
    name: str,
    *,
    shape: ShapeRule | Inferred | None = None,
    effects: Effects = Effects.NONE,
    tf: str | None = None,
    no_gradient: tuple[str, ...] | bool = (),
    resource: str | None = None,
    kernel: Kernel | None = None,
    kernel_applies: Callable[..., bool] | None = None,
) -> Callable[[F], F]:
    """Defines an op that reads its arguments' shapes or values, or runs a kernel.

    The function takes tensors and plain values, and returns a nest of tensors. It sees only static shapes.
    Where a size is unknown, or the function needs a value that the graph lacks, `shape` gives the results.
    """

    def define(fn: F) -> F:
        definition = OpDef(name, fn, shape, effects, tf, no_gradient, resource, kernel, kernel_applies)
        return cast(F, _entry_point(definition, is_node=True))

    return define


def composed(name: str) -> Callable[[F], F]:
    """Defines an op that only calls other ops, and copes with unknown sizes."""

    def define(fn: F) -> F:
        return cast(F, _entry_point(OpDef(name, fn, FROM_PARTS), is_node=False))

    return define


def _entry_point(definition: OpDef, is_node: bool) -> Callable[..., Any]:
    fn, overloads = definition.run, definition.overloads
    is_looked_behind = definition.tf in ("Softmax", "Sigmoid")

    @functools.wraps(fn)
    def op(*args: Any, **kwargs: Any) -> Any:
        try:
            if overloads and (result := _dispatched(overloads, args, kwargs)) is not NotImplemented:
                return result
            if not context.in_function:
                return fn(*args, **kwargs)
            if (builder := context.graph) is None:
                return _with_op(definition, args, kwargs) if is_looked_behind else fn(*args, **kwargs)
            if is_node:
                return builder.call(definition, args, kwargs)
            return builder.named(fn(*args, **kwargs), kwargs.get("name"))
        except Exception as error:
            hide_own_frames(error)
            raise

    _by_function[op] = register(definition)
    return op


class _Producer(NamedTuple):
    type: str | None
    inputs: tuple[Tensor, ...]
    streams: Any  # stands for the function: as in TensorFlow, an op is not seen from another


def _with_op(definition: OpDef, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """On NumPy a function has no nodes, yet a loss must find the logits behind a softmax."""
    result = definition.run(*args, **kwargs)
    applies = definition.kernel_applies is None or definition.kernel_applies(*args, **kwargs)
    if applies and args and isinstance(args[0], Tensor) and not _errors.running.instruction:
        result._op = _Producer(definition.tf, args[:1], context.streams)
    return result


def dispatch(op: Callable[..., Any], *classes: type) -> Callable[[F], F]:
    """Decorates the form of `op` for calls with an instance of `classes`, alone or in a list.

    It gets the call's own arguments, and may return NotImplemented to pass.
    """

    def add(form: F) -> F:
        _by_function[op].overloads.append((classes, form))
        return form

    return add


def _dispatched(overloads: list[Overload], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not kwargs and _PLAIN.issuperset(map(type, args)):
        return NotImplemented
    given: set[type] = set()
    for arg in (*args, *kwargs.values()):
        given.update(map(type, arg)) if type(arg) in (list, tuple) else given.add(type(arg))
    for classes, form in overloads:
        if _any_among(frozenset(given), classes) and (result := form(*args, **kwargs)) is not NotImplemented:
            return result
    return NotImplemented


@functools.lru_cache(maxsize=4096)
def _any_among(given: frozenset[type], classes: tuple[type, ...]) -> bool:
    return any(issubclass(cls, classes) for cls in given)
