"""`tf.gradients` and `tf.hessians`, which need no tape: they walk back through a traced tensor's history."""

from typing import Any

from tf2jax_ctrl._autodiff.backprop import backpropagate
from tf2jax_ctrl._autodiff.sources import UnconnectedGradients, derivative_for, wants_zeros, zeros_for
from tf2jax_ctrl._autodiff.tape import basis
from tf2jax_ctrl._control.mapping import map_lanes
from tf2jax_ctrl._control.running import Loop
from tf2jax_ctrl._core import kernels, origins
from tf2jax_ctrl._core.context import context, require_jax
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import listed
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.variable import Variable


class OriginsNeeded(Exception):
    """A `tf.function` that runs op by op must start again, and keep each tensor's history."""


def _key(source: Any) -> Any:
    if not isinstance(source, Variable):
        return resolve(convert_to_tensor(source))
    return source._cell if context.frame is None else context.frame.handles.get(source._cell, object())


def _history(targets: list[Tensor]) -> list[Any]:
    require_jax("tf.gradients")
    if not (context.graph or context.frame):
        raise RuntimeError(
            "tf.gradients is not supported when eager execution is enabled. Use tf.GradientTape."
        )
    if not context.keep_origins:
        raise OriginsNeeded
    frame = context.frame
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
    pairs = [(resolve(convert_to_tensor(y)), seed) for y, seed in zip(targets, given)]
    targets = [y for y, _ in pairs if y.dtype._differentiable]
    seeds = [derivative_for("An item of grad_ys", seed, y) for y, seed in pairs if y.dtype._differentiable]
    constants = [] if stop_gradients is None else [_key(t) for t in listed(stop_gradients)]
    found = backpropagate(_history(targets), targets, seeds, [_key(x) for x in sources], constants)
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
        nodes, key, shape = _history([slope]), _key(x), tuple(slope.shape)

        def lane(index: Tensor, _: Any) -> Tensor:
            seed = apply(basis, index, shape=shape, axis=0, dtype=slope.dtype)
            (found,) = backpropagate(nodes, [slope], [seed], [key])
            return zeros_for(slope) if found is None else found

        rows = map_lanes(Loop("hessians", None, progress=False), lane, [], slope._value.size)
        return apply(kernels.reshape, rows, shape=shape + shape)

    return [
        hessian(x, slope) for x, slope in zip(listed(xs), gradients(ys, xs, unconnected_gradients="zero"))
    ]
