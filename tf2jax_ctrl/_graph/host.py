"""Host nodes: the one mechanism for all that compiled code cannot do, such as text, tables and files."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context, outside_traces, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, resolve

HANDLE = TensorSpec([], dtypes.resource)


class Handle(Tensor):
    """A scalar that stands for a Python object, such as an iterator, so that a graph can pass it around."""

    def __init__(self, target: Any) -> None:
        self._value, self.dtype, self.target = np.empty((), object), dtypes.resource, target

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape=(), dtype=resource, value={self.target!r}>"

    __str__ = __repr__


def on_host(
    label: str,
    fn: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    specs: Sequence[TensorSpec],
    stateful: bool = False,
) -> list[Tensor]:
    """Calls `fn` eagerly on the inputs' NumPy arrays, for one array for each spec. It has no gradient.

    In a graph that happens each time the graph runs, as a graph break. `specs` say what is known of the
    results until then. `fn` gets the object behind a Handle, and returns a plain object for the spec
    `HANDLE`. It must not write to its inputs. A call that is not `stateful` is dropped if its results are
    unused, and may be made early if its inputs are constants.
    """
    if (builder := context.graph) is not None:
        if not stateful and all(t._known and t.dtype is not dtypes.resource for t in inputs):
            # In a body, which may never run, a fault must wait until it does.
            with setting(graph=None), contextlib.suppress(*[_errors.OpError] * builder.is_body):
                return on_host(label, fn, inputs, specs)
        attrs = {
            "label": label,
            "fn": fn,
            "inputs": list(inputs),
            "specs": tuple(specs),
            "stateful": stateful,
        }
        effects = Effects.EXTERNAL if stateful else Effects.NONE
        return builder.add(HOST, attrs, [(s.shape, s.dtype) for s in specs], label, effects, sources=())
    inputs = [t if isinstance(t, Handle) or not t._traced else resolve(t) for t in inputs]
    if not can_run_op_by_op() and (stateful or not all(t._known for t in inputs)):
        raise _errors.DynamicShapeError(f"{label} runs on the host")
    values = [t.target if isinstance(t, Handle) else require_static(label, "an input", t) for t in inputs]
    if context.in_function or context.recorders or context.trace:
        with outside_traces():
            results = fn(*values)
    else:
        results = fn(*values)
    return [
        Handle(result) if spec.dtype is dtypes.resource else convert_to_tensor(result, spec.dtype)
        for result, spec in zip(results, specs, strict=True)
    ]


HOST = register(OpDef("Host", on_host, effects=Effects.HOST))
