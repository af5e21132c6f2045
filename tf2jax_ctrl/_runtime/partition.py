"""Where a graph breaks: into single nodes that run on the host, and the segments between them.

A derivative walks back through the logs of the nodes on its path. Within one segment it has their kernels.
Where a break parts it from them, it runs on the host too, and each compiled segment on its path is one op to
it. That op has a derivative only for what enters the segment, and through all that is inside. So the segments
must begin and end where the path does, end after each source, and leave out the nodes that the tape did not
see.
"""

import itertools
from collections.abc import Collection

from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._graph import ops, passes, slices
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.tensors import is_flow, is_static
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.interpreter import Instruction, Program


def needing_a_tape(program: Program, is_taped: bool, is_body: bool) -> set[int]:
    """The places of the nodes that a tape must see into, for a custom gradient or for IndexedSlices."""
    graph = program.graph
    written = {id(cell) for node in graph.nodes for cell in passes.written_cells(node)}
    lookups = slices.route_through(graph) if is_taped and (not is_body or graph.name == "branch") else ()

    def hides_a_gradient(node: Node) -> bool:
        """JAX would run a custom gradient in a compiled loop or branch at the wrong time."""
        if node.op is ops.CALL and not policy.control_flow([node]):
            return False
        late = passes.late_reads(node)
        return passes.needs_tape(node) or (bool(late) if is_taped else not written.isdisjoint(map(id, late)))

    return {
        place
        for place, each in enumerate(program.instructions)
        if each.node.serial in lookups
        or (is_taped and each.node.attrs.get("may_fail"))
        or (
            each.programs
            and (is_taped or (each.log and "grad_fn" not in each.node.attrs))
            and hides_a_gradient(each.node)
        )
    }


def partition(program: Program, breaks: Collection[int], is_body: bool) -> tuple[list[int], set[int]]:
    """The places where parts begin, with the end, and the places of the nodes that stand alone.

    In a body, or with any break, TensorArrays stay on the host, where a write is cheap.
    """
    instructions = program.instructions
    places = {slot: k for k, each in enumerate(instructions) for slot in (*each.outputs, each.log)}
    derivatives = {
        k: taken for k, each in enumerate(instructions) if (taken := passes.derivatives(each.node))
    }
    logs = {
        k: [places.get(program.slot_of(x)) for d in taken for x in d.logs] for k, taken in derivatives.items()
    }
    alone = {*breaks, *(k for k, each in enumerate(instructions) if Effects.HOST in each.node.effects)}
    alone.update(k for k in logs if None in logs[k])
    if alone or is_body:
        alone.update(
            k
            for k, each in enumerate(instructions)
            if any(map(is_flow, (*each.operands, *each.node.outputs)))
        )
    if is_body:
        outside = {id(x) for x in program.graph.captures if not is_static(x)}
        alone.update(k for k, each in enumerate(instructions) if _takes_a_part(each, outside))
    edges = {0, len(instructions)}
    while True:
        edges.update(alone, (k + 1 for k in alone))
        part = list(itertools.accumulate(k in edges for k in range(len(instructions))))
        parted = [
            k for k, path in logs.items() if k in alone or any(j is None or part[j] != part[k] for j in path)
        ]
        if not parted:
            return sorted(edges), alone
        for k in parted:
            del logs[k]
            alone.add(k)
            for derivative in derivatives[k]:
                _keep_apart(program, places, derivative, edges, alone)


def _takes_a_part(instruction: Instruction, outside: Collection[int]) -> bool:
    """Whether a body's node is like `xs[t]`, for `xs` of any length. The rest then compiles once for all."""
    return any(id(x) in outside for x in instruction.operands) and all(
        map(is_static, instruction.node.outputs)
    )


def _keep_apart(
    program: Program,
    places: dict[int | None, int],
    derivative: passes.Derivative,
    edges: set[int],
    alone: set[int],
) -> None:
    path = {places[slot] for x in derivative.logs if (slot := program.slot_of(x)) in places}
    if not path:
        return
    nodes, first, last = [each.node for each in program.instructions], min(path), max(path)
    edges.update(
        [first, last + 1],
        (places[slot] + 1 for x in derivative.marks if (slot := program.slot_of(x)) in places),
    )
    alone.update(k for k in path if passes.needs_tape(nodes[k]) or passes.late_reads(nodes[k]))
    if derivative.tables:  # the walk back must see each op on the way to a gather
        on_path = [nodes[k] for k in sorted(path)]
        used = {id(x) for node in on_path for x in node.inputs}
        ends = [x for node in on_path for x in node.outputs if id(x) not in used]
        serials = slices.route(on_path, derivative.tables, slices.forms_of(on_path, ends))
        alone.update(k for k in path if nodes[k].serial in serials)
    # A node that the tape did not see may lead from the path back into it.
    outer = [
        x
        for k in path
        for i in program.instructions[k].wrt
        if program.slot_of(x := nodes[k].inputs[i]) not in places
    ]
    varying = set(map(id, (*derivative.marks, *outer, *(x for k in path for x in nodes[k].outputs))))
    feeds = set[int]()
    for k in reversed(range(first, last + 1)):
        if k in path or not feeds.isdisjoint(map(id, nodes[k].outputs)):
            inputs = list(map(id, nodes[k].differentiable_inputs()))
            feeds.update(inputs)
            if k not in path and not varying.isdisjoint(inputs):
                alone.add(k)
