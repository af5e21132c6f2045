"""`TensorShape`: a shape that may be partly unknown."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._base import _moved
from tf2jax_ctrl._base._wire import tensors


def _arithmetic(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if self is UNKNOWN or other is UNKNOWN:
            return UNKNOWN
        found = getattr(int, f"__{name}__")(self, other)
        return found if found is NotImplemented else Dimension(found)

    return method


class _Size:
    """What known and unknown sizes share. Arithmetic on an unknown one gives an unknown one."""

    value: Any

    __add__, __radd__ = _arithmetic("add"), _arithmetic("radd")
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("rsub")
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("rmul")
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv"), _arithmetic("rfloordiv")
    __mod__, __rmod__ = _arithmetic("mod"), _arithmetic("rmod")

    def is_compatible_with(self, other: Any) -> bool:
        return self is UNKNOWN or other is None or other is UNKNOWN or self.value == other

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> Any:
        self.assert_is_compatible_with(other)
        return Dimension(other) if self is UNKNOWN else self


class Dimension(_Size, int):  # type: ignore[misc]
    """A size, with the `.value` that code from TensorFlow 1 reads. `Dimension(None)` is `UNKNOWN`."""

    def __new__(cls, value: Any) -> Any:
        return UNKNOWN if value is None or value is UNKNOWN else int.__new__(cls, value)

    @property
    def value(self) -> int:
        return int(self)


class _UnknownSize(_Size):
    """A comparison with it has no answer, and gives None."""

    value = None

    def __eq__(self, other: object) -> Any:
        return None

    __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return False

    def __reduce__(self) -> str:
        return "UNKNOWN"

    def __repr__(self) -> str:
        return "Dimension(None)"


UNKNOWN = _UnknownSize()


def _size(dim: Any) -> int | None:
    if dim is None or dim is UNKNOWN:
        return None
    try:
        size = operator.index(dim)
    except TypeError:
        raise TypeError(f"A dimension must be an integer or None, not {dim!r}.") from None
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0. Use None for an unknown size.")
    return size


class TensorShape:
    """The sizes of a tensor's axes. A size, or the whole shape, may be None for unknown."""

    __slots__ = ("_dims",)
    _dims: tuple[Any, ...] | None

    def __init__(self, dims: Any) -> None:
        if dims is None or isinstance(dims, TensorShape):
            self._dims = None if dims is None else dims._dims
            return
        try:
            sizes = list(dims)
        except TypeError:
            if getattr(dims, "unknown_rank", False):  # of a TensorShapeProto
                self._dims = None
                return
            is_proto = hasattr(dims, "unknown_rank")
            sizes = [None if dim.size == -1 else dim.size for dim in dims.dim] if is_proto else [dims]
        self._dims = tuple(map(_size, sizes))

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    @property
    def ndims(self) -> int | None:
        return self.rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self._dims is None else [*map(Dimension, self._dims)]

    def _known(self, action: str) -> tuple[Any, ...]:
        if self._dims is None:
            raise ValueError(f"Cannot {action} a shape of unknown rank.")
        return self._dims

    def as_list(self) -> list[Any]:
        return list(self._known("list"))

    def as_proto(self) -> Any:
        """This shape as a TensorShapeProto."""
        if self._dims is None:
            return tensors.SHAPES["TensorShapeProto"](unknown_rank=True)
        return tensors.shape_proto(-1 if size is None else size for size in self._dims)

    def is_fully_defined(self) -> bool:
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        return math.prod(self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        mine, theirs = self._dims, TensorShape(other)._dims
        if mine is None or theirs is None:
            return True
        return len(mine) == len(theirs) and all(
            a is None or b is None or a == b for a, b in zip(mine, theirs)
        )

    def is_subtype_of(self, other: Any) -> bool:
        return self.is_compatible_with(other) and self.merge_with(other) == self

    def merge_with(self, other: Any) -> "TensorShape":
        other = TensorShape(other)
        self.assert_is_compatible_with(other)
        if self._dims is None or other._dims is None:
            return other if self._dims is None else self
        return TensorShape([b if a is None else a for a, b in zip(self, other)])

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        other = TensorShape(other)
        if self.rank is None or self.rank != other.rank:
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(self, other)])

    def concatenate(self, other: Any) -> "TensorShape":
        theirs = TensorShape(other)._dims
        return TensorShape(None if self._dims is None or theirs is None else self._dims + theirs)

    def with_rank(self, rank: int) -> "TensorShape":
        self.assert_has_rank(rank)
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        rank = TensorShape(other).rank
        if rank is not None and self.rank not in (None, rank):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return TensorShape(None if self._dims is None else self._dims[key])
        return None if self._dims is None else self._dims[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._known("iterate over"))

    def __len__(self) -> int:
        return len(self._known("take the length of"))

    def __bool__(self) -> bool:
        return self._dims is not None

    def __add__(self, other: Any) -> "TensorShape":
        return self.concatenate(other)

    def __radd__(self, other: Any) -> "TensorShape":
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == TensorShape(other)._dims
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)


def shape_of(dims: tuple[int, ...]) -> TensorShape:
    """The TensorShape for an array's shape, which needs no checking."""
    shape = object.__new__(TensorShape)
    shape._dims = dims
    return shape


__getattr__ = _moved.forwarding(__name__, "tf2jax_ctrl._core.structure.specs", "TypeSpec", "TensorSpec")
