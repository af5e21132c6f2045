"""Nests of specs and Python values, to and from StructuredValue messages."""

import collections
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import nest, spec_names
from tf2jax_ctrl._core.structure.extension import ExtensionTypeSpec
from tf2jax_ctrl._core.structure.specs import BoundedTensorSpec, TensorSpec
from tf2jax_ctrl._library.io.tensor_protos import make_ndarray, to_proto
from tf2jax_ctrl._library.saved_model.messages import MESSAGES, dtype_from, shape_from, shape_to
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlicesSpec
from tf2jax_ctrl._ops.ragged.spec import RaggedTensorSpec
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec

_SPECS: dict[int, Any] = {1: SparseTensorSpec, 2: IndexedSlicesSpec, 3: RaggedTensorSpec}
_REGISTERED, _EXTENSION = 12, 13  # the classes of specs that are known by a name
_SCALARS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """Stands for a kind of value that is not provided, so that only the function that has it fails."""

    kind: str


@functools.lru_cache(maxsize=1024)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)  # it takes nothing but identifiers


def decoded(proto: Any) -> Any:
    kind = proto.WhichOneof("kind")
    if kind is None:
        return Unreadable("a value of an unknown kind")
    value = getattr(proto, kind)
    match kind:
        case "none_value":
            return None
        case "list_value":
            return list(map(decoded, value.values))
        case "tuple_value":
            return tuple(map(decoded, value.values))
        case "dict_value":
            return {key: decoded(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            cls = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return cls(*(decoded(pair.value) for pair in value.values))
        case "tensor_spec_value":
            return TensorSpec(shape_from(value.shape), dtype_from(value.dtype), value.name or None)
        case "bounded_tensor_spec_value":
            bounds = make_ndarray(value.minimum), make_ndarray(value.maximum)
            return BoundedTensorSpec(
                shape_from(value.shape), dtype_from(value.dtype), *bounds, value.name or None
            )
        case "type_spec_value" if value.type_spec_class in _SPECS:
            return _SPECS[value.type_spec_class](*decoded(value.type_state))
        case "type_spec_value" if value.type_spec_class_name in spec_names.NAME_TO_TYPE_SPEC:
            return spec_names.lookup(value.type_spec_class_name)._deserialize(decoded(value.type_state))
        case "type_spec_value":
            return Unreadable(f"a {value.type_spec_class_name} (define its class before loading)")
        case "tensor_shape_value":
            return shape_from(value)
        case "tensor_dtype_value":
            return dtype_from(value)
        case "tensor_value" | "numpy_value":
            return make_ndarray(value)
    return value


def _class_of(spec: Any) -> dict[str, Any]:
    """The fields that say which kind of composite a spec is for. It is empty if a file cannot say that."""
    for number, cls in _SPECS.items():
        if isinstance(spec, cls):
            return {"type_spec_class": number, "type_spec_class_name": type(spec).__name__}
    if (name := spec_names.TYPE_SPEC_TO_NAME.get(type(spec))) is None:
        return {}
    number = _EXTENSION if isinstance(spec, ExtensionTypeSpec) else _REGISTERED
    return {"type_spec_class": number, "type_spec_class_name": name}


def encoded(value: Any) -> Any:
    """Raises TypeError for a value that a SavedModel cannot hold."""
    message = MESSAGES["StructuredValue"]
    if value is None:
        return message(none_value={})
    if type(value) in _SCALARS:
        return message(**{_SCALARS[type(value)]: value})
    if isinstance(value, TensorSpec):
        shape, dtype = shape_to(value.shape), value.dtype.as_datatype_enum
        spec = {"name": value.name or "", "shape": shape, "dtype": dtype}
        if isinstance(value, BoundedTensorSpec):
            bounds = {"minimum": to_proto(value.minimum), "maximum": to_proto(value.maximum)}
            return message(bounded_tensor_spec_value=spec | bounds)
        return message(tensor_spec_value=spec)
    if spec := _class_of(value):
        parts = {"type_state": encoded(value._serialize()), "num_flat_components": len(specs_in(value))}
        return message(type_spec_value=spec | parts)
    if isinstance(value, TensorShape):
        return message(tensor_shape_value=shape_to(value))
    if isinstance(value, DType):
        return message(tensor_dtype_value=value.as_datatype_enum)
    if isinstance(value, np.ndarray | np.generic):
        return message(numpy_value=to_proto(np.asarray(value)))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = [{"key": key, "value": encoded(item)} for key, item in zip(value._fields, value)]
        return message(named_tuple_value={"name": type(value).__name__, "values": pairs})
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return message(dict_value={"fields": {key: encoded(item) for key, item in value.items()}})
    if isinstance(value, list | tuple):
        field = "list_value" if isinstance(value, list) else "tuple_value"
        return message(**{field: {"values": list(map(encoded, value))}})
    raise TypeError(
        f"A SavedModel cannot hold the argument or result {value!r}. Use tensors, sparse and ragged tensors, "
        "extension types that set `__name__`, numbers, strings and None, in lists, tuples and dicts with "
        "string keys."
    )


def specs_in(structure: Any) -> list[TensorSpec]:
    """A spec for each tensor, also inside composites, in the order in which a saved function has them."""
    return [leaf for leaf in nest.flatten(structure, expand_composites=True) if isinstance(leaf, TensorSpec)]


def filled(structure: Any, values: list[Any]) -> Any:
    """`structure`, with these values for its `specs_in`."""
    given = iter(values)
    leaves = [next(given) if isinstance(x, TensorSpec) else x for x in nest.flatten(structure, True)]
    return nest.pack_sequence_as(structure, leaves, True)
