"""`tf.autodiff.ForwardAccumulator`."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.context import context, runtime, setting, tracing
from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.funnel import call
from tf2jax_ctrl._core.op import IDENTITY, Application, Indices, Taped, listed
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl._ops.gradient_rules.table import Rows
from tf2jax_ctrl._ops.gradient_rules.tools import dense, spread
from tf2jax_ctrl._program.autodiff.backprop import by_rule, rule_of, rules_apply
from tf2jax_ctrl._program.autodiff.recorded import Eager, Path, applications_in, type_of_key, zeros_for_key
from tf2jax_ctrl._program.autodiff.recorder import Recorder
from tf2jax_ctrl._program.autodiff.sources import UnconnectedGradients, derivative_for, wants_zeros, zeros_for
from tf2jax_ctrl._program.autodiff.tape import GradientTape


class ForwardAccumulator(Recorder):
    """Pushes `tangents` of `primals` forward through the ops in its block."""

    _runs_ops = True

    def __init__(self, primals: Any, tangents: Any) -> None:
        super().__init__()
        self._tangents: dict[int, Tensor] = {}
        self._nodes: list[Taped] = []  # of a graph, which are pushed through only as it runs
        self._watching: dict[int, tuple[Any, ...]] = {}  # for their outputs, who would see the tangent's ops
        leaves, structure = _nest.flatten(primals)
        try:
            directions = structure.match(tangents, shallow=True)
        except _nest.Mismatch as mismatch:
            raise ValueError(
                f"ForwardAccumulator: tangents must be nested as primals is, but {mismatch}."
            ) from None
        for primal, tangent in zip(leaves, directions):
            key = self._key(primal)
            if self._tracks(key):
                raise ValueError(
                    "ForwardAccumulator: a tensor is among the primals twice. Add up its tangents."
                )
            self._tracked[id(key)], self._tangents[id(key)] = (
                key,
                derivative_for("A tangent", tangent, primal),
            )

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The tangent of each of these tensors, or None where it depends on no primal."""
        zeros = wants_zeros(unconnected_gradients)
        self._warn_if_lost()

        def tangent(leaf: Any) -> Tensor | None:
            key = self._key(leaf)
            found = self._recorded(key) if id(key) in self._watching else self._tangents.get(id(key))
            return zeros_for(leaf) if found is None and zeros else found

        return _nest.map_leaves(tangent, primals)

    def _follow(self, node: Any, wrt: Indices, affected: Indices) -> None:
        # Tapes and outer accumulators see the ops that give the tangents, which is what gives higher orders.
        place = context.recorders.index(self) if self in context.recorders else len(context.recorders)
        watching = tuple(r for k, r in enumerate(context.recorders) if k < place or not r._runs_ops)
        if type(node.outputs[0]) is GraphTensor:
            self._nodes.append(node)
            self._watching.update((id(node.outputs[j]), watching) for j in affected)
            return
        tangents = [self._tangents[id(node.inputs[i])] for i in wrt]
        if node.op is not IDENTITY:
            with setting(recorders=watching):
                tangents = _pushed(node, wrt, affected, tangents)
        self._tangents.update(zip((id(node.outputs[j]) for j in affected), tangents))

    def _recorded(self, target: Tensor) -> Tensor:
        """The node of a graph that gives the tangent of `target`."""
        primals = [self._tracked[key] for key in self._tangents]
        path = Path(self._nodes, primals, [target])
        primals = [primal for primal in primals if id(primal) in path.reached]
        tangents = [self._tangents[id(primal)] for primal in primals]

        arguments, tensors = (
            {"target": target, "sources": primals, "tangents": tangents},
            path.tensors(tangents),
        )
        with setting(recorders=self._watching[id(target)]):
            return path.add_node(
                JVP, arguments, [type_of_key(target)], tensors, [frozenset(range(len(tensors)))]
            )[0]


def _run_jvp(
    logs: list[Any], target: Tensor, sources: list[Any], tangents: list[Tensor], eager: Eager | None
) -> Tensor:
    accumulator = ForwardAccumulator([], [])
    accumulator._trace_state = runtime().trace_state() if tracing() else None
    for source, tangent in zip(sources, tangents):
        accumulator._tracked[id(source)], accumulator._tangents[id(source)] = source, tangent
    for application in applications_in(logs, eager):
        accumulator._record(application)
    pushed = accumulator._tangents.get(id(target))
    return zeros_for_key(target) if pushed is None else pushed


JVP = register(OpDef("Tangent", _run_jvp))


def _pushed(node: Application, wrt: Indices, affected: Indices, tangents: list[Tensor]) -> list[Tensor]:
    """The tangents of the outputs `affected`, from those of the inputs `wrt`."""
    if (backward := node.backward) is not None:
        return _transposed(node, affected, tangents, lambda g: list(map(backward(g).__getitem__, wrt)))
    if not (rules_apply() and (rule := rule_of(node))):
        return call(node.op.jvp(len(node.inputs), wrt, affected), [*node.inputs, *tangents])
    if rule.push is None:

        def pull(cotangents: list[Any]) -> list[Any]:
            found = zip(wrt, by_rule(rule, node, wrt, cotangents))
            return [dense([g], node.inputs[i]._value.shape) if isinstance(g, Rows) else g for i, g in found]

        return _transposed(node, affected, tangents, pull)
    given = dict(zip(wrt, tangents))
    found = listed(rule.push(node, [given.get(i) for i in range(len(node.inputs))]))
    pairs = [(found[j], node.outputs[j]) for j in affected]
    return [zeros_like(y) if t is None else spread(t, y._value.shape) for t, y in pairs]


def _transposed(
    node: Application, affected: Indices, tangents: list[Tensor], pull: Callable[[list[Any]], list[Any]]
) -> list[Tensor]:
    """A gradient is linear in its cotangents, so its own gradient is the forward derivative."""
    cotangents = [zeros_like(y) if y.dtype._differentiable else None for y in node.outputs]
    sources = [cotangents[j] for j in affected]
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        gradients = pull(list(cotangents))
    return tape.gradient(gradients, sources, tangents, "zero")
