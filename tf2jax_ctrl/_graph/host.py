"""Host nodes: the one mechanism for all that compiled code cannot do, such as text, tables and files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context, outside_traces
from tf2jax_ctrl._core.convert import convert_to_tensor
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
    name: str,
    fn: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    specs: Sequence[TensorSpec],
    stateful: bool = False,
) -> list[Tensor]:
    """Calls `fn` eagerly on the inputs' NumPy arrays, for one array for each spec. It has no gradient.

    In a graph that happens each time the graph runs, and cuts it. `specs` say what is known of the results
    until then. `fn` gets the object behind a Handle, and returns a plain object for the spec `HANDLE`. It
    must not write to its inputs. A call that is not `stateful` is dropped if its results are unused, and may
    be made early if its inputs are constants.
    """
    if (graph := context.recording) is not None:
        return graph.host(
            name, lambda *given: on_host(name, fn, given, specs, stateful), inputs, specs, stateful
        )
    inputs = [t if isinstance(t, Handle) or not t._traced else resolve(t) for t in inputs]
    if not can_run_op_by_op() and (stateful or not all(t._known for t in inputs)):
        raise _errors.DynamicShapeError(f"{name} runs on the host")
    values = [t.target if isinstance(t, Handle) else require_static(name, "an input", t) for t in inputs]
    if context.graph or context.recorders or context.frame:
        with outside_traces():
            results = fn(*values)
    else:
        results = fn(*values)
    return [
        Handle(result) if spec.dtype is dtypes.resource else convert_to_tensor(result, spec.dtype)
        for result, spec in zip(results, specs, strict=True)
    ]
