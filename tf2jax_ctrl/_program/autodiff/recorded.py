"""Derivatives as steps of a graph.

While a graph is recorded, a tape sees its steps, and so knows at once which sources a target depends on.
The derivative itself is one more step. When the graph runs, the steps on its path keep a log of their real
ops, and the ordinary walk goes back over those.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.funnel import show
from tf2jax_ctrl._core.op import KernelOp, Node
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.nested import recording
from tf2jax_ctrl._graph.steps import Region, Step
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl._ops.array import zeros_like
from tf2jax_ctrl._program.autodiff.backprop import backpropagate

# From the real ops on the path, and the values of the step's other uses, to the derivatives.
Walk = Callable[[list[Node], list[Any]], Sequence[Any]]


class Path:
    """The nodes through which some targets depend on some sources."""

    def __init__(
        self,
        nodes: Sequence[Node],
        sources: Sequence[Any],
        targets: Sequence[Any],
        constants: Sequence[Any] = (),
    ) -> None:
        self.marks = [*sources, *constants]
        self.varying, stopped, taped = set(map(id, sources)), set(map(id, constants)), []
        for node in nodes:
            if wrt := tuple(
                i for i, t in enumerate(node.inputs) if id(t) in self.varying and t.dtype._differentiable
            ):
                affected = [j for j in node.affected(wrt) if id(node.outputs[j]) not in stopped]
                self.varying.update(id(node.outputs[j]) for j in affected)
                taped.append((node, wrt, affected))
        self.taped = [node for node, _, affected in taped if affected]
        self.reached = set(map(id, targets))
        self.links: list[
            tuple[Node, list[int], list[int]]
        ] = []  # each node, and its inputs and outputs in use
        for node, wrt, affected in reversed(taped):
            if used := [j for j in affected if id(node.outputs[j]) in self.reached]:
                reach = node.op.reach(node)
                inputs = [i for i in wrt if reach is None or any(i in reach[j] for j in used)]
                self.reached.update(id(node.inputs[i]) for i in inputs)
                self.links.append((node, inputs, used))
        self.links.reverse()

    def add_step(
        self,
        name: str,
        walk: Walk,
        uses: Sequence[Any],
        given: Sequence[Tensor],
        like: Sequence[Any],
        **fields: Any,
    ) -> Step:
        """Appends the step that calls `walk`. `given` are its seeds or tangents; its results are `like`."""
        graph = recording()
        assert graph is not None
        nodes = [node for node, _, _ in self.links]
        steps = [node for node in nodes if isinstance(node, Step)]
        for node, inputs, _ in self.links:
            if isinstance(node, Step):
                node.varying = [*node.varying, *(node.inputs[i] for i in inputs)]

        def run(values: list[Any]) -> Sequence[Any]:
            logs, logged = {}, iter(values)
            for node in nodes:
                log = next(logged) if isinstance(node, Step) else node
                logs[id(log)] = log if isinstance(log, list) else [log]
            return walk(
                _across_frames([node for log in logs.values() for node in log]), [_own(x) for x in logged]
            )

        used = {id(t): t for node in nodes for t in (*node.inputs, *node.outputs) if isinstance(t, Tensor)}
        used.update({id(t): t for t in map(graph.capture, given)})
        types = [(x.owner.shape if isinstance(x, Cell) else x.shape, x.dtype) for x in like]
        self.inputs = [t for t in used.values() if t.dtype._differentiable]
        return graph.add(
            name,
            run,
            [*steps, *uses],
            types,
            inputs=self.inputs,
            regions=[Region(steps, [node for node in self.taped if isinstance(node, Step)], self.marks)],
            weight=2 + 2 * sum(step.weight for step in steps),
            # A custom gradient may print, draw or assign.
            stateful=any(step.effects_in_gradient for step in steps),
            **fields,
        )

    def second_order_reach(
        self, targets: Sequence[Any], seeds: Sequence[Tensor], sources: Sequence[Any]
    ) -> list[frozenset[int]]:
        """For each source, the inputs of the gradient's step that its gradient has a derivative for."""
        numbers = {id(t): k for k, t in enumerate(self.inputs)}
        found: dict[int, set[int]] = {}

        def own(*tensors: Any) -> set[int]:
            return {numbers[id(t)] for t in tensors if id(t) in numbers}

        for target, seed in zip(targets, seeds):
            found.setdefault(id(target), set()).update(own(seed))
        for node, inputs, used in reversed(self.links):
            upstream = set().union(*(found.get(id(node.outputs[j]), ()) for j in used))
            for i in inputs:
                needs = _needed_for_gradient(node, i)
                found.setdefault(id(node.inputs[i]), set()).update(upstream, own(*needs))
        return [frozenset(found.get(id(source), ())) for source in sources]


