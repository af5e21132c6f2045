"""An element in its two forms: the nest of tensors that a program sees, and the flat list of a pipeline."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import HANDLE, Handle
from tf2jax_ctrl._ops.array import IndexedSlices
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, SparseTensorValue
from tf2jax_ctrl._program.control.graph_array import Lineage, in_graph
from tf2jax_ctrl._program.control.tensor_array import TensorArray, TensorArraySpec

# An array for each component, or the object behind a handle. Stages share these, so none writes to one.
Element = list[Any]


class NoneTensorSpec(BatchableTypeSpec):
    """The spec of a `None` in an element."""

    value_type = type(None)
    _component_specs = ()

    def _serialize(self) -> tuple[()]:
        return ()

    def _to_components(self, value: None) -> tuple[()]:
        return ()

    def _from_components(self, components: Any) -> None:
        return None

    def _batch(self, batch_size: int | None) -> "NoneTensorSpec":
        return self

    def _unbatch(self) -> "NoneTensorSpec":
        return self


class ArraySpec(TensorArraySpec):
    """The spec of a TensorArray in the state of `scan` or `reduce`, where it travels as a handle."""

    value_type = TensorArray
    _component_specs = HANDLE

    def _to_components(self, value: TensorArray) -> Tensor:
        if (builder := context.graph) is None:
            return Handle(value)
        return builder.add(_TO_HANDLE, {"target": in_graph(value).flow}, [(HANDLE.shape, HANDLE.dtype)])[0]

    def _from_components(self, components: Any) -> TensorArray:
        if (builder := context.graph) is None:
            return components.target
        lineage = Lineage(self.dtype, None, self.dynamic_size, self.infer_shape, self.shape)
        return lineage.rebuild(iter(builder.add(_FROM_HANDLE, {"handle": components}, [lineage.flow_type])))


def _target(handle: Handle) -> Any:
    return handle.target


_TO_HANDLE = register(OpDef("TensorArray.to_handle", Handle, effects=Effects.HOST))
_FROM_HANDLE = register(OpDef("TensorArray.from_handle", _target, effects=Effects.HOST))


def _split(value: Any, depth: int) -> _nest.Level | None:
    return (
        None if isinstance(value, list | range | TypeSpec | SparseTensorValue) else _nest.split(value, depth)
    )


def flatten(value: Any) -> tuple[list[Any], _nest.Structure]:
    """The leaves and the structure of a nest in which, as everywhere in `tf.data`, a list is a leaf."""
    return _nest.flatten(value, _split)


def _as_leaf(value: Any) -> Any:
    if isinstance(value, SparseTensorValue):
        return SparseTensor(*value)
    is_composite = composites.is_composite(value) and not isinstance(value, Operand | IndexedSlices)
    return (
        value if value is None or is_composite or isinstance(value, TensorArray) else convert_to_tensor(value)
    )


def _spec_of(leaf: Any) -> TypeSpec:
    if isinstance(leaf, TensorArray):
        return ArraySpec(leaf.element_shape, leaf.dtype, leaf.dynamic_size, leaf._infer_shape)
    return NoneTensorSpec() if leaf is None else composites.type_spec_from_value(leaf)


def on_the_host(tensor: Tensor) -> Any:
    """What stands for an eager tensor in an element."""
    return tensor.target if isinstance(tensor, Handle) else np.asarray(tensor._value)


class ElementLayout:
    """A nest of specs, and the way between the values that fit it and their flat components."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec
        self.leaves, self.structure = flatten(spec)
        for leaf in self.leaves:
            if not isinstance(leaf, TypeSpec):
                raise TypeError(
                    f"An element's spec holds tf.TypeSpec objects in tuples and dicts, not {leaf!r}."
                )
        self.is_dense = all(isinstance(leaf, TensorSpec) for leaf in self.leaves)
        self._parts = [composites.flatten(leaf) for leaf in self.leaves]
        self.specs: list[TensorSpec] = [part for parts, _ in self._parts for part in parts]
        ends = itertools.accumulate((len(parts) for parts, _ in self._parts), initial=0)
        self.spans = [slice(start, end) for start, end in itertools.pairwise(ends)]  # one for each leaf
        self.has_handles = any(part.dtype is dtypes.resource for part in self.specs)

    def with_leaves(self, leaves: Sequence[Any]) -> "ElementLayout":
        return ElementLayout(self.structure.unflatten(leaves))

    def components(self, leaves: Sequence[Any]) -> list[Tensor]:
        """The tensors in the leaves of a value that fits."""
        if self.is_dense:
            return list(leaves)
        parts = [spec._to_components(leaf) for spec, leaf in zip(self.leaves, leaves)]
        return [convert_to_tensor(part) for part in composites.flatten(parts)[0]]

    def rebuild_leaves(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        if self.is_dense:
            return tensors
        return [form.unflatten(tensors[span]) for (_, form), span in zip(self._parts, self.spans)]

    def rebuild(self, tensors: Sequence[Tensor]) -> Any:
        """The value that has these components."""
        return self.structure.unflatten(self.rebuild_leaves(tensors))

    def tensors(self, element: Element) -> list[Tensor]:
        if not self.has_handles:
            return list(map(Tensor, element))
        pairs = zip(self.specs, element)
        return [Handle(part) if spec.dtype is dtypes.resource else Tensor(part) for spec, part in pairs]

    def value(self, element: Element) -> Any:
        return self.rebuild(self.tensors(element))

    def element(self, leaves: Sequence[Any]) -> Element:
        return list(map(on_the_host, self.components(leaves)))

    def joined(self, other: "ElementLayout") -> "ElementLayout | None":
        """The narrowest layout that covers both, if there is one."""
        try:
            theirs = self.structure.match(other.spec)
        except _nest.Mismatch:
            return None
        leaves = [mine.most_specific_common_supertype([leaf]) for mine, leaf in zip(self.leaves, theirs)]
        return None if any(leaf is None for leaf in leaves) else self.with_leaves(leaves)


def describe(value: Any) -> tuple[ElementLayout, Sequence[Any]]:
    """The layout of `value`, and its leaves as tensors, composites and Nones."""
    leaves, structure = flatten(value)
    leaves = [_as_leaf(leaf) for leaf in leaves]
    return ElementLayout(structure.unflatten(map(_spec_of, leaves))), leaves


class ElementsSpec(TypeSpec):
    """The spec of a handle on something that holds elements: a dataset, an iterator or an Optional."""

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    @property
    def _component_specs(self) -> TensorSpec:
        return HANDLE

    def _to_components(self, value: Any) -> Tensor:
        return value._handle

    @classmethod
    def from_value(cls, value: Any) -> Any:
        return value._type_spec
