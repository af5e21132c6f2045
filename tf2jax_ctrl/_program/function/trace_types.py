"""How a function's arguments are described: by their own `TraceType`, and to people by a `FunctionType`."""

import abc
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.structure.specs import TypeSpec
from tf2jax_ctrl._core.structure.variables import VariableSpec


class TraceType(abc.ABC):
    """What an object's `__tf_tracing_type__(context)` returns. Objects of equal types share a trace.

    The function is traced with `placeholder_value` in the object's place. Subtypes get traces of their own.
    """

    @abc.abstractmethod
    def is_subtype_of(self, other: "TraceType") -> bool: ...

    @abc.abstractmethod
    def most_specific_common_supertype(self, others: Sequence["TraceType"]) -> "TraceType | None": ...

    @abc.abstractmethod
    def placeholder_value(self, placeholder_context: Any) -> Any: ...

    @abc.abstractmethod
    def __eq__(self, other: object) -> bool: ...

    @abc.abstractmethod
    def __hash__(self) -> int: ...

    def to_tensors(self, value: Any) -> list[Any]:
        return []


def trace_type_of(value: Any) -> TraceType | None:
    """The type that `value` declares, if it declares one."""
    if not hasattr(type(value), "__tf_tracing_type__"):
        return None
    declared = value.__tf_tracing_type__(None)
    if isinstance(declared, VariableSpec):  # with no placeholder of its own, it is a Variable like any other
        return cast(TraceType, declared) if hasattr(declared, "placeholder_value") else None
    if not isinstance(declared, TraceType) or declared.to_tensors(value):
        raise TypeError(
            f"{type(value).__name__}.__tf_tracing_type__ must give a TraceType with no tensors, not "
            f"{declared!r}. Make an argument that holds tensors a tf.experimental.ExtensionType."
        )
    return declared


class _Text(NamedTuple):
    text: str

    def __repr__(self) -> str:
        return self.text


def _described(value: Any) -> str:
    if isinstance(value, TypeSpec):
        return repr(value._without_tensor_names())
    if isinstance(value, dict):
        return f"Dict[{', '.join(f'[{key!r}, {_described(item)}]' for key, item in value.items())}]"
    if isinstance(value, list | tuple):
        return f"{'List' if isinstance(value, list) else 'Tuple'}[{', '.join(map(_described, value))}]"
    return repr(value) if _nest.is_nested(value) else f"Literal[{value!r}]"


class Parameter(inspect.Parameter):
    @property
    def type_constraint(self) -> Any:
        """A spec, a Python value or a nest of them. None if the parameter takes anything."""
        return None if self.annotation is self.empty else self.annotation

    @property
    def optional(self) -> bool:
        return self.default is not self.empty

    def __str__(self) -> str:
        shown = self.annotation if self.annotation is self.empty else _Text(_described(self.annotation))
        return str(inspect.Parameter(self.name, self.kind, default=self.default, annotation=shown))


class FunctionType(inspect.Signature):
    """A function's parameters and its result. Their annotations say what a trace was made for."""

    @property
    def output(self) -> Any:
        return None if self.return_annotation is self.empty else self.return_annotation

    def __str__(self) -> str:
        result = "" if self.return_annotation is self.empty else f" -> {_described(self.output)}"
        return str(inspect.Signature(list(self.parameters.values()))) + result

    def _in_full(self, captures: Sequence[Any]) -> str:
        sections = {
            "Input Parameters": [
                f"{name} ({parameter.kind.name}): {_described(parameter.annotation)}"
                for name, parameter in self.parameters.items()
            ],
            "Output Type": [_described(self.output)],
            "Captures": [f"{x.dtype.name} of shape {x.shape}" for x in captures],
        }
        return "\n".join(
            "\n  ".join([f"{title}:", *(lines or ["None"])]) for title, lines in sections.items()
        )


def declared_type(python: inspect.Signature, specs: Sequence[Any]) -> FunctionType:
    """The type of a function before any trace, with its input signature."""
    given = iter(specs)
    return FunctionType(
        [
            Parameter(p.name, p.kind, default=p.default, annotation=next(given, p.empty))
            for p in python.parameters.values()
        ]
    )


def traced_type(names: Sequence[str], arguments: Any, output: Any) -> FunctionType:
    """The type of one trace, from a nest of specs and values for its arguments and for its result."""
    args, kwargs = arguments
    labels = [*names, *(f"args_{k}" for k in range(len(args) - len(names)))]
    return FunctionType(
        [
            *(
                Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=x)
                for name, x in zip(labels, args)
            ),
            *(Parameter(name, Parameter.KEYWORD_ONLY, annotation=x) for name, x in kwargs.items()),
        ],
        return_annotation=output,
    )
