"""Splits a call's arguments into the tensors that a trace takes and the key that picks the trace."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl import _nest
from tf2jax_ctrl._autodiff.sparse import kept_sparse
from tf2jax_ctrl._control import packing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import Reference
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._structure.specs import TensorSpec

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclasses.dataclass(slots=True)
class Call:
    key: Any
    tensors: Sequence[Tensor]
    given: Arguments

    def arguments(self, tensors: Sequence[Tensor]) -> Arguments:
        """The arguments, with other tensors in their places."""
        leaves, structure = _nest.flatten(self.given)
        return packing.pack_leaves(structure, [as_argument(kept_sparse(x)) for x in leaves])[0].rebuild(
            tensors
        )


class Signature:
    """A function's parameters, and the `input_signature` for them if there is one."""

    def __init__(self, fn: Callable[..., Any], name: str, specs: Any = None) -> None:
        self.name, self.specs = name, specs
        try:
            self._python = inspect.signature(fn, follow_wrapped=False)
        except (TypeError, ValueError):
            self._python = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._python.parameters.values()
        self.names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._is_plain = not any(p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_ONLY) for p in parameters)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The one spelling of a call: by position where that is possible, with defaults filled in."""
        if kwargs or len(args) != len(self.names) or not self._is_plain:
            args, kwargs = self._respelled(args, kwargs)
        return (args, kwargs) if self.specs is None else (conform(self.name, self.specs, args), kwargs)

    def _respelled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        # `inspect` takes longer than the compiled call itself, so it gets only the unusual cases.
        rest, known = self.names[len(args) :], self._defaults | kwargs
        if self._is_plain and kwargs.keys() <= set(rest) <= known.keys():
            return (*args, *[known[name] for name in rest]), {}
        try:
            bound = self._python.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}.") from None
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        args, kwargs = self.bind(args, kwargs)
        tensors: list[Tensor] = []
        key = [_key_of(arg, tensors, 2) for arg in args]
        return Call((tuple(key), _key_of(kwargs, tensors, 1) if kwargs else None), tensors, (args, kwargs))


def _key_of(value: Any, tensors: list[Tensor], depth: int) -> Any:
    """What a trace depends on in a nest. Adds the nest's tensors to `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value._value.shape, value.dtype.name
    level = _nest.split(value, depth)
    if level is not None:
        return (
            type(value),
            level.keys,
            level.static,
            *[_key_of(x, tensors, depth + 1) for x in level.children],
        )
    value = as_argument(kept_sparse(value))
    if isinstance(value, packing.Composite):
        form, parts = value._decompose()
        return form, *[_key_of(part, tensors, depth) for part in parts]
    return _key_of(value, tensors, depth) if isinstance(value, Tensor) else _identify(value)


def as_argument(leaf: Any) -> Any:
    """Arrays become tensors. Python's numbers and Variables stay as they are."""
    is_array = hasattr(type(leaf), "__array__") or hasattr(leaf, "aval")
    return convert_to_tensor(leaf) if is_array and not isinstance(leaf, Variable | str | bytes) else leaf


def _identify(value: Any) -> Any:
    if isinstance(value, float | complex):
        return repr(value)  # 0.0 equals -0.0, and NaN does not equal itself
    try:
        hash(value)
    except TypeError:
        return Reference(value)
    return type(value), value


def conform(name: str, specs: Sequence[Any], args: Sequence[Any]) -> tuple[Any, ...]:
    """`args`, with those that `specs` describes converted and checked."""
    leaves, structure = _nest.flatten(tuple(specs))
    try:
        values = structure.match(tuple(args[: len(specs)]), shallow=True)
    except _nest.Mismatch as mismatch:
        raise TypeError(f"{name}(): the arguments do not fit the input signature: {mismatch}.") from None
    values = [_as_specified(name, *item) for item in zip(structure.paths("args"), leaves, values)]
    return (*structure.unflatten(values), *args[len(specs) :])


def _as_specified(name: str, path: str, spec: Any, value: Any) -> Any:
    if not isinstance(spec, TensorSpec):
        return value
    with contextlib.suppress(TypeError, ValueError):
        value = convert_to_tensor(value, spec.dtype)
    if isinstance(value, Tensor) and spec.is_compatible_with(value):
        return value
    found = TensorSpec.from_tensor(value) if isinstance(value, Tensor) else value
    raise TypeError(
        f"{name}(): the input signature wants {spec} for {path}, not {found!r}. Cast or reshape the "
        "argument, or use None for a size that varies."
    )
