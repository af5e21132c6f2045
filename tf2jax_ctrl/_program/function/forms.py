"""`CallForm`: the calls that one graph is for, and the placeholders that stand for their arguments."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest, _progress
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import DenseSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._program.control.graph_array import GraphArray, Lineage
from tf2jax_ctrl._program.control.tensor_array import TensorArray, TensorArraySpec
from tf2jax_ctrl._program.function.arguments import (
    Arguments,
    Identity,
    as_argument,
    is_value,
    key_of,
    spec_of,
)
from tf2jax_ctrl._program.function.trace_types import trace_type_of


@dataclasses.dataclass(frozen=True)
class CallForm:
    """For each leaf of the arguments, a spec or None, and a key for all that no spec says."""

    structure: _nest.Structure
    specs: tuple[TypeSpec | None, ...]
    keys: tuple[Hashable, ...]
    ambient: Any  # the progress bar and the tf.distribute scope around the call

    @classmethod
    def of(cls, arguments: Arguments, standing: int | None = None) -> "CallForm":
        """Among the first `standing` leaves, by default all, a spec stands for a value."""
        leaves, structure = _nest.flatten(arguments)
        specs: list[TypeSpec | None] = []
        keys: list[Hashable] = []
        variables: list[Any] = []
        for place, leaf in enumerate(map(as_argument, leaves)):
            stands = isinstance(leaf, TypeSpec) and (standing is None or place < standing)
            if stands or isinstance(leaf, Tensor | TensorArray) or composites.is_composite(leaf):
                specs.append(leaf if isinstance(leaf, TypeSpec) else spec_of(leaf))
                parts = composites.flatten(leaf)[0] if composites.is_composite(leaf) else ()
                keys.append(
                    tuple((k, key_of(x, variables)) for k, x in enumerate(parts) if isinstance(x, Variable))
                )
            else:
                specs.append(None)
                keys.append(key_of(leaf, variables))
        return cls(structure, tuple(specs), tuple(keys), (_progress.ambient(), context.distribution))

    def joined(self, other: "CallForm") -> "CallForm | None":
        """The narrowest form that covers both, if there is one."""
        if (self.keys, self.ambient, self.structure) != (other.keys, other.ambient, other.structure):
            return None
        specs = [a and b and a.most_specific_common_supertype([b]) for a, b in zip(self.specs, other.specs)]
        if any(spec is None and (a or b) for spec, a, b in zip(specs, self.specs, other.specs)):
            return None
        return dataclasses.replace(self, specs=tuple(specs))

    def covers(self, other: "CallForm") -> bool:
        joined = self.joined(other)
        return joined is not None and all(map(_alike, joined.specs, self.specs))

    def stand_ins(self) -> Arguments:
        """Arguments to show for it. It keeps no object alive, so of one that is no literal it has the key."""
        return self.structure.unflatten(spec or _shown(key) for spec, key in zip(self.specs, self.keys))

    def is_alive(self) -> bool:
        return not any(isinstance(key, Identity) and key.ref() is None for key in self.keys)


def _shown(key: Any) -> Any:
    if isinstance(key, Identity):
        return key.ref()
    if isinstance(key, str):
        return complex(key) if "j" in key else float(key)
    if isinstance(key, tuple) and key[0] is Variable:
        return TensorSpec(*key[1:3])
    return key[1] if isinstance(key, tuple) and len(key) == 2 else getattr(key, "deref", lambda: key)()


def _alike(one: TypeSpec | None, other: TypeSpec | None) -> bool:
    return one == other or (
        one is not None and other is not None and one._without_tensor_names() == other._without_tensor_names()
    )


class Placeholders:
    """A form's arguments, as the function that is being recorded gets them."""

    def __init__(self, builder: GraphBuilder, form: CallForm, given: Arguments, names: Sequence[str]) -> None:
        self._builder = builder
        self.slots: list[Any] = []  # for each of a call's values, its placeholder, or the Variable itself
        leaves = form.structure.match(given, shallow=True)
        self.arguments = form.structure.unflatten(
            map(self._argument, form.specs, leaves, _names(form, names))
        )

    def _argument(self, spec: TypeSpec | None, leaf: Any, name: str) -> Any:
        leaf = as_argument(leaf)
        if spec is None:
            declared = trace_type_of(leaf)
            return self._value(None, leaf, name) if declared is None else declared.placeholder_value(None)
        if isinstance(spec, TensorArraySpec):
            lineage = Lineage(spec.dtype, None, spec.dynamic_size, spec.infer_shape, spec.shape)
            self.slots.append(self._builder.placeholder(*lineage.flow_type))
            return GraphArray._of(lineage, self.slots[-1])
        specs, structure = composites.flatten(spec)
        parts = specs if isinstance(leaf, TypeSpec) else composites.flatten(leaf)[0]
        return structure.unflatten(self._value(*pair, name) for pair in zip(specs, map(as_argument, parts)))

    def _value(self, spec: Any, value: Any, name: str) -> Any:
        if isinstance(value, Variable):
            if not is_value(value):
                return value
            self.slots.append(value)
        elif isinstance(spec, DenseSpec):
            start = value if isinstance(value, Tensor) else None
            self.slots.append(self._builder.placeholder(spec.shape, spec.dtype, start, spec.name or name))
        else:
            return value
        return self.slots[-1]


def _names(form: CallForm, names: Sequence[str]) -> Iterator[str]:
    """For each leaf, the parameter that it belongs to."""
    positional, named = form.structure.children
    labels = [
        names[k] if k < len(names) else f"args_{k - len(names)}" for k in range(len(positional.children))
    ]
    for label, child in zip([*labels, *named.keys], [*positional.children, *named.children]):
        yield from (f"{label}_{k}" if k else str(label) for k in range(len(child.paths())))


def signature_of(form: CallForm, given: Arguments, names: Sequence[str]) -> Arguments:
    """The arguments, with a named spec for each tensor."""
    leaves = form.structure.match(given, shallow=True)

    def described(spec: Any, leaf: Any, name: str) -> Any:
        if spec is None:
            return leaf
        name = leaf.name if type(leaf) is TensorSpec and leaf.name else getattr(spec, "name", None) or name
        return TensorSpec(spec.shape, spec.dtype, name) if type(spec) is TensorSpec else spec

    return form.structure.unflatten(map(described, form.specs, leaves, _names(form, names)))
