"""A loop's state, and the rules for how it may change from one step to the next."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.structure.packing import ABSENT, Undefined
from tf2jax_ctrl._core.structure.specs import DenseSpec, TypeSpec
from tf2jax_ctrl._core.structure.variables import convert_variables_to_tensors, flatten_values
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._program.control.tensor_array import TensorArray


class FirstStepDiffers(Exception):
    """A name that is None or undefined before an AutoGraph loop gets a value in it."""


class SpecWidens(Exception):
    """The body returns a composite that the state's spec does not cover. It is traced again for this."""


@dataclasses.dataclass(frozen=True)
class Carry:
    """The state before a step. A composite counts as a nest of its components."""

    op: str
    label: str | Sequence[str]  # the argument's name, or AutoGraph's name for each item
    structure: _nest.Structure
    leaves: list[Any]
    invariants: Mapping[str, TensorShape] = dataclasses.field(default_factory=dict)  # by path

    @classmethod
    def of(cls, op: str, label: str | Sequence[str], value: Any) -> "Carry":
        leaves, structure = flatten_values(value)
        return cls(op, label, structure, [packing.to_tensor(leaf) for leaf in leaves])

    @property
    def value(self) -> Any:
        return self.structure.unflatten(self.leaves)

    def pack(self) -> tuple[packing.Layout, list[Tensor]]:
        return packing.pack_leaves(self.structure, self.leaves)

    def holding(self, leaves: list[Any]) -> "Carry":
        return dataclasses.replace(self, leaves=leaves)

    def with_invariants(self, shapes: Sequence[Any]) -> "Carry":
        """With a shape, a spec or None for each tensor, TensorArray or composite."""
        invariants, (leaves, structure) = {}, _nest.flatten(self.value)
        wider = {}
        for path, leaf, shape in zip(structure.paths(), leaves, shapes):
            if isinstance(shape, TensorShape) and hasattr(leaf, "_shape_invariant_to_type_spec"):
                shape = leaf._shape_invariant_to_type_spec(shape)
            if (
                composites.is_composite(leaf)
                and isinstance(shape, TypeSpec)
                and not isinstance(shape, DenseSpec)
            ):
                wider[path] = leaf._type_spec.most_specific_compatible_type(shape)
            elif shape is not None and isinstance(leaf, Tensor):
                invariants[path] = shape = TensorShape(getattr(shape, "shape", shape))
                if not shape.is_compatible_with(leaf.shape):
                    raise ValueError(
                        f"{self.op}: {self.name(path)} starts with shape {leaf.shape}, which does not fit "
                        f"its shape invariant {shape}. Loosen the invariant with None."
                    )
        return dataclasses.replace(
            self, invariants=invariants, structure=self.structure.with_specs(wider.get)
        )

    def shapes(self) -> list[TensorShape | None]:
        """For each leaf, the shape that it may have on any step, where that is not just its first."""
        given = {**composites.component_shapes(self.structure), **self.invariants}
        return [given.get(path) for path in self.structure.paths()]

    def name(self, path: str) -> str:
        if isinstance(self.label, str):
            return self.label + path
        index, _, rest = path[1:].partition("]")
        return f"`{self.label[int(index)]}{rest}`"

    def match(self, value: Any, specs: dict[str, Any] | None = None) -> list[Any]:
        """The leaves of the state after a step, as they are. An open leaf may have become a nest."""
        try:
            try:
                leaves = self.structure.match(value, shallow=True, specs=specs)
            except _nest.Mismatch:  # a composite's spec may differ only by holding a Variable
                leaves = self.structure.match(convert_variables_to_tensors(value), shallow=True, specs=specs)
            for place, (before, after) in enumerate(zip(self.leaves, leaves)):
                if _nest.is_nested(after) and not self._is_open(before):
                    path = self.structure.paths()[place]
                    raise _nest.Mismatch(path, "a single value", str(_nest.flatten(after)[1]))
        except _nest.Mismatch as mismatch:
            raise packing.StructureError(
                f"{self.op}: {self.name(mismatch.path)} enters the loop as {mismatch.expected} but the body "
                f"returns {mismatch.found}. Return the same structure from every step."
            ) from None
        return leaves

    def after(self, value: Any, compiled: bool = False) -> "Carry":
        """The state after a step, converted and checked as in a TensorFlow graph, leaf for leaf."""
        specs: dict[str, Any] = {}
        leaves = self.match(value, specs)
        structure = self.structure.with_specs(specs.get) if specs else self.structure
        if compiled and specs and (joined := self.structure.joined(structure)) != self.structure:
            raise SpecWidens(dataclasses.replace(self, structure=joined))
        for place, before in enumerate(self.leaves):
            if self._is_open(before):
                leaves[place] = packing.to_tensors(leaves[place])
                if compiled and before is not ABSENT and not self._is_open(leaves[place]):
                    raise FirstStepDiffers(self._name_of(place))
            else:
                leaves[place] = packing.to_tensor(leaves[place], getattr(before, "dtype", None))
                self._check(place, before, leaves[place], compiled)
        return dataclasses.replace(self, structure=structure, leaves=leaves)

    def followed_by(self, value: Any, compiled: bool = False) -> "Carry":
        """The same, ready for the next step: an open leaf that has become a nest is taken apart."""
        after = self.after(value, compiled)
        if not any(map(self._is_open, self.leaves)):
            return after
        leaves, structure = composites.flatten(after.value)
        return dataclasses.replace(self, structure=structure, leaves=list(map(packing.to_tensor, leaves)))

    def _is_open(self, leaf: Any) -> bool:
        """Whether AutoGraph lets the loop give this leaf its first value."""
        return not isinstance(self.label, str) and (leaf is None or isinstance(leaf, Undefined))

    def _name_of(self, place: int) -> str:
        return self.name(self.structure.paths()[place])

    def _check(self, place: int, before: Any, after: Any, compiled: bool) -> None:
        def changed(old: Any, new: Any) -> str:
            return f"{self.op}: {self._name_of(place)} enters the loop as {old} but the body returns {new}."

        kind = next((kind for kind in (Tensor, TensorArray) if isinstance(before, kind)), None)
        if not (isinstance(after, kind) if kind else packing.same(before, after)):
            raise packing.StructureError(
                f"{changed(packing.describe(before), packing.describe(after))} Only tensors and "
                "TensorArrays can change in a loop, and each must stay what it is."
            )
        if kind and after.dtype is not before.dtype:
            old, new = before.dtype.name, after.dtype.name
            raise TypeError(f"{changed(old, new)} Cast it in the body, or start it as {new}.")
        if kind is not Tensor or after.shape._dims == before.shape._dims:
            return
        path, recorded = self.structure.paths()[place], recording() is not None
        invariant = self.invariants.get(path)
        if invariant is None and path in composites.component_shapes(self.structure):
            invariant = TensorShape(None)  # the composite's spec has the say
        if invariant is None and recorded:
            invariant = before.shape
        if not (context.loose_shapes if invariant is None else invariant.is_compatible_with(after.shape)):
            raise ValueError(
                f"{changed(f'shape {before.shape}', f'shape {after.shape}')} Keep the shape fixed, or allow "
                "the change with shape_invariants."
            )
        if compiled and not recorded:
            raise _errors.DynamicShapeError(f"the shape of {self._name_of(place)} changes from step to step")
