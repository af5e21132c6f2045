"""`TypeSpec`, the description of a value, and the specs of plain tensors.

A spec is hashable, takes a value apart into components, rebuilds it, and joins with another spec into
the most specific one that covers both. A subclass says what it holds in `_serialize`, and equality,
hashing and the join follow from that. The underscored methods are TensorFlow's protocol, which libraries
implement and call.
"""

import abc
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tf2jax_ctrl._base import _nest, _public
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor


class TypeSpec(metaclass=abc.ABCMeta):  # noqa: B024 (a subclass needs only the methods that it uses)
    """The static part of a value: its class, its dtypes and what is known of its shapes."""

    @property
    def value_type(self) -> Any:
        """The class of the values that this describes."""
        raise self._lacks("value_type")

    def _serialize(self) -> Any:
        """A nest of plain values, dtypes, shapes and specs, from which `_deserialize` makes this spec."""
        raise self._lacks("_serialize")

    @classmethod
    def _deserialize(cls, serialization: Any) -> Self:
        return cls(*serialization)

    @property
    def _component_specs(self) -> Any:
        """A nest of specs, one for each component."""
        raise self._lacks("_component_specs")

    def _to_components(self, value: Any) -> Any:
        """A nest of the tensors and composites in `value`."""
        raise self._lacks("_to_components")

    def _from_components(self, components: Any) -> Any:
        raise self._lacks("_from_components")

    def _lacks(self, member: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} must define {member}.")

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could fit both."""
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        return type(self) is type(other) and self.__is_compatible(self._serialize(), other._serialize())

    # Libraries call these two by their mangled names, to compare parts of their own serializations.

    def __is_compatible(self, one: Any, other: Any) -> bool:
        return _combined(one, other, _meet)[0]

    def __make_cmp_key(self, value: Any) -> Hashable:
        return frozen(value)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value that fits this spec fits `other`."""
        return bool(other == self.most_specific_common_supertype([other]))

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        """The join: the narrowest spec that covers this one and `others`, or None if none does."""
        own = joined = self._serialize()
        for other in others:
            if type(other) is not type(self):
                return None
            fits, joined = _combined(joined, other._serialize(), _join)
            if not fits:
                return None
        return self if frozen(joined) == frozen(own) else self._deserialize(joined)

    def most_specific_compatible_type(self, other: Any) -> Self:
        joined = self.most_specific_common_supertype([other])
        if joined is None:
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}.")
        return joined

    def _without_tensor_names(self) -> Self:
        def unnamed(part: Any) -> Any:
            return part._without_tensor_names() if isinstance(part, TypeSpec) else part

        return self._deserialize(_nest.map_leaves(unnamed, self._serialize()))

    def _with_tensor_ranks_only(self) -> Self:
        def relaxed(part: Any) -> Any:
            if isinstance(part, TensorShape):
                return part if part.rank is None else TensorShape([None] * part.rank)
            return part._with_tensor_ranks_only() if isinstance(part, TypeSpec) else part

        return self._deserialize(_nest.map_leaves(relaxed, self._serialize()))

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            type(other) is type(self) and frozen(self._serialize()) == frozen(other._serialize())
        )

    def __hash__(self) -> int:
        return hash((type(self), frozen(self._serialize())))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._serialize()!r}"


class BatchableTypeSpec(TypeSpec):
    """A spec of values that can be stacked along a new first axis, and taken apart along it."""

    def _batch(self, batch_size: int | None) -> Any:
        raise self._lacks("_batch")

    def _unbatch(self) -> Any:
        raise self._lacks("_unbatch")


def frozen(part: Any) -> Hashable:
    """A hashable value that is equal for equal parts, which may be lists, dicts, sets or arrays."""
    if isinstance(part, Mapping):
        return Mapping, frozenset((key, frozen(item)) for key, item in part.items())
    if isinstance(part, list | tuple):
        return type(part).__name__, *map(frozen, part)
    if isinstance(part, set):
        return frozenset(part)
    if isinstance(part, np.ndarray):
        return np.ndarray, part.dtype, part.shape, frozen(part.tolist())
    if isinstance(part, TensorShape):
        return TensorShape, part._dims
    try:
        hash(part)
    except TypeError:
        return _Unhashable(part)
    return part


class _Unhashable:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Unhashable):
            return False
        return self._value is other._value or (self._value == other._value) is True

    def __hash__(self) -> int:
        return hash(type(self._value))


def _join(one: Any, other: Any) -> Any:
    if isinstance(one, TensorShape):
        return one.most_specific_compatible_shape(other)
    return one.most_specific_common_supertype([other])


def _meet(one: Any, other: Any) -> Any:
    return one if one.is_compatible_with(other) else None


