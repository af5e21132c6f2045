"""`tensorflow.python.framework.type_spec`."""

from tf2jax_ctrl._core.structure.composites import type_spec_from_value
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TypeSpec

__all__ = ["BatchableTypeSpec", "TypeSpec", "type_spec_from_value"]
