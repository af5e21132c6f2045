"""`tf.gradients` and `tf.hessians`, which need no tape: they walk back through a traced tensor's history."""

from typing import TYPE_CHECKING, Any, cast

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import history, origins
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.op import listed
from tf2jax_ctrl._core.operand import unwrapped
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._program.autodiff.recorded import gradients_of
from tf2jax_ctrl._program.autodiff.sources import (
    UnconnectedGradients,
    derivative_for,
    joined_shape,
    shape_now,
    wants_zeros,
    zeros_for,
)
from tf2jax_ctrl._program.autodiff.tape import basis, count_of
from tf2jax_ctrl._program.control.mapping import map_lanes
from tf2jax_ctrl._program.control.running import Loop

if TYPE_CHECKING:
    from tf2jax_ctrl._runtime.frame import Frame


def _key(source: Any) -> Any:
    source = unwrapped(source)
    if not isinstance(source, Variable):
        tensor = convert_to_tensor(source)
        return context.graph.original(tensor) if context.graph else resolve(tensor)
    if context.graph or context.trace is None:
        return source._cell
    return cast("Frame", context.trace).handles.get(source._cell, object())


def _nodes_behind(targets: list[Tensor]) -> list[Any]:
    """The nodes that the targets come from, and the captures between graphs, oldest first."""
    nodes: dict[int, Any] = {}
    pending = list(targets)
    while pending:
        if (
            type(value := pending.pop()) is GraphTensor
            and (node := value._link or value.op).serial not in nodes
        ):
            nodes[node.serial] = node
            pending += node.inputs
    return [nodes[serial] for serial in sorted(nodes)]


def _history(targets: list[Tensor]) -> list[Any]:
    if not (context.in_function or context.trace):
        raise RuntimeError(
            "tf.gradients is not supported when eager execution is enabled. Use tf.GradientTape."
        )
    if context.graph:
        return _nodes_behind(targets)
    if not _config.on_jax():
        return history.required().behind(targets)
    frame = context.trace
    return origins.ancestry(targets, lambda t: t._frame_input or t._frame is not frame)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Tensor | None]:
    """The gradient of the sum of `ys` for each of `xs`, inside `tf.function`.

    `gate_gradients` and `aggregation_method` are hints.
    """
    zeros, sources, targets = wants_zeros(unconnected_gradients), listed(xs), listed(ys)
    given = [None] * len(targets) if grad_ys is None else listed(grad_ys)
    if len(given) != len(targets):
        raise ValueError(f"gradients: {len(given)} grad_ys for {len(targets)} ys.")
    pairs = [(_key(convert_to_tensor(y)), seed) for y, seed in zip(targets, given)]
    targets = [y for y, _ in pairs if y.dtype._differentiable]
    seeds = [derivative_for("An item of grad_ys", seed, y) for y, seed in pairs if y.dtype._differentiable]
    constants = [] if stop_gradients is None else [_key(t) for t in listed(stop_gradients)]
    found = gradients_of(
        _history(targets), targets, seeds, [_key(x) for x in sources], constants, sparse=True
    )
    return [zeros_for(x) if g is None and zeros else g for g, x in zip(found, sources)]


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str | None = "hessians",
) -> list[Tensor]:
    """The Hessian of the sum of `ys` for each of `xs`, of shape `x.shape + x.shape`, inside `tf.function`."""

    def hessian(x: Any, slope: Any) -> Tensor:
        slope = _key(convert_to_tensor(slope))
        nodes, key, shape = _history([slope]), _key(x), shape_now(slope)

        def lane(index: Tensor, _: Any) -> Tensor:
            seed = basis(index, shape, 0, slope.dtype)
            (found,) = gradients_of(nodes, [slope], [seed], [key])
            return zeros_for(slope) if found is None else found

        rows = map_lanes(Loop("hessians", None, progress=False), lane, [], count_of(shape))
        return array.reshape(rows, joined_shape(shape, shape))

    return [
        hessian(x, slope) for x, slope in zip(listed(xs), gradients(ys, xs, unconnected_gradients="zero"))
    ]