def _combined(one: Any, other: Any, combine: Callable[[Any, Any], Any]) -> tuple[bool, Any]:
    """Whether two serializations agree but for their shapes and specs, and the two with those combined."""
    if any(isinstance(one, kind) and isinstance(other, kind) for kind in (TensorShape, TypeSpec)):
        found = combine(one, other)
        return found is not None, found
    if not isinstance(one, list | tuple | Mapping) or not _nest.is_nested(other):
        return frozen(one) == frozen(other), one
    mine, theirs = _nest.split(one), _nest.split(other)
    if mine is None or theirs is None or mine.keys != theirs.keys:
        return False, None
    pairs = [_combined(a, b, combine) for a, b in zip(mine.children, theirs.children)]
    fits = all(fits for fits, _ in pairs)
    return fits, mine.rebuild([part for _, part in pairs]) if fits else None


class DenseSpec(TypeSpec):
    """A dtype, what is known of a shape, and a name."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape, self.dtype, self.name = TensorShape(shape), dtypes.as_dtype(dtype), name

    @property
    def _shape(self) -> TensorShape:
        """Keras 2 makes a batch size unknown by setting this in a copy."""
        return self.shape

    @_shape.setter
    def _shape(self, shape: TensorShape) -> None:
        self.shape = shape

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.name

    def _without_tensor_names(self) -> Self:
        return self._deserialize((self.shape, self.dtype, None, *self._serialize()[3:]))

    @property
    def _component_specs(self) -> Any:
        return self

    def _to_components(self, value: Any) -> Any:
        return value

    def _from_components(self, components: Any) -> Any:
        return components

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        if isinstance(spec_or_tensor, TypeSpec) and not isinstance(spec_or_tensor, DenseSpec):
            return False
        return self.dtype == spec_or_tensor.dtype and self.shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        alike = type(other) is type(self) and self.dtype is other.dtype
        return alike and other.name in (None, self.name) and self.shape.is_subtype_of(other.shape)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        shape, name = self.shape, self.name
        for other in others:
            if type(other) is not type(self) or other.dtype is not self.dtype:
                return None
            shape, name = (
                shape.most_specific_compatible_shape(other.shape),
                name if name == other.name else None,
            )
        return self._deserialize((shape, self.dtype, name, *self._serialize()[3:]))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class TensorSpec(DenseSpec, BatchableTypeSpec):
    """A tensor's dtype and what is known of its shape."""

    @property
    def value_type(self) -> Any:
        return Tensor

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> "TensorSpec":
        return cls(spec.shape, spec.dtype, name or spec.name)

    def _batch(self, batch_size: int | None) -> "TensorSpec":
        return TensorSpec(TensorShape([batch_size]).concatenate(self.shape), self.dtype)

    def _unbatch(self) -> "TensorSpec":
        if self.shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1.")
        return TensorSpec(self.shape[1:], self.dtype)


@_public.pickled
class BoundedTensorSpec(TensorSpec):
    """A TensorSpec with inclusive bounds, which broadcast to its shape. Nothing holds a tensor to them."""

    def __init__(self, shape: Any, dtype: Any, minimum: Any, maximum: Any, name: str | None = None) -> None:
        super().__init__(shape, dtype, name)
        if minimum is None or maximum is None:
            raise ValueError(
                "BoundedTensorSpec needs both a minimum and a maximum. Use a TensorSpec for none."
            )
        self.minimum, self.maximum = self._bound("minimum", minimum), self._bound("maximum", maximum)

    def _bound(self, which: str, value: Any) -> np.ndarray:
        bound = np.array(value, self.dtype.as_numpy_dtype)
        pairs = zip(bound.shape[::-1], (self.shape._dims or ())[::-1])
        if not all(m == n or 1 in (m, n) or n is None for m, n in pairs):
            raise ValueError(
                f"The {which}, of shape {bound.shape}, is not compatible with shape {self.shape}."
            )
        bound.flags.writeable = False
        return bound

    @classmethod
    def from_spec(cls, spec: Any) -> "BoundedTensorSpec":  # type: ignore[override]
        """A bound that `spec` lacks is that of its dtype."""
        dtype = dtypes.as_dtype(spec.dtype)
        bounds = getattr(spec, "minimum", dtype.min), getattr(spec, "maximum", dtype.max)
        return cls(spec.shape, dtype, *bounds, spec.name)

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.name, self.minimum, self.maximum

    @classmethod
    def _deserialize(cls, serialization: Any) -> Self:
        shape, dtype, name, minimum, maximum = serialization
        return cls(shape, dtype, minimum, maximum, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shape, self.dtype, self.minimum, self.maximum, self.name)

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self) or self._serialize()[:3] != other._serialize()[:3]:
            return False
        return np.allclose(self.minimum, other.minimum) and np.allclose(self.maximum, other.maximum)

    def __hash__(self) -> int:
        return hash(self._serialize()[:3])

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, minimum={self.minimum!r}, maximum={self.maximum!r})"
