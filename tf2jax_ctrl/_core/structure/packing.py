"""Takes a nest apart into the tensors that compiled code carries and the rest, and puts it together."""

import dataclasses
import numbers
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._base._errors import shown_as_base
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.convert import convert_to_tensor, converts_itself
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.xp import Array, Namespace


class Form(Protocol):
    """A leaf without its tensors."""

    def rebuild(self, tensors: Iterator[Tensor]) -> Any: ...


class Carried:
    """A leaf that is made of tensors, and whose form may change as a loop or branch fills it."""

    def _decompose(self) -> tuple[Form, list[Tensor]]:
        raise NotImplementedError

    def _summary(self) -> Any:
        """All that compiled code which takes it depends on, at less cost than taking it apart."""
        raise NotImplementedError

    def _can_be_compiled(self) -> bool:
        return True

    def _settled(self) -> Any:
        """As the host keeps it, after compiled code has given it."""
        return self


class _TensorForm:
    rebuild = staticmethod(next)


@dataclasses.dataclass(frozen=True)
class Static:
    """A leaf that no tensor can hold, such as None or a function."""

    value: Any

    def rebuild(self, tensors: Iterator[Tensor]) -> Any:
        return self.value


TENSOR: Any = _TensorForm()


@dataclasses.dataclass(frozen=True)
class Undefined:
    """What AutoGraph holds for a name that has no value yet."""

    name: str
    in_a_branch: bool = False  # it has one after some branches, but not after all

    def error(self) -> Exception:
        if self.in_a_branch:
            return _UndefinedError(
                f"{self.name} gets a value in only one branch. Set it in both, or before them."
            )
        return _UndefinedError(f"`{self.name}` is used before it has a value.")


@shown_as_base
class _UndefinedError(UnboundLocalError, ValueError):
    """Python raises the one, and TensorFlow the other."""


ABSENT = Undefined("the return value")  # it is never read, so zeros can stand for it


@shown_as_base
class StructureError(TypeError, ValueError, AssertionError):
    """Two steps or branches give different kinds of value. TensorFlow raises any of these classes."""


def same(a: Any, b: Any) -> bool:
    """Whether two leaves that are not tensors are interchangeable."""
    return a is b or (type(a) is type(b) and not is_numeric(a) and bool(a == b))


def describe(leaf: Any) -> str:
    if isinstance(leaf, Tensor):
        return f"a {leaf.dtype.name} tensor"
    return "undefined" if isinstance(leaf, Undefined) else reprlib.repr(leaf)


def is_numeric(leaf: Any) -> bool:
    """Whether `leaf` converts to a tensor."""
    return (
        isinstance(leaf, numbers.Number | TensorShape | str | bytes)
        or hasattr(type(leaf), "__array__")
        or converts_itself(leaf)
    )


def to_tensor(leaf: Any, dtype_hint: DType | None = None) -> Any:
    """`leaf` as a tensor if it can be one. The hint is for Python's own numbers."""
    if isinstance(leaf, Tensor) or not is_numeric(leaf):
        return leaf
    return convert_to_tensor(leaf, dtype_hint=dtype_hint if type(leaf) in (int, float, complex) else None)


def to_tensors(value: Any) -> Any:
    """The leaves as tensors where they can be. Composites stay as they are."""
    return _nest.map_leaves(lambda leaf: leaf if composites.is_composite(leaf) else to_tensor(leaf), value)


@dataclasses.dataclass(frozen=True)
class Layout:
    """A nest without its tensors."""

    structure: _nest.Structure
    forms: tuple[Form, ...]

    def rebuild(self, tensors: Iterable[Tensor]) -> Any:
        tensors = iter(tensors)
        return self.structure.unflatten([form.rebuild(tensors) for form in self.forms])


def pack_leaves(structure: _nest.Structure, leaves: Iterable[Any]) -> tuple[Layout, list[Tensor]]:
    """For leaves that `to_tensor` has seen."""
    forms, tensors = [], []
    for leaf in leaves:
        if isinstance(leaf, Carried):
            form, parts = leaf._decompose()
        else:
            form, parts = (TENSOR, [leaf]) if isinstance(leaf, Tensor) else (Static(leaf), [])
        forms.append(form)
        tensors += parts
    return Layout(structure, tuple(forms)), tensors


def pack(value: Any) -> tuple[Layout, list[Tensor]]:
    leaves, structure = composites.flatten(value)
    return pack_leaves(structure, map(to_tensor, leaves))


def stackable(value: Any) -> Any:
    """`value`, in which the composites that have no batched form are dense tensors if they can be."""

    def dense(leaf: Any) -> Any:
        plain = composites.is_composite(leaf) and not isinstance(leaf._type_spec, BatchableTypeSpec)
        return convert_to_tensor(leaf) if plain and converts_itself(leaf) else leaf

    return _nest.map_leaves(dense, value)


def pack_row(value: Any, length: int | None = None) -> tuple[Layout, list[Tensor]]:
    """The tensors of one step's or lane's output, and the layout of `length` such outputs when stacked."""
    layout, tensors = pack(stackable(value))
    return Layout(composites.batched(layout.structure, length), layout.forms), tensors


def _concatenate(xp: Namespace, *xs: Array) -> Array:
    return xp.concatenate(xs)


def concatenate(blocks: Sequence[Tensor]) -> Tensor:
    """Joins along the first axis, in groups: one op with thousands of inputs is slow to compile."""
    while len(blocks) > 1:
        blocks = [apply(_concatenate, *blocks[i : i + _GROUP]) for i in range(0, len(blocks), _GROUP)]
    return blocks[0]


def stack(rows: Sequence[Tensor]) -> Tensor:
    return concatenate([apply(kernels.stack, *rows[i : i + _GROUP]) for i in range(0, len(rows), _GROUP)])


_GROUP = 32