# Kernels whose gradient for an input uses no input at all, and those for which it uses only the others.
_LINEAR = frozenset(
    [
        "identity",
        "add",
        "subtract",
        "negative",
        "add_n",
        "cast",
        "stack",
        "unstack",
        "reshape",
        "broadcast_to",
        "row",
        "concatenate",
        "slice",
        "transpose",
        "sum",
        "mean",
        "bias_add",
        "take",
        "gather_rows",
        "pad",
        "tile",
        "split",
    ]
)
_BILINEAR = frozenset({"multiply", "matmul", "matvec", "tensordot"})


def _needed_for_gradient(node: Node, i: int) -> Sequence[Any]:
    name = (
        node.op.name if isinstance(node.op, KernelOp) else getattr(node.op.kernel, "__name__", "").lstrip("_")
    )
    if name in _BILINEAR:
        return [t for k, t in enumerate(node.inputs) if k != i]
    return () if name in _LINEAR else [*node.inputs, *node.outputs]


def _across_frames(nodes: list[Node]) -> list[Node]:
    """With the nodes by which the traces under way have taken in tensors from outside."""
    frame, captures = context.frame, []
    while frame is not None and not isinstance(frame, Graph):
        taken = [inside for _, inside in frame.captures.values() if inside.dtype._differentiable]
        captures += [inside._node for inside in taken if inside._node is not None]
        frame = frame.parent
    return sorted([*captures, *nodes], key=lambda node: node.serial) if captures else nodes


def _own(value: Any) -> Any:
    return context.recording.capture(value) if context.recording and isinstance(value, Tensor) else value


def zeros_for_key(key: Any) -> Tensor:
    with setting(recorders=()):
        return zeros_like(key.read() if isinstance(key, Cell) else key)


def gradients_of(
    nodes: Sequence[Node],
    targets: Sequence[Any],
    seeds: Sequence[Tensor],
    sources: Sequence[Any],
    constants: Sequence[Any] = (),
) -> list[Tensor | None]:
    """`backpropagate`, or the step of a graph that will."""
    graph = recording()
    if graph is None:
        return backpropagate(nodes, targets, seeds, sources, constants)
    path, seeds = Path(nodes, sources, targets, constants), [graph.capture(seed) for seed in seeds]
    wanted = list({id(x): x for x in sources if id(x) in path.reached and not is_flow(x)}.values())
    if not wanted:
        return [None] * len(sources)
    pairs = [(target, seed) for target, seed in zip(targets, seeds) if id(target) in path.varying]
    stops = [x for x in constants if isinstance(x, Tensor | Cell)]
    targets, seeds, count = [target for target, _ in pairs], [seed for _, seed in pairs], len(pairs)

    def walk(nodes: list[Node], values: list[Any]) -> list[Tensor]:
        keys = values[2 * count : 2 * count + len(wanted)]
        found = gradients_of(
            nodes, values[:count], values[count : 2 * count], keys, values[2 * count + len(wanted) :]
        )
        return [zeros_for_key(key) if g is None else g for g, key in zip(found, keys)]

    outer, context.recorders = context.recorders, ()
    try:
        step = path.add_step("gradients", walk, [*targets, *seeds, *wanted, *stops], seeds, wanted)
    finally:
        context.recorders = outer
    step.op._reach = path.second_order_reach(targets, seeds, wanted)
    show(step)
    made = dict(zip(map(id, wanted), step.outputs))
    return [made.get(id(source)) for source in sources]
