"""Reverse mode over recorded nodes. Each step goes through the funnel, so outer tapes record it too.

An op that ran on NumPy steps back by its rule, which costs no compile. Any other takes JAX's derivative.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core import kernels, tier
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import NeedsJaxError, context, setting
from tf2jax_ctrl._core.convert import convert_to_tensor, zeros_like
from tf2jax_ctrl._core.funnel import apply, call
from tf2jax_ctrl._core.op import IDENTITY, Application, Indices, Taped, depends_on, listed
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array import IndexedSlices
from tf2jax_ctrl._ops.gradient_rules import rule_for
from tf2jax_ctrl._ops.gradient_rules.table import Rows, Rule
from tf2jax_ctrl._ops.gradient_rules.tools import dense, summed_to
from tf2jax_ctrl._program.autodiff import sparse


class _Sums:
    """The gradient so far of each tensor or cell."""

    def __init__(self) -> None:
        self._whole: dict[int, Tensor] = {}
        self._rows: dict[int, list[Rows]] = {}
        self._slices: dict[int, list[tuple[int, IndexedSlices]]] = {}  # each with its node's serial
        self.walked: list[Application] = []

    def add(self, receiver: Any, gradient: Tensor | Rows | IndexedSlices | None, serial: int = 0) -> None:
        if isinstance(gradient, Tensor):
            earlier = self._whole.get(id(receiver))
            self._whole[id(receiver)] = gradient if earlier is None else apply(kernels.add, earlier, gradient)
        elif isinstance(gradient, Rows):
            self._rows.setdefault(id(receiver), []).append(gradient)
        elif gradient is not None:
            self._slices.setdefault(id(receiver), []).append((serial, gradient))

    def get(self, receiver: Any, keep: bool = True) -> Any:
        """It is IndexedSlices only if every part is."""
        key = id(receiver)
        if self._rows and (parts := self._rows.pop(key, None)):
            self.add(receiver, dense(parts, receiver._value.shape))
        if self._slices and (slices := self._slices.pop(key, None)):
            if len(slices) > 1 and key not in self._whole:
                turns = sparse.breadth_first(self.walked)
                slices.sort(key=lambda part: turns[part[0]])
            shape = (receiver.value if isinstance(receiver, Cell) else receiver._value).shape
            total = sparse.joined([part for _, part in slices], shape)
            if key not in self._whole:
                self._slices.update({key: [(slices[0][0], total)]} if keep else {})
                return total
            self.add(receiver, convert_to_tensor(total))
        return self._whole.get(key) if keep else self._whole.pop(key, None)


def backpropagate(
    nodes: Sequence[Application],
    targets: Sequence[Any],
    seeds: Sequence[Tensor],
    sources: Sequence[Any],
    constants: Sequence[Any] = (),
    tables: Sequence[Any] = (),
) -> list[Any]:
    """The gradient for each source, a tensor or a cell, or None where no target depends on it.

    `nodes` are in the order in which they ran. No gradient passes back through `constants`. The gradients of
    `tables`, which are among the sources, may be IndexedSlices.
    """
    varying, stopped = depends_on(nodes, sources, constants), set(map(id, constants))
    sums, wanted, eager = _Sums(), set(map(id, sources)), rules_apply()
    carriers = sparse.carriers(nodes, tables) if tables and any(map(sparse.may_make, nodes)) else set()
    for target, seed in zip(targets, seeds):
        sums.add(target, seed)
    for node in reversed(nodes):
        cotangents = {}
        for j, output in enumerate(node.outputs):
            key = id(output)
            if (
                key in varying
                and key not in stopped
                and (total := sums.get(output, key in wanted)) is not None
            ):
                cotangents[j] = total
        if cotangents and (wrt := varying_inputs(node, cotangents, varying)):
            if carriers:
                sums.walked.append(node)
                gradients = _pull_sparsely(node, wrt, cotangents, eager, carriers)
            else:
                gradients = _pull(node, wrt, cotangents, eager)
            for i, gradient in gradients:
                if type(gradient) is IndexedSlices and (
                    id(node.inputs[i]) not in carriers or node.depth > context.depth
                ):
                    gradient = convert_to_tensor(gradient)
                sums.add(node.inputs[i], gradient, node.serial)
    may_be_sparse = set(map(id, tables))
    return [sums.get(x) if id(x) in may_be_sparse else _dense(sums.get(x)) for x in sources]


def _dense(gradient: Any) -> Any:
    return convert_to_tensor(gradient) if type(gradient) is IndexedSlices else gradient


def _pull_sparsely(
    node: Application, wrt: Indices, cotangents: dict[int, Any], eager: bool, carriers: set[int]
) -> Iterable[tuple[int, Any]]:
    """`_pull`, with IndexedSlices for those inputs among `carriers` that can have them."""
    upstream, slices = cotangents.get(0), {}
    for i in (i for i in wrt if id(node.inputs[i]) in carriers):
        if sparse.can_make(node, i):
            slices[i] = sparse.of_gather(node, _dense(upstream))
        elif type(upstream) is IndexedSlices and sparse.can_pass(node, i):
            slices[i] = sparse.passed_back(node, i, upstream)
    rest = tuple(i for i in wrt if i not in slices)
    others = _pull(node, rest, {j: _dense(x) for j, x in cotangents.items()}, eager) if rest else ()
    return [*slices.items(), *others]


def varying_inputs(node: Taped, used: Iterable[int], varying: Container[int]) -> Indices:
    """The inputs whose ids are in `varying`, and that the outputs `used` have a derivative for."""
    wrt, reach = [i for i, value in enumerate(node.inputs) if id(value) in varying], node.reach
    return tuple(wrt if reach is None else [i for i in wrt if any(i in reach[j] for j in used)])


def rules_apply() -> bool:
    """Whether ops run at once, and may do so on NumPy."""
    return context.graph is None and tier.is_open()


def ran_on_numpy(node: Taped) -> bool:
    return node.kernel is not None and type(node.outputs[0]._value) is np.ndarray


def rule_of(node: Application) -> Rule | None:
    """The rule by which to differentiate a node, where `rules_apply`. Without one, JAX does it."""
    if ran_on_numpy(node) and (rule := rule_for(node.op.kernel)):
        return rule
    if not _config.on_jax():
        raise NeedsJaxError(
            f"{node.op.name} has no gradient on NumPy. Put its inputs under tf.stop_gradient, or run on JAX: "
            'set JAX_MODE=1, or use tf2jax_ctrl.use_backend("jax").'
        )
    return None


def _pull(
    node: Application, wrt: Indices, cotangents: dict[int, Tensor], eager: bool
) -> Iterable[tuple[int, Any]]:
    """Pairs of an input's number and its gradient."""
    if node.op is IDENTITY:
        return [(0, cotangents[0])]
    if node.backward is not None:
        found = node.backward([cotangents.get(j) for j in range(len(node.outputs))])
        return [(i, found[i]) for i in wrt]
    if eager and (rule := rule_of(node)):
        return zip(wrt, by_rule(rule, node, wrt, list(map(cotangents.get, range(len(node.outputs))))))
    used, count = tuple(cotangents), len(node.inputs)
    op, inputs = node.op.vjp(count, wrt, used), [*node.inputs, *cotangents.values()]
    pullback = node.pullback
    if pullback is None or not set(wrt) <= set(node.wrt) or node.outputs[0]._frame is not context.trace:
        return zip(wrt, call(op, inputs))

    def from_residuals(values: list[Any]) -> list[Any]:
        found = dict(zip(node.wrt, pullback(used, values[count:])))
        return [found[i] for i in wrt]

    return zip(wrt, call(op, inputs, from_residuals))


