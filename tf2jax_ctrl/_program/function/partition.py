"""Where a graph is cut: into single steps that run on the host, and the pieces between them.

A derivative needs the real ops of the steps on its path. Within one piece it has them. Where a cut parts it
from them, it runs on the host too, and each compiled piece on its path is one op to it. That op has a
derivative only for what enters the piece, and through all that is inside, so the pieces must begin and end
where the tape did, end after each source, and leave out the steps that the tape did not see.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.steps import Region, Step
from tf2jax_ctrl._graph.tensors import GraphTensor, is_flow, is_static


def partition(graph: Graph, cuts: Collection[int], in_parts: bool) -> tuple[list[int], set[int]]:
    """The places where parts begin, with the end, and the places of the steps that stand alone.

    `cuts` are places too. With `in_parts` or any cut, TensorArrays stay on the host, where a write is cheap.
    """
    steps = graph.steps
    places = {id(x): k for k, step in enumerate(steps) for x in (step, *step.outputs)}
    logs = {
        k: [places.get(id(u)) for u in step.uses if isinstance(u, Step)]
        for k, step in enumerate(steps)
        if step.regions
    }
    alone = {*cuts, *(k for k, step in enumerate(steps) if step.cut), *(k for k in logs if None in logs[k])}
    if alone or in_parts:
        alone.update(k for k, step in enumerate(steps) if any(map(is_flow, (*step.uses, *step.outputs))))
    if in_parts:
        outside = {id(x) for x in graph.free if type(x) is GraphTensor and not is_static(x)}
        alone.update(k for k, step in enumerate(steps) if _takes_a_part(step, outside))
    edges = {0, len(steps)}
    while True:
        edges.update(alone, (k + 1 for k in alone))
        part = list(itertools.accumulate(k in edges for k in range(len(steps))))
        parted = [k for k, found in logs.items() if k in alone or any(part[j] != part[k] for j in found)]  # type: ignore[index]
        if not parted:
            return sorted(edges), alone
        for k in parted:
            del logs[k]
            alone.add(k)
            for region in steps[k].regions:
                _keep_apart(steps, places, region, edges, alone)


def _takes_a_part(step: Step, outside: Collection[int]) -> bool:
    """Whether a body's step is like `xs[t]`, for `xs` of any length. The rest then compiles once for all."""
    return any(id(use) in outside for use in step.uses) and all(map(is_static, step.outputs))


def _keep_apart(
    steps: Sequence[Step], places: dict[int, int], region: Region, edges: set[int], alone: set[int]
) -> None:
    own = [places[id(step)] for step in region.steps if id(step) in places]
    if not own:
        return
    first, last = min(own), max(own)
    edges.update([first, last + 1], (places[id(x)] + 1 for x in region.marks if id(x) in places))
    alone.update(k for k in own if steps[k].needs_tape or steps[k].late_reads)
    taped = set(map(id, region.taped))
    varying = {id(x) for x in (*region.marks, *(t for step in region.taped for t in step.outputs))}

    def varies(value: Any) -> bool:
        return id(value) in varying or id(getattr(value._node, "reads", None)) in varying

    for k in range(first, last):
        wrt = tuple(i for i, value in enumerate(steps[k].inputs) if varies(value))
        if wrt and id(steps[k]) not in taped and steps[k].affected(wrt):
            alone.add(k)
