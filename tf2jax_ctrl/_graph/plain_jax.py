"""Plain JAX calls on a graph's tensors.

A graph is recorded under a JAX trace that is otherwise empty. A tensor that goes into JAX code becomes a
tracer there, and a tracer that comes back becomes a node. When the trace ends, each such node gets the
equations that lead to its tracer.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.extend.core
import jax.numpy as jnp

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import jax_runtime, origins, pytrees
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.dtypes import BY_NUMPY
from tf2jax_ctrl._core.op import Flat, Op
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.shapes import shape_of
from tf2jax_ctrl._core.tensor import Array, Tensor
from tf2jax_ctrl._graph.node import Input, Node
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl.backend._jax import primitives

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.builder import GraphBuilder


pytrees.register(GraphTensor)


class PlainJax:
    def __init__(self, builder: "GraphBuilder") -> None:
        self._builder, self._parent = builder, context.graph
        self._outer_trace: Any = None
        self._given: dict[int, tuple[Tensor, Array]] = {}  # by the tensor's id
        self._taken: list[tuple[Array, Node]] = []
        builder.plain_jax = self

    def tracer_for(self, tensor: GraphTensor) -> Array:
        if tensor._known and not tensor.dtype._differentiable:
            return origins.evaluate(tensor)
        if id(tensor) not in self._given:
            with jax.extend.core.set_current_trace(self._outer_trace):
                tracer = jax.lax.optimization_barrier(jnp.zeros(tensor._value.shape, tensor._value.dtype))
            self._given[id(tensor)] = tensor, tracer
        return self._given[id(tensor)][1]

    def tensor_for(self, tracer: Array) -> GraphTensor:
        given = [tensor for tensor, _ in self._given.values()]
        node = self._unfilled(given, [(shape_of(tracer.shape), BY_NUMPY[tracer.dtype])])
        self._taken.append((tracer, node))
        return node.outputs[0]

    def _unfilled(self, inputs: list[Tensor], types: list[Any]) -> Node:
        with setting(recorders=()):
            return self._builder.add_jax(Op("jax", _too_early, closed=False), inputs, types)

    @jax_runtime.wide
    def around(self, record: Callable[[], None]) -> None:
        def inner() -> Flat:
            record()
            return [tracer for tracer, _ in self._taken]

        def outer() -> None:
            with jax.extend.core.take_current_trace() as trace:
                self._outer_trace = trace
            traced = jax.make_jaxpr(inner)()
            if self._taken or primitives.opened(traced).effects:
                finish.append(traced)

        finish: list[Any] = []
        jax.make_jaxpr(outer)()
        if finish:
            self._finish(primitives.opened(finish[0]), finish[0].consts)

    def _finish(self, jaxpr: Any, consts: Sequence[Any]) -> None:
        values = dict(zip(jaxpr.constvars, consts))
        effects = {id(eqn) for eqn in jaxpr.eqns if eqn.effects}
        left = set(effects)
        for (_, node), var in zip(self._taken, jaxpr.outvars):
            eqns = _leading_to(jaxpr, [var], set())
            own = effects.intersection(map(id, eqns))
            if not own <= left:
                raise _errors.DynamicShapeError(
                    "a JAX call with a side effect gives several tensors", node.site
                )
            left -= own
            self._fill(node, jaxpr, eqns, [var], values)
        if left:
            eqns = _leading_to(jaxpr, [], left)
            if effects.intersection(map(id, eqns)) - left:
                raise _errors.DynamicShapeError("JAX calls with side effects depend on one another")
            node = self._unfilled([], [])
            self._fill(node, jaxpr, eqns, [], values)

    def _fill(
        self, node: Node, jaxpr: Any, eqns: list[Any], outvars: list[Any], values: dict[Any, Any]
    ) -> None:
        read = {id(var) for eqn in eqns for var in eqn.invars} | set(map(id, outvars))
        constvars = [var for var in jaxpr.constvars if id(var) in read]
        effects = frozenset().union(*(eqn.effects for eqn in eqns))
        part = jaxpr.replace(constvars=constvars, eqns=eqns, outvars=outvars, effects=effects)
        consts = [self._source(values[var]) for var in constvars]

        def run(arrays: Flat) -> Flat:
            given = iter(arrays)
            filled = [x[1](next(given)) if isinstance(x, tuple) else x for x in consts]
            return list(jax.core.eval_jaxpr(part, filled))

        inputs = tuple(self._builder.capture(x[0]) for x in consts if isinstance(x, tuple))
        attrs = {
            "fn": Op("jax", run, closed=self._builder.closed),
            "inputs": [*map(Input, range(len(inputs)))],
        }
        node_effects = Effects.EXTERNAL if effects else Effects.NONE
        self._builder.replace(node, inputs=inputs, attrs=attrs, effects=node_effects, cost=len(eqns))

    def _source(self, const: Any) -> Any:
        """A constant of the jaxpr as it is, or the tensor that it comes from and how."""
        if not jax_runtime.is_tracer(const):
            return const
        for tensor, tracer in self._given.values():
            if tracer is const:
                return tensor, _same
        outer = self._parent.plain_jax if self._parent is not None and self._parent.is_current() else None
        if outer is None:
            self._builder.closed = False
            return const
        if jax.dtypes.issubdtype(const.dtype, jax.dtypes.prng_key):
            impl = jax.random.key_impl(const)
            return outer.tensor_for(jax.random.key_data(const)), lambda x: jax.random.wrap_key_data(
                x, impl=impl
            )
        return outer.tensor_for(const), _same


def _same(array: Array) -> Array:
    return array


def _too_early(values: Any) -> Any:
    raise _errors.DynamicShapeError("the result of a plain JAX call is needed while its function is traced")


def _leading_to(jaxpr: Any, outvars: Sequence[Any], also: set[int]) -> list[Any]:
    """The equations that these variables need, with those whose ids are in `also`."""
    needed, found = set(map(id, outvars)), []
    for eqn in reversed(jaxpr.eqns):
        if id(eqn) in also or any(id(var) in needed for var in eqn.outvars):
            found.append(eqn)
            needed.update(map(id, eqn.invars))
    return found[::-1]
