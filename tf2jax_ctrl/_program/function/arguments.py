"""Splits a call's arguments into the values that a trace takes and the key that picks the trace."""

import contextlib
import dataclasses
import inspect
import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, cast

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor, Reference
from tf2jax_ctrl._core.signatures import signature_of
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec, frozen
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._program.control.tensor_array import TensorArray, TensorArraySpec
from tf2jax_ctrl._program.function.trace_types import trace_type_of

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_PLAIN = frozenset([dict, list, tuple])
_MOST_DEPTH = 6  # of the objects inside an argument that cannot be hashed


@dataclasses.dataclass(slots=True)
class Call:
    key: Any
    values: list[Any]  # the tensors, TensorArrays and Variables, in the order of the leaves
    given: Arguments

    def arguments(self, values: Sequence[Any]) -> Arguments:
        """The arguments, with other values in their places."""
        (leaves, structure), others = _nest.flatten(self.given, _split), iter(values)
        return structure.unflatten(next(others) if is_value(as_argument(x)) else x for x in leaves)


class Signature:
    """A function's parameters, and the `input_signature` for them if there is one."""

    def __init__(self, fn: Callable[..., Any], name: str, specs: Any = None) -> None:
        self.name, self.specs = name, specs
        try:
            self._python = signature_of(fn, follow_wrapped=False)
            if specs is not None and all(p.kind in _VARIADIC for p in self._python.parameters.values()):
                self._python = signature_of(fn)  # the specs are for the function that this wraps
        except (TypeError, ValueError):
            self._python = signature_of(lambda *args, **kwargs: None)
        parameters = self._python.parameters.values()
        self.names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._is_plain = not any(p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_ONLY) for p in parameters)
        is_open = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self._most = math.inf if is_open else len(self.names)
        self._unspecified = [name for name in self.names[len(specs or ()) :] if name not in self._defaults]

    def spelled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The one spelling of a call: by position where that is possible, with defaults filled in."""
        if not kwargs and self._is_plain and len(self.names) <= len(args) <= self._most:
            return args, kwargs
        # `inspect` takes longer than the compiled call itself, so it gets only the unusual cases.
        rest, known = self.names[len(args) :], self._defaults | kwargs
        if self._is_plain and kwargs.keys() <= set(rest) <= known.keys():
            return (*args, *[known[name] for name in rest]), {}
        try:
            bound = self._python.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}.") from None
        bound.apply_defaults()
        return bound.args, dict(sorted(bound.kwargs.items()))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """That spelling, converted to the input signature."""
        if self.specs is not None and self._unspecified:
            raise TypeError(
                f"{self.name}(): input_signature has no spec for {self._unspecified}. Add one for each."
            )
        args, kwargs = self.spelled(args, kwargs)
        return (args, kwargs) if self.specs is None else (conform(self.name, self.specs, args), kwargs)

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        given = self.spelled(args, kwargs) if self.specs is None else self.bind(args, kwargs)
        values: list[Any] = []
        key = [key_of(arg, values, 2) for arg in given[0]]
        return Call((*key, key_of(given[1], values, 1) if given[1] else None), values, given)


_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def _split(value: Any, depth: int) -> _nest.Level | None:
    return (composites.split if composites.is_composite(value) else _nest.split)(value, depth)


def is_value(leaf: Any) -> bool:
    """Whether an argument can differ from call to call of one trace."""
    return isinstance(leaf, Tensor | TensorArray) or (
        vars(type(leaf)).get("_shares_traces", False) and leaf._cell.fixed_shape and not leaf._cell.is_random
    )


def key_of(value: Any, values: list[Any], depth: int = 0) -> Hashable:
    """What a compiled call depends on in a nest. Adds the nest's values to `values`."""
    if type(value) is Tensor:
        values.append(value)
        return value._value.shape, value.dtype.name
    if isinstance(value, Tensor):
        values.append(value)
        return value.shape._dims, value.dtype.name
    level = (_nest.split if type(value) in _PLAIN else _split)(value, depth)
    if level is not None:
        keys = [key_of(x, values, depth + 1) for x in level.children]
        return type(value), level.keys, level.static and frozen(level.static), level.spec, *keys
    value = as_argument(value)
    if isinstance(value, Tensor):
        return key_of(value, values, depth)
    if not is_value(value):
        return identify(value)
    values.append(value)
    if isinstance(value, TensorArray):
        return spec_of(value)
    first = next(k for k, other in enumerate(values) if getattr(other, "_cell", None) is value._cell)
    return Variable, value.shape._dims, value.dtype.name, value.trainable, first


