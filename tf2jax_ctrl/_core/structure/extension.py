"""`tf.experimental.ExtensionType`: a composite that is declared by annotating its fields.

Each subclass gets a constructor and a `Spec` class. Both are immutable records with the same fields: where
the value holds a tensor or a composite, the spec holds its spec, and all else is the same static value.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from tf2jax_ctrl._base import _nest, _public
from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import composites, fields, spec_names
from tf2jax_ctrl._core.structure.composites import CompositeTensor, is_composite, type_spec_from_value
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor

_BUILDING = "_tf_extension_type_building"  # counts the constructors that are running on an object
_RESERVED = frozenset(
    [
        "self",
        "Spec",
        "_type_spec",
        "value_type",
        "is_compatible_with",
        "most_specific_compatible_type",
        "_to_components",
        "_from_components",
        "_component_specs",
        "_serialize",
        "_deserialize",
        "_with_tensor_ranks_only",
    ]
)
_resolved: dict[type, dict[str, Any]] = {}


def _is_ours(cls: type) -> bool:
    return cls.__module__ == __name__ or globals().get(cls.__name__) is cls


def _hints(cls: type) -> dict[str, Any]:
    """The annotation of each field. A quoted one stays so until the class that it names exists."""
    if cls in _resolved:
        return _resolved[cls]
    declared = [base for base in reversed(cls.__mro__) if not _is_ours(base)]
    found = {name: hint for base in declared for name, hint in inspect.get_annotations(base).items()}
    try:
        hints = typing.get_type_hints(cls, localns={base.__name__: base for base in declared})
    except (NameError, AttributeError):
        return found
    return _resolved.setdefault(cls, {name: hints[name] for name in found})


class _Record:
    """Has fields that only its constructor may set."""

    def _tf_extension_type_hints(self) -> dict[str, Any]:
        return _hints(self.value_type if isinstance(self, TypeSpec) else type(self))

    def __validate__(self) -> None:
        """Runs after the constructor, on the converted fields. Override it to check them."""

    def _tf_extension_type_guard(self, name: str) -> None:
        if name != "_keras_mask" and not (
            vars(self).get(_BUILDING) and name in self._tf_extension_type_hints()
        ):
            raise AttributeError(
                f"Cannot mutate attribute `{name}` outside the custom constructor of ExtensionType. Make a "
                f"new {type(self).__qualname__}, and annotate each of its fields."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        self._tf_extension_type_guard(name)
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        self._tf_extension_type_guard(name)
        del vars(self)[name]

    def __repr__(self) -> str:
        return f"{type(self).__qualname__}({', '.join(f'{k}={v!r}' for k, v in as_dict(self).items())})"


def as_dict(value: Any) -> dict[str, Any]:
    """The fields of an ExtensionType, by name."""
    return {name: vars(value)[name] for name in value._tf_extension_type_hints()}


@_public.pickled
def _assemble(cls: Any, values: Any) -> Any:
    """An instance with these fields, made with no constructor and no check."""
    record = object.__new__(cls)
    vars(record).update(values)
    return record


def _mapped(fn: Callable[[Any], Any], record: Any) -> dict[str, Any]:
    return {name: _nest.map_leaves(fn, value) for name, value in as_dict(record).items()}


def _leaves(record: Any) -> list[Any]:
    return _nest.leaves(list(as_dict(record).values()))


def _is_component(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) or is_composite(leaf)


def _finishing(init: Callable[..., None]) -> Callable[..., None]:
    """Wraps a constructor, so that the outermost one on an object converts and validates its fields."""

    @functools.wraps(init)
    def construct(self: _Record, *args: Any, **kwargs: Any) -> None:
        values, name = vars(self), type(self).__qualname__
        depth = values[_BUILDING] = values.get(_BUILDING, 0) + 1
        try:
            init(self, *args, **kwargs)
        finally:
            values[_BUILDING] = depth - 1
        if depth > 1:
            return
        del values[_BUILDING]
        for field, hint in self._tf_extension_type_hints().items():
            if field not in values:
                raise ValueError(f"Missing required fields: the constructor of {name} must set {field!r}.")
            values[field] = fields.convert(values[field], hint, f"{name}.{field}", isinstance(self, TypeSpec))
        self.__validate__()

    return construct


def _constructor(defaults: Mapping[str, Any]) -> Callable[..., None]:
    """Takes each field in turn. From a required one that follows an optional one, they are keywords only."""
    Parameter = inspect.Parameter
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for name, default in defaults.items():
        last = parameters[-1]
        late = default is Parameter.empty and last.default is not Parameter.empty
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY if late else last.kind, default=default))
    signature = inspect.Signature(parameters)

    def __init__(self: _Record, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update({name: bound.arguments[name] for name in defaults})

    vars(__init__)["__signature__"] = signature
    return __init__


class ExtensionTypeSpec(_Record, TypeSpec):
    """The base of each ExtensionType's `Spec`."""

    @classmethod
    def from_value(cls, value: Any) -> Self:
        return _assemble(cls, _mapped(lambda x: type_spec_from_value(x) if _is_component(x) else x, value))

    def _serialize(self) -> tuple[tuple[str, Any], ...]:
        return tuple(as_dict(self).items())

    @classmethod
    def _deserialize(cls, serialization: Any) -> Self:
        return _assemble(cls, serialization)

    @property
    def _component_specs(self) -> tuple[TypeSpec, ...]:
        return tuple(leaf for leaf in _leaves(self) if isinstance(leaf, TypeSpec))

    def _to_components(self, value: Any) -> tuple[Any, ...]:
        return tuple(filter(_is_component, _leaves(value)))

    def _from_components(self, components: Any) -> Any:
        if len(components) != len(self._component_specs):
            raise ValueError(f"{self} has {len(self._component_specs)} components, not {len(components)}.")
        rest = iter(components)
        return _assemble(
            self.value_type, _mapped(lambda x: next(rest) if isinstance(x, TypeSpec) else x, self)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _assemble, (type(self), as_dict(self))


class ExtensionTypeBatchEncoder:
    """Says how a BatchableExtensionType is batched: by default, each tensor and shape gains a first axis.

    Set a subclass's instance as `__batch_encoder__` in the class to change that.
    """

    def batch(self, spec: Any, batch_size: int | None) -> Any:
        def batched(leaf: Any) -> Any:
            if isinstance(leaf, TensorShape):
                return [batch_size] + leaf
            return leaf._batch(batch_size) if isinstance(leaf, BatchableTypeSpec) else leaf

        return _assemble(type(spec), _mapped(batched, spec))

    def unbatch(self, spec: Any) -> Any:
        def unbatched(leaf: Any) -> Any:
            if isinstance(leaf, TensorShape):
                return leaf[1:]
            return leaf._unbatch() if isinstance(leaf, BatchableTypeSpec) else leaf

        return _assemble(type(spec), _mapped(unbatched, spec))

    def encode(self, spec: Any, value: Any, minimum_rank: int = 0) -> Any:
        """The nest of batchable values that is stacked in the place of `value`."""
        return spec._to_components(value)

    def decode(self, spec: Any, encoded_value: Any) -> Any:
        return spec._from_components(encoded_value)

    def encoding_specs(self, spec: Any) -> Any:
        return spec._component_specs


class BatchableExtensionTypeSpec(ExtensionTypeSpec, BatchableTypeSpec):
    __batch_encoder__ = ExtensionTypeBatchEncoder()

    def _batch(self, batch_size: int | None) -> Any:
        return self.__batch_encoder__.batch(self, batch_size)

    def _unbatch(self) -> Any:
        return self.__batch_encoder__.unbatch(self)


def _check_members(cls: type) -> None:
    annotated = inspect.get_annotations(cls)
    for name in {*vars(cls), *annotated} - ({"Spec"} - set(annotated)):
        member = vars(cls).get(name)
        if name in _RESERVED or name.lower().startswith("_tf_extension_type"):
            raise ValueError(f"The field name {cls.__name__}.{name} is reserved. Choose another.")
        is_method = callable(member) or isinstance(member, property | classmethod | staticmethod)
        if not (name in annotated or is_method or name.startswith(("__", "_abc_"))):
            raise ValueError(f"The field {cls.__name__}.{name} is missing a type annotation. Add one.")
    for name, hint in _hints(cls).items():
        fields.check_annotation(hint, f"In field {name!r} of {cls.__name__}")


def _spec_class(cls: Any) -> type:
    """Takes its methods from a class `Spec` in the body of `cls`, if there is one."""
    custom = vars(cls).get("Spec", type("Spec", (), {}))
    if not isinstance(custom, type) or custom.__bases__ not in ((object,), (TypeSpec,)):
        raise ValueError(f"{cls.__name__}.Spec must be a nested class with no base but tf.TypeSpec.")
    members = {k: v for k, v in vars(custom).items() if k not in ("__dict__", "__weakref__", "_abc_impl")}
    if taken := set(members) & {*_RESERVED, *_hints(cls)}:
        raise ValueError(f"{cls.__name__}.Spec cannot define {sorted(taken)}: a field or the protocol does.")
    batchable = issubclass(cls, BatchableExtensionType)
    if hasattr(cls, "__batch_encoder__"):
        members.setdefault("__batch_encoder__", cls.__batch_encoder__)
    if "__batch_encoder__" in members and not batchable:
        raise ValueError(f"{cls.__name__} has a __batch_encoder__, so make it a BatchableExtensionType.")
    init = members.get("__init__") or _constructor(dict.fromkeys(_hints(cls), inspect.Parameter.empty))
    members.update(value_type=cls, __init__=_finishing(init))
    members.update(__module__=cls.__module__, __qualname__=f"{cls.__qualname__}.Spec")
    base = BatchableExtensionTypeSpec if batchable else ExtensionTypeSpec
    return type(f"{cls.__name__}.Spec", (base,), members)


class ExtensionType(_Record, CompositeTensor):
    """Subclass it and annotate fields, as for a frozen dataclass. Fields that hold no tensor are static."""

    Spec: ClassVar[Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if _is_ours(type(self)):
            raise AssertionError(f"{type(self).__name__} is an abstract base class. Subclass it.")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if _is_ours(cls):
            return
        _check_members(cls)
        defaults = {name: getattr(cls, name, inspect.Parameter.empty) for name in _hints(cls)}
        cls.__init__ = _finishing(vars(cls).get("__init__") or _constructor(defaults))  # type: ignore[method-assign]
        cls.Spec = _spec_class(cls)
        if "__name__" in vars(cls):  # by which files know it
            spec_names.add(f"{vars(cls)['__name__']}.Spec", cls.Spec)

    @property
    def _type_spec(self) -> Any:
        return self.Spec.from_value(self)

    def __eq__(self, other: object) -> Any:
        """False if the specs differ, and otherwise a scalar tensor."""
        if type(other) is not type(self) or self._type_spec != other._type_spec:
            return False
        return OPERATORS["all_equal"](composites.flatten(self)[0], composites.flatten(other)[0])

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return ~equal if isinstance(equal, Tensor) else not equal


class BatchableExtensionType(ExtensionType):
    """An ExtensionType whose tensors share their first axis, so that datasets and `map_fn` can batch it."""
