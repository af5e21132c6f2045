"""`tf.experimental.Optional`."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import HANDLE, Handle, on_host
from tf2jax_ctrl._library.data import elements
from tf2jax_ctrl._library.data.base import invalid
from tf2jax_ctrl._library.data.elements import Element, ElementLayout, ElementsSpec

BOOL = TensorSpec([], dtypes.bool)


def _present(element: Element | None) -> Element:
    if element is None:
        raise invalid("This Optional has no value. Ask has_value() before get_value().")
    return element


class Optional(CompositeTensor):
    """An element, or none. Make one with `from_value`, `empty` or an iterator's `get_next_as_optional`."""

    def __init__(self, handle: Tensor, element_spec: Any, layout: ElementLayout | None = None) -> None:
        self._handle, self._element_spec, self._layout = handle, element_spec, layout

    @staticmethod
    def empty(element_spec: Any) -> "Optional":
        return Optional(Handle(None), element_spec)

    @staticmethod
    def from_value(value: Any) -> "Optional":
        layout, leaves = elements.describe(value)
        [handle] = on_host("Optional.from_value", lambda *x: [list(x)], layout.components(leaves), [HANDLE])
        return Optional(handle, layout.spec, layout)

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def has_value(self, name: str | None = None) -> Tensor:
        return on_host("Optional.has_value", lambda found: [found is not None], [self._handle], [BOOL])[0]

    def get_value(self, name: str | None = None) -> Any:
        """The element. Without one it raises InvalidArgumentError."""
        layout = self._layout
        if layout is None or layout.spec is not self._element_spec:  # Keras sets the spec afterwards
            layout = ElementLayout(self._element_spec)
        if isinstance(self._handle, Handle) and self._handle.target is not None:
            return layout.value(self._handle.target)
        return layout.rebuild(on_host("Optional.get_value", _present, [self._handle], layout.specs, True))

    @property
    def _type_spec(self) -> "OptionalSpec":
        return OptionalSpec(self._element_spec)


class OptionalSpec(ElementsSpec):
    """The spec of an Optional."""

    value_type = Optional

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """`Optional.empty(None)` holds nothing, so it fits any other. Keras starts a loop with one."""
        specs = [s for s in (self, *others) if type(s) is not OptionalSpec or s.element_spec is not None]
        if specs and type(specs[0]) is not OptionalSpec:
            return None
        return ElementsSpec.most_specific_common_supertype(specs[0], specs[1:]) if specs else self

    def _from_components(self, components: Tensor) -> Optional:
        return Optional(components, self._element_spec)