def spec_of(value: Any) -> TypeSpec:
    if isinstance(value, TensorArray):
        return TensorArraySpec(value.element_shape, value.dtype, value.dynamic_size, value._infer_shape)
    return composites.type_spec_from_value(value)


def as_argument(leaf: Any) -> Any:
    """Arrays become tensors. Python's numbers and strings, Variables and composites stay as they are."""
    is_array = hasattr(type(leaf), "__array__") or hasattr(leaf, "aval")
    stays = isinstance(leaf, AnyTensor | str | bytes) or composites.is_composite(leaf)
    return convert_to_tensor(leaf) if is_array and not stays else leaf


def identify(value: Any, depth: int = 0) -> Hashable:
    """The key for a Python value. It keeps no object alive that is known only by its identity."""
    cls = type(value)
    if cls is float or cls is complex:
        return repr(value)  # 0.0 equals -0.0, and NaN does not equal itself
    if (declared := trace_type_of(value)) is not None:
        return declared
    if cls.__eq__ is object.__eq__ or isinstance(value, AnyTensor):
        return Identity(value) if cls.__weakrefoffset__ else Reference(value)
    try:
        hash(value)
    except TypeError:
        return _contents(value, depth)
    return cast(Hashable, (cls, value))


def _contents(value: Any, depth: int) -> Hashable:
    """An object that cannot be hashed may change, so it is known by what it holds now."""
    if depth == _MOST_DEPTH:
        return Reference(value)
    if isinstance(value, dict):
        return dict, *((key, identify(item, depth + 1)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return list, *(identify(item, depth + 1) for item in value)
    if isinstance(value, set) or hasattr(value, "tobytes"):
        return frozen(value) if isinstance(value, set) else (Reference(value), value.tobytes())
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else ()
    held = getattr(value, "__dict__", None) or {name: getattr(value, name, None) for name in fields}
    return Reference(value), _contents(held, depth)


class Identity:
    """Equal for one object, for as long as that lives."""

    __slots__ = ("_hash", "ref")

    def __init__(self, target: Any) -> None:
        self.ref, self._hash = weakref.ref(target), id(target)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Identity) and self.ref() is other.ref() is not None)

    def __hash__(self) -> int:
        return self._hash


@contextlib.contextmanager
def unchanged(name: str, arguments: Arguments) -> Iterator[None]:
    """Refuses a change to a list or a dict that a function was passed.

    It has a copy, so the change would be lost.
    """
    leaves, structure = _nest.flatten(arguments)
    yield
    after, changed = _nest.flatten(arguments)
    if changed != structure or any(map(operator.is_not, leaves, after)):
        raise ValueError(
            f"{name}() should not modify its Python input arguments, since a tf.function copies each "
            "list or dict. Return the new value, or copy the argument first."
        )


@_errors.shown_as_base
class _MisfitError(TypeError, _errors.InvalidArgumentError):
    """TensorFlow raises the one for a function's signature, and the other for a concrete function's."""

    __init__, __str__ = _errors.OpError.__init__, _errors.OpError.__str__


def conform(name: str, specs: Sequence[Any], args: Sequence[Any]) -> tuple[Any, ...]:
    """`args`, with those that `specs` describes converted and checked."""
    leaves, structure = _nest.flatten(tuple(specs))
    try:
        values = structure.match(tuple(args[: len(specs)]), shallow=True)
    except _nest.Mismatch as mismatch:
        raise TypeError(f"{name}(): the arguments do not fit the input signature: {mismatch}.") from None
    for place, (spec, value) in enumerate(zip(leaves, values)):
        if isinstance(spec, TypeSpec):
            values[place] = fitted = _as_specified(spec, value)
            if fitted is None:
                found = (
                    spec_of(value) if isinstance(value, Tensor) or composites.is_composite(value) else value
                )
                raise _MisfitError(
                    None,
                    None,
                    f"{name}(): the input signature wants {spec} for {structure.paths('args')[place]}, not "
                    f"{found!r}. Cast or reshape the argument, or use None for a size that varies.",
                )
    return (*structure.unflatten(values), *args[len(specs) :])


def _as_specified(spec: TypeSpec, value: Any) -> Any:
    if isinstance(spec, TensorSpec) and not isinstance(value, TypeSpec):
        with contextlib.suppress(TypeError, ValueError):
            value = convert_to_tensor(value, spec.dtype)
        return value if isinstance(value, Tensor) and spec.is_compatible_with(value) else None
    if isinstance(value, TensorArray):
        return value if isinstance(spec, TensorArraySpec) and spec.dtype is value.dtype else None
    typed = isinstance(value, TypeSpec | Variable) or composites.is_composite(value)
    return value if typed and spec.is_compatible_with(value) else None
