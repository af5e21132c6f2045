"""`tf.GradientTape`."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.op import Indices, Taped
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.static import static_ints
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops import math as ops
from tf2jax_ctrl._ops.shape_rules import partial
from tf2jax_ctrl._program.autodiff.backprop import ran_on_numpy
from tf2jax_ctrl._program.autodiff.recorded import gradients_of
from tf2jax_ctrl._program.autodiff.recorder import Recorder
from tf2jax_ctrl._program.autodiff.sources import (
    UnconnectedGradients,
    derivative_for,
    gradient_like,
    gradient_parts,
    joined_shape,
    shape_now,
    wants_zeros,
    zeros_for,
)
from tf2jax_ctrl._program.control import mapping
from tf2jax_ctrl._program.control.running import Loop


def _watched_in(leaf: Any) -> list[Any]:
    if not composites.is_composite(leaf):
        return [leaf]
    return [part for part in composites.flatten(leaf)[0] if part.dtype._differentiable]


class GradientTape(Recorder):
    """Records the ops in its block that depend on watched tensors or trainable Variables.

    A compiled loop, branch or `tf.function` is one op to it.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        super().__init__()
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._nodes: list[Taped] | None = []

    def __enter__(self) -> "GradientTape":
        if self._nodes is None:
            self.reset()
        return super().__enter__()

    def watch(self, tensor: Any) -> None:
        """Follows a tensor, a Variable, or a composite or nest of them, from now on."""
        keys = [self._key(part) for leaf in _nest.leaves(tensor) for part in _watched_in(leaf)]
        self._tracked.update({id(key): key for key in keys})

    def watched_variables(self) -> tuple[Variable, ...]:
        cells = [key for key in self._tracked.values() if isinstance(key, Cell)]
        return tuple(cell.owner for cell in sorted(cells, key=lambda cell: cell.serial))

    def reset(self) -> None:
        """Forgets all that was recorded and watched."""
        self._nodes, self._tracked, self._lost_at = [], {}, None

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leaves the ops of a block off this tape."""
        if not self._is_open:
            raise RuntimeError(
                "stop_recording needs a tape that is recording. Use it inside the tape's block."
            )
        with setting(recorders=tuple(r for r in context.recorders if r is not self)):
            yield

    def _record(self, node: Taped) -> None:
        source = node.inputs[0] if node.inputs else None
        if isinstance(source, Cell) and source.trainable and self._watches_variables:
            self._tracked[id(source)] = source
        super()._record(node)

    def _follow(self, node: Taped, wrt: Indices, affected: Indices) -> None:
        if self._nodes is not None:
            self._nodes.append(node)

    @filtered
    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets for each source, or None where there is no path."""
        if any(hasattr(type(x), "__composite_gradient__") for x in _nest.leaves((target, sources))):
            wholes, outline = _nest.flatten(sources)
            target, parts, seeds = gradient_parts((target, wholes, output_gradients))
            found = self.gradient(target, parts, seeds, unconnected_gradients)
            return outline.unflatten(map(gradient_like, wholes, found))
        zeros, (leaves, structure) = wants_zeros(unconnected_gradients), _nest.flatten(sources)
        if target is None:
            raise TypeError("GradientTape.gradient: the target is None. Pass a tensor or a nest of them.")
        targets = _nest.leaves(target)
        given = [None] * len(targets) if output_gradients is None else _nest.leaves(output_gradients)
        if len(given) != len(targets):
            raise ValueError(
                f"GradientTape.gradient: {len(given)} output_gradients for {len(targets)} targets."
            )
        pairs = [(t, seed) for t, seed in zip(targets, given) if t is not None and t.dtype._differentiable]
        with self._spending(leaves, sparse=True) as pull:
            seeds = [derivative_for("An output gradient", seed, t) for t, seed in pairs]
            found = pull([self._key(t) for t, _ in pairs], seeds)
        return structure.unflatten(zeros_for(s) if g is None and zeros else g for g, s in zip(found, leaves))

    @contextlib.contextmanager
    def _spending(self, sources: Sequence[Any], sparse: bool = False) -> Iterator[Any]:
        """Yields the map from targets and seeds to gradients. Success spends a plain tape."""
        if self._nodes is None:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients (or "
                "jacobians). Make it with persistent=True."
            )
        nodes, keys = list(self._nodes), [self._key(source) for source in sources]

        def pull(targets: Sequence[Any], seeds: Sequence[Tensor]) -> Any:
            # A target's gradient for itself needs no watching.
            own = set(map(id, targets))
            watched = [k if self._tracks(k) or id(k) in own else object() for k in keys]
            return gradients_of(nodes, targets, seeds, watched, sparse=sparse)

        self._warn_if_lost()
        with setting(recorders=tuple(r for r in context.recorders if r is not self or self._persistent)):
            yield pull
        if not self._persistent:
            self.__exit__()
            self._nodes = None
            self._tracked = {key: cell for key, cell in self._tracked.items() if isinstance(cell, Cell)}

    @filtered
    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivatives of `target` for each source, of shape `target.shape + source.shape`."""
        leaves, structure = _nest.flatten(sources)
        rows = self._rows(target, leaves, 0, unconnected_gradients, experimental_use_pfor)
        shapes = [joined_shape(shape_now(target), shape_now(source)) for source in leaves]
        return structure.unflatten(None if r is None else array.reshape(r, s) for r, s in zip(rows, shapes))

    @filtered
    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """The Jacobian of each `target[i]` for `source[i]`, where the rows do not affect one another."""
        ranks = [x.shape.rank for x in (target, source) if x.shape.rank is not None]
        if min(ranks, default=2) < 2 or not target.shape[:1].is_compatible_with(source.shape[:1]):
            raise ValueError(
                "batch_jacobian needs a target and a source of rank 2 or more with the same first dimension, "
                f"not shapes {target.shape} and {source.shape}."
            )
        wants_zeros(unconnected_gradients)
        (rows,) = self._rows(target, [source], 1, "zero", experimental_use_pfor)
        first, rest = shape_now(target), shape_now(source)[1:]
        rows = array.reshape(rows, [count_of(first[1:]), first[0], count_of(rest)])
        return array.reshape(array.transpose(rows, [1, 0, 2]), joined_shape(first, rest))

    def _rows(self, target: Any, sources: list[Any], axis: int, unconnected: Any, at_once: bool) -> list[Any]:
        """The gradients for each element of the target from `axis` on, stacked."""
        zeros, key, shape = wants_zeros(unconnected), self._key(target), shape_now(target)
        count, found = count_of(shape[axis:]), [None] * len(sources)
        with self._spending(sources) as pull:

            def lane(index: Tensor, _: Any) -> Any:
                return pull([key], [basis(index, shape, axis, target.dtype)])

            if target.dtype._differentiable:
                run = mapping.map_lanes if at_once or context.trace else mapping.in_turn
                loop, nodes = Loop("jacobian", None, progress=False), self._nodes or ()
                if context.trace is None and all(map(ran_on_numpy, nodes)):
                    loop.lane_cost = 2 * len(nodes)
                found = run(loop, lane, [], count)
        return [zeros_for(s, count) if rows is None and zeros else rows for rows, s in zip(found, sources)]


def count_of(shape: Any) -> Any:
    return math.prod(shape) if isinstance(shape, list) else ops.reduce_prod(shape)


def _basis(xp: Namespace, index: Array, *, shape: tuple[int, ...], axis: int, dtype: Any) -> Array:
    chosen = xp.arange(math.prod(shape[axis:])).reshape(shape[axis:]) == index
    return xp.broadcast_to(chosen, shape).astype(dtype._numpy)


def _basis_spec(index: Tensor, shape: Any, axis: int, dtype: Any) -> TensorSpec:
    return TensorSpec(partial(shape), dtype)


@operation("jacobian.basis", shape=_basis_spec)
def basis(index: Tensor, shape: Any, axis: int, dtype: Any) -> Tensor:
    """Zeros, with a one at this flat index of the axes from `axis` on."""
    return apply(_basis, index, shape=static_ints("jacobian", "the shape", shape), axis=axis, dtype=dtype)
