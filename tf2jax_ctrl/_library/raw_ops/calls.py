"""The functions of `tf.raw_ops`, made from the table."""

import collections
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand, Reference
from tf2jax_ctrl._graph.host import Handle
from tf2jax_ctrl._library.raw_ops.schemas import REQUIRED, Schema, normalized
from tf2jax_ctrl._library.raw_ops.table import Rule, has_dtype


def _converted(value: Any, dtype: DType | None, hint: Any = None) -> Any:
    if dtype is dtypes.resource or dtype is dtypes.variant:  # a Variable, a table or a list
        return (
            value.deref()
            if isinstance(value, Reference)
            else value.target
            if type(value) is Handle
            else value
        )
    if isinstance(value, Operand) or dtype is None:
        return convert_to_tensor(value, dtype_hint=None if hint is REQUIRED else hint)
    return convert_to_tensor(value, dtype)


def typed_inputs(
    schema: Schema, inputs: Sequence[Any], attrs: dict[str, Any], convert: Callable[..., Any] = _converted
) -> list[Any]:
    """Converts the inputs, and adds to `attrs` the dtypes and lengths that follow from them.

    A Python value takes the dtype of a tensor that shares its attribute.
    """
    groups = [list(x) if schema.is_list(argument) else [x] for argument, x in zip(schema.inputs, inputs)]
    for argument, group in zip(schema.inputs, groups):
        if argument.type in schema.attrs and not schema.has_type_list(argument):
            for leaf in _nest.leaves(group):
                if isinstance(leaf, Operand):
                    attrs.setdefault(argument.type, leaf.dtype)
    results = []
    for argument, group in zip(schema.inputs, groups):
        if schema.has_type_list(argument):
            tensors = [convert(x, None) for x in group]
            attrs[argument.type] = [tensor.dtype for tensor in tensors]
        elif argument.type in schema.attrs:
            tensors = []
            for x in group:
                tensors.append(convert(x, attrs.get(argument.type), schema.attrs[argument.type].default))
                attrs.setdefault(argument.type, tensors[-1].dtype)
        else:
            tensors = [convert(x, dtypes.as_dtype(argument.type)) for x in group]
        if argument.count_attr:
            attrs[argument.count_attr] = len(tensors)
        results.append(tensors if schema.is_list(argument) else tensors[0])
    return results


def _check_dtypes(schema: Schema, inputs: Sequence[Any], attrs: dict[str, Any]) -> None:
    for argument, group in zip(schema.inputs, inputs):
        for x, dtype in zip(
            group if schema.is_list(argument) else [group], schema.dtypes_of(argument, attrs)
        ):
            if dtype not in (dtypes.resource, dtypes.variant) and not has_dtype(x, dtype):
                raise invalid_argument(
                    f"{schema.name}: {argument.name} must be {dtype.name}, not {x.dtype.name}. Use tf.cast."
                )


# The parameters that TensorFlow's Python names otherwise than its graphs do.
_AXES = dict.fromkeys(["reduction_indices", "dim", "split_dim", "squeeze_dims"], "axis")
_RENAMED = {
    "ReduceJoin": {"reduction_indices": "reduction_indices"},
    "Select": {"t": "x", "e": "y"},
    "Where": {"input": "condition"},
}


def function_for(rule: Rule) -> Callable[..., Any]:
    schema, kind = rule.schema, inspect.Parameter.POSITIONAL_OR_KEYWORD
    renamed = _AXES | _RENAMED.get(schema.name, {})
    given = {key: attr for key, attr in schema.attrs.items() if key not in schema.inferred}
    required = [*(x.name for x in schema.inputs), *(key for key, x in given.items() if x.default is REQUIRED)]
    optional = {key: x.default for key, x in given.items() if x.default is not REQUIRED} | {"name": None}
    signature = inspect.Signature(
        [inspect.Parameter(renamed.get(key, key), kind) for key in required]
        + [inspect.Parameter(renamed.get(key, key), kind, default=value) for key, value in optional.items()]
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        if args:
            raise TypeError(f"{schema.name} only takes keyword args: {list(signature.parameters)}.")
        arguments = signature.bind(**kwargs).arguments
        attrs = {
            key: normalized(attr.kind, value)
            for key, attr in given.items()
            if (value := arguments.get(renamed.get(key, key))) is not None
        }
        inputs = typed_inputs(schema, [arguments[renamed.get(x.name, x.name)] for x in schema.inputs], attrs)
        attrs = schema.defaults | attrs
        _check_dtypes(schema, inputs, attrs)
        outputs = schema.grouped(schema.outputs, rule(inputs, attrs), attrs)
        if len(outputs) < 2:
            return outputs[0] if outputs else None
        return result_class(*outputs)

    names = [output.name for output in schema.outputs]
    result_class: Any = len(names) > 1 and collections.namedtuple(schema.name, names)  # type: ignore[misc]
    call.__name__ = call.__qualname__ = schema.name
    call.__doc__, call.__signature__ = f"TensorFlow's op {schema.name}.", signature  # type: ignore[attr-defined]
    return call
