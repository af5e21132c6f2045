"""How an op is written: by a rule that calls `raw` for TensorFlow's ops, and other ops of this package.

A rule is recorded like any function, and what it records is then written in its turn. So an op with no
counterpart is written by those that it is made of.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import graph_being_recorded
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import Effects, F, OpDef
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._graph.node import signature_of_op
from tf2jax_ctrl._library.raw_ops.calls import typed_inputs
from tf2jax_ctrl._library.raw_ops.rules import COUNTERPARTS
from tf2jax_ctrl._library.raw_ops.schemas import REQUIRED, normalized, schema_of
from tf2jax_ctrl._ops.math import cast

WRITERS: dict[str, Callable[..., Any]] = {}  # by the name of the op


@dataclasses.dataclass(frozen=True)
class Attrs:
    """Keeps a node from looking for tensors among them."""

    values: Mapping[str, Any]


def _never_runs(op: str, inputs: list[Any], attrs: Attrs) -> None:
    raise AssertionError("a raw node is only ever written")


RAW = OpDef("Raw", _never_runs)


def _converted(value: Any, dtype: DType | None, hint: Any = None) -> Any:
    if dtype is dtypes.resource:
        return value
    tensor = convert_to_tensor(value, dtype_hint=dtype or (None if hint is REQUIRED else hint))
    return cast(tensor, dtype) if dtype and tensor.dtype.is_integer and dtype.is_integer else tensor


def raw(op: str, /, *inputs: Any, like: Any = None, **given: Any) -> Any:
    """Records one of TensorFlow's ops. Gives its output, or a list if it may have several.

    Their shapes are unknown, unless `like` has that of the first.
    """
    schema = schema_of(op)
    attrs = {key: normalized(schema.attrs[key].kind, x) for key, x in given.items() if x is not None}
    tensors = typed_inputs(schema, inputs, attrs, _converted)
    kinds = [x for output in schema.outputs for x in schema.dtypes_of(output, schema.defaults | attrs)]
    types = [
        (like.shape if like is not None and not k else TensorShape(None), x) for k, x in enumerate(kinds)
    ]
    effects = Effects.EXTERNAL if schema.is_stateful else Effects.NONE
    arguments = {"op": op, "inputs": tensors, "attrs": Attrs(attrs)}
    outputs = graph_being_recorded().add(RAW, arguments, types, None, effects)
    return outputs[0] if len(schema.outputs) == 1 and not schema.is_list(schema.outputs[0]) else outputs


def writes(*names: str) -> Callable[[F], F]:
    """Decorates the rule for these ops. It gets those of the op's arguments that it has parameters for."""

    def add(fn: F) -> F:
        WRITERS.update(dict.fromkeys(names, fn))
        return fn

    return add


def writers(prefix: str = "", /, **functions: Callable[..., Any]) -> None:
    WRITERS.update({prefix + name: fn for name, fn in functions.items()})


def _require_defaults(op: OpDef, arguments: Mapping[str, Any], honoured: Any) -> None:
    for key, parameter in signature_of_op(op).parameters.items():
        value = arguments[key]
        is_plain = not isinstance(value, Operand) and not hasattr(value, "__array__")
        is_empty = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) and not value
        if key not in (*honoured, "name") and not is_empty and not (is_plain and value == parameter.default):
            raise NotImplementedError(f"it has {key}={value!r}")


def lowered(op: OpDef, given: Mapping[str, Any], result: DType | None, is_static: bool) -> Any:
    """Calls the op's rule. `result` is the dtype of its first output."""
    bound = inspect.BoundArguments(signature_of_op(op), dict(given))  # type: ignore[arg-type]
    bound.apply_defaults()
    arguments = bound.arguments
    if (rule := WRITERS.get(op.name)) is not None:
        available = {**arguments, "result": result, "definition": op}
        taken = [key for key in inspect.signature(rule).parameters if key in available]
        _require_defaults(op, arguments, taken)
        return rule(**{key: available[key] for key in taken})
    if (counterpart := COUNTERPARTS.get(op)) is not None:
        _require_defaults(op, arguments, [*counterpart.inputs, *counterpart.attrs.values()])
        attrs = {key: arguments[parameter] for key, parameter in counterpart.attrs.items()}
        schema = schema_of(counterpart.name)
        # Python numbers take the result's dtype, where the op's inputs share it.
        if schema.outputs and schema.outputs[0].type in schema.attrs:
            attrs[schema.outputs[0].type] = result
        return raw(counterpart.name, *(arguments[key] for key in counterpart.inputs), **attrs)
    if is_static or not callable(op.shape):  # its own Python may come to ops that can be written
        return op.run(*bound.args, **bound.kwargs)
    raise NotImplementedError("TensorFlow's graphs have no such op")
