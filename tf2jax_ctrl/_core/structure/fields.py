"""The fields of an ExtensionType: which annotations are allowed, and how a value is converted to fit one."""

import collections.abc
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType, as_dtype
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.tensor import Tensor

_PLAIN = (int, float, bool, str, bytes, type(None))
UNIONS = (typing.Union, types.UnionType)


class FrozenMapping(Mapping[Any, Any]):
    """The value of a field that is annotated as a Mapping."""

    def __init__(self, items: Any = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"ImmutableDict({self._items})"


def _holds_tensors(hint: Any) -> bool:
    plain_class = isinstance(hint, type) and typing.get_origin(hint) is None
    return plain_class and (hint is Tensor or issubclass(hint, CompositeTensor))


def check_annotation(hint: Any, where: str, is_key: bool = False) -> None:
    """Refuses a type whose values could change, or could not be part of a spec."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint in (*_PLAIN, None, DType) or isinstance(hint, str | typing.ForwardRef):
        return
    if hint is TensorShape or _holds_tensors(hint):
        if is_key:
            raise TypeError(
                f"{where}: a {hint.__name__} cannot be the key of a Mapping. Use a str or an int."
            )
    elif origin in (tuple, *UNIONS, collections.abc.Mapping):
        for index, part in enumerate(parts):
            if part is not Ellipsis:
                check_annotation(part, where, is_key or (origin is collections.abc.Mapping and not index))
    else:
        raise TypeError(
            f"{where}: Unsupported type annotation {hint!r}. Use tf.Tensor, a composite, tf.DType, "
            "tf.TensorShape, int, float, bool, str, bytes or None, or a Tuple, Mapping or Union of those."
        )


def convert(value: Any, hint: Any, path: str, for_spec: bool) -> Any:
    """`value` as the annotation asks, or TypeError. In a spec, the specs of tensors stand in their place."""
    hint = type(None) if hint is None else hint
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    wanted = f"{'the spec of ' * (for_spec and _holds_tensors(hint))}{getattr(hint, '__name__', hint)!r}"

    def misfit() -> Exception:
        return TypeError(f"{path}: expected {wanted if origin is None else hint}, got {value!r}.")

    if isinstance(hint, str | typing.ForwardRef):
        raise TypeError(f"{path}: the annotation {hint!r} names nothing that its module can see.")
    if origin in UNIONS:
        for option in parts:
            try:
                return convert(value, option, path, for_spec)
            except TypeError:
                continue
        raise misfit()
    if origin is tuple:
        if not isinstance(value, Sequence):
            raise misfit()
        parts = parts[:1] * len(value) if parts[1:] == (Ellipsis,) else parts
        if len(parts) != len(value):
            raise misfit()
        return tuple(
            convert(x, part, f"{path}[{i}]", for_spec) for i, (x, part) in enumerate(zip(value, parts))
        )
    if origin is collections.abc.Mapping:
        if not isinstance(value, Mapping):
            raise misfit()
        return FrozenMapping(
            (
                convert(key, parts[0], f"{path}'s key", for_spec),
                convert(x, parts[1], f"{path}[{key!r}]", for_spec),
            )
            for key, x in value.items()
        )
    if for_spec and _holds_tensors(hint):
        if not (isinstance(value, TypeSpec) and issubclass(value.value_type, hint)):
            raise misfit()
        return value
    if converter := {Tensor: convert_to_tensor, TensorShape: TensorShape, DType: as_dtype}.get(hint):
        try:
            return converter(value)  # type: ignore[operator]
        except (TypeError, ValueError) as error:
            raise misfit() from error
    if not isinstance(value, hint):
        raise misfit()
    return value