def by_rule(rule: Rule, node: Application, wrt: Indices, cotangents: list[Any]) -> list[Tensor | Rows]:
    """The gradients of the inputs `wrt`, from a cotangent or None for each output."""
    inputs = node.inputs
    if rule.pull is not None:
        found = rule.pull(node, wrt, cotangents)
    elif (restate := rule.restate) is not None:
        # One tensor may be two of the inputs, and each needs a gradient of its own.
        copies = {i: apply(kernels.identity, inputs[i]) for i in wrt}
        given, options = [copies.get(i, x) for i, x in enumerate(inputs)], node.op.options
        found = through(lambda: restate(*given, **options), list(copies.values()), cotangents)
    else:
        push, tangents = rule.push, [zeros_like(x) for x in inputs]
        assert push
        found = through(lambda: push(node, tangents), [tangents[i] for i in wrt], cotangents)
    return [_fitted(g, inputs[i]) for i, g in zip(wrt, found)]


def _fitted(gradient: Tensor | Rows | None, x: Tensor) -> Tensor | Rows:
    if gradient is None:
        return zeros_like(x)
    return gradient if isinstance(gradient, Rows) else summed_to(gradient, x._value.shape)


class _Nodes(list[Application]):
    """A recorder that keeps every node."""

    _runs_ops = False
    _record: Any = list.append
    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def _tracks(self, tensor: Any) -> bool:
        return False

    def _lose(self, tensor: Any) -> None:
        pass


def through(fn: Callable[[], Any], sources: Sequence[Tensor], seeds: Sequence[Any]) -> list[Tensor | None]:
    """The gradients of `sources`, for a seed or None on each of the tensors that `fn()` gives."""
    nodes = _Nodes()
    with setting(recorders=(*context.recorders, nodes)):
        results = listed(fn())
    pairs = [(y, seed) for y, seed in zip(results, seeds) if y is not None and seed is not None]
    seeds = [seed if seed.dtype is y.dtype else apply(kernels.cast, seed, dtype=y.dtype) for y, seed in pairs]
    return backpropagate(nodes, [y for y, _ in pairs], seeds, sources)
