"""Runs one of several functions: directly if the choice is known, or else as one compiled switch."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.context import can_run_op_by_op, runtime
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.packing import ABSENT, StructureError, Undefined
from tf2jax_ctrl._core.structure.variables import flatten_values
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.nested import add_nested, recording
from tf2jax_ctrl._graph.replay import run_subgraph
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices, IndexedSlicesSpec
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._program.control.graph_array import Lineage, in_graph
from tf2jax_ctrl._program.control.recorded import or_zeros
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl.backend import _select

Branch = Callable[[], Sequence[Any]]  # returns a nest for each name


def choose(op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str]) -> list[Any]:
    """The results of `branches[index]`, not yet converted if it ran directly.

    `index` is in range. A bool picks from the branches for False and for True.
    """
    if recording() is not None:
        return _recorded(op, index, branches, names)
    if index._known or (can_run_op_by_op() and index._peek() is not None):
        return list(branches[int(index)]())
    return _compiled(op, index, branches, names)


def _in_order(index: Tensor, count: int) -> Sequence[int]:
    """As in TensorFlow, `if` is traced before `else`."""
    return (1, 0) if index.dtype.is_bool else range(count)


@dataclasses.dataclass
class _Result:
    """What one branch gives for one name."""

    raw: Any
    leaves: list[Any]  # converted
    structure: _nest.Structure
    forms: list[packing.Form]
    parts: list[list[int]]  # for each leaf, the numbers of its tensors among the branch's outputs


def _flattened(branch: Branch, results: list[_Result]) -> list[Tensor]:
    """Runs a branch. Gives its tensors, and adds to `results` what they are."""
    outputs: list[Tensor] = []
    for value in branch():
        leaves, structure = flatten_values(value)
        result = _Result(leaves, [packing.to_tensor(leaf) for leaf in leaves], structure, [], [])
        for leaf in result.leaves:
            leaf = in_graph(leaf) if isinstance(leaf, TensorArray) and recording() else leaf
            layout, tensors = packing.pack_leaves(_nest.LEAF, [leaf])
            result.forms += layout.forms
            result.parts.append(list(range(len(outputs), len(outputs) + len(tensors))))
            outputs += tensors
        results.append(result)
    return outputs


def _recorded(op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str]) -> list[Any]:
    taken = int(index) if index._known else None
    graphs: dict[int, Graph] = {}
    results: dict[int, list[_Result]] = {}
    for number in _in_order(index, len(branches)):
        try:
            run = functools.partial(_flattened, branches[number], results.setdefault(number, []))
            graphs[number] = Graph(op, is_body=True).record(run)
        except Exception:
            if taken in (None, number):  # a branch that can never run need not make sense
                raise
    if taken is not None and len(graphs) < len(branches):
        return _only(graphs[taken], results[taken])
    _match_index_types(op, graphs, results)
    slots: list[list[int | None]] = []
    try:
        columns = zip(*(results[number] for number in range(len(branches))))
        layouts = [_unify(op, name, column, slots) for name, column in zip(names, columns)]
    except TypeError:
        if taken is None:
            raise
        return _only(graphs[taken], results[taken])
    ordered = [graphs[number] for number in range(len(branches))]
    given = [[g.results[k] for g, k in zip(ordered, slot) if k is not None] for slot in slots]
    if taken is not None:
        statics = [form.value for layout in layouts for form in layout.forms if type(form) is packing.Static]
        if any(isinstance(value, Undefined) and value.in_a_branch for value in statics):
            return _only(graphs[taken], results[taken])
        given = [
            found if (place := slot[taken]) is None else [graphs[taken].results[place]]
            for found, slot in zip(given, slots)
        ]
    join = TensorShape.most_specific_compatible_shape
    types = [(functools.reduce(join, [t.shape for t in found]), found[0].dtype) for found in given]

    def replay(own: list[Any], outside: dict[int, Any]) -> list[Any]:
        def branch(number: int) -> list[Any]:
            found = run_subgraph(ordered[number], (), outside)
            return [ABSENT if (place := slot[number]) is None else found[place] for slot in slots]

        calls = [functools.partial(branch, number) for number in range(len(ordered))]
        return or_zeros(choose(op, own[0], calls, ["the result"] * len(slots)), types)

    cut: dict[str, Any] = {}
    if taken is not None:
        cut["cut"] = next((step.cut for step in graphs[taken].steps if step.cut), None)
    outputs = list(add_nested(op, replay, [index], ordered, types, follows_data=True, **cut).outputs)
    for output, found in zip(outputs, given) if taken is not None else ():
        if found[0]._known and not output.dtype._differentiable:
            output._known, output._memo = True, origins.evaluate(found[0])
    made = iter(outputs)
    return [layout.rebuild(made) for layout in layouts]


def _match_index_types(op: str, graphs: dict[int, Graph], results: dict[int, list[_Result]]) -> None:
    """As in TensorFlow, IndexedSlices get int64 indices in every branch if they have them in one."""
    found = {k: [x for result in each for x in _index_types(result.structure)] for k, each in results.items()}
    wanted = [dtypes.int64 if dtypes.int64 in column else column[0] for column in zip(*found.values())]

    def widened(graph: Graph, recorded: list[_Result]) -> list[Any]:
        types = iter(wanted)

        def widen(x: Any) -> Any:
            if not isinstance(x, IndexedSlices):
                return x
            return IndexedSlices(x.values, cast(x.indices, next(types, x.indices.dtype)), x.dense_shape)

        return [_nest.map_leaves(widen, value) for value in _only(graph, recorded)]

    for k in [k for k, types in found.items() if types[: len(wanted)] != wanted]:
        branch, results[k] = functools.partial(widened, graphs[k], results[k]), []
        graphs[k] = Graph(op, is_body=True).record(functools.partial(_flattened, branch, results[k]))


def _index_types(structure: _nest.Structure) -> list[Any]:
    if structure.spec is not None:
        return [structure.spec._indices_dtype] if isinstance(structure.spec, IndexedSlicesSpec) else []
    return [dtype for child in structure.children for dtype in _index_types(child)]


def _only(graph: Graph, results: Sequence[_Result]) -> list[Any]:
    """The results of the one branch that can run, whose steps join the graph around it."""
    outputs = (getattr(x, "flow", x) for x in run_subgraph(graph, (), {}))
    return [packing.Layout(result.structure, tuple(result.forms)).rebuild(outputs) for result in results]


def _compiled(op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str]) -> list[Any]:
    from tf2jax_ctrl._runtime import staging

    programs: list[Any] = [None] * len(branches)
    results: list[list[_Result]] = [[] for _ in branches]
    for number in _in_order(index, len(branches)):
        programs[number] = staging.stage(lambda _: _flattened(branches[number], results[number]), [])  # noqa: B023
    slots: list[list[int | None]] = []  # for each output, each branch's number for it, or None for zeros
    layouts = [_unify(op, name, column, slots) for name, column in zip(names, zip(*results))]
    types = [{p.types[k] for p, k in zip(programs, slot) if k is not None} for slot in slots]
    if any(len(found) > 1 for found in types):
        raise _errors.DynamicShapeError(f"the shape of the result of {op} depends on the branch")
    closure = staging.Closure(*programs)

    def run(values: Flat) -> Flat:
        outside, zeros = values[1:], runtime().jnp.zeros

        def branch(number: int) -> Flat:
            outputs, state = closure.run(programs[number], [], outside, closure.state(outside))
            picks = [slot[number] for slot in slots]
            return [
                zeros(t.shape, t.dtype) if k is None else outputs[k] for k, (t,) in zip(picks, types)
            ] + state

        calls = [lambda number=number: branch(number) for number in range(len(programs))]
        return _select.current().switch(values[0].astype("int32"), calls)

    reaches = [closure.reach(program, 1) for program in programs]
    reach = [frozenset().union(*(r[k] for r, k in zip(reaches, slot) if k is not None)) for slot in slots]
    outputs = iter(closure.call(closure.op(op, run, reach), [index]))
    return [layout.rebuild(outputs) for layout in layouts]


def _unify(op: str, name: str, results: Sequence[_Result], slots: list[list[int | None]]) -> packing.Layout:
    """The one layout of a name's values. Adds a slot for each tensor in it."""
    present = [r for r in results if not (r.structure.cls is None and r.leaves[0] is ABSENT)] or results[:1]
    model = present[0]

    def differ(path: str, one: str, other: str, advice: str) -> str:
        return f"{op}: {name}{path} is {one} in one branch and {other} in another. {advice}"

    # That is an error only if the name is read, which malt often just suspects.
    unset = [r.leaves[0] for r in present if r.structure.cls is None and isinstance(r.leaves[0], Undefined)]
    if unset:
        undefined = unset[0] if len(unset) == len(present) else Undefined(name, in_a_branch=True)
        return packing.Layout(_nest.LEAF, (packing.Static(undefined),))
    try:
        structure = model.structure
        for result in present[1:]:
            structure = structure.joined(result.structure)
    except _nest.Mismatch as m:
        raise StructureError(differ(m.path, m.expected, m.found, "Give them one structure.")) from None

    forms: list[packing.Form] = []
    for k, path in enumerate(model.structure.paths()):
        if (
            len(present) == len(results)
            and all(r.raw[k] is model.raw[k] for r in present)
            and _is_final(model.raw[k])
        ):
            forms.append(packing.Static(model.raw[k]))
            continue
        # A TensorArray that one branch has not written to yet has no buffer there.
        fullest = max(present, key=lambda r: len(r.parts[k]))
        for result in present:
            _check_alike(fullest.leaves[k], result.leaves[k], lambda *words: differ(path, *words))  # noqa: B023
        form: Any = fullest.forms[k]
        if isinstance(form, Lineage):
            form = functools.reduce(Lineage.joined, [r.forms[k] for r in present], form)  # type: ignore[arg-type]
        forms.append(form)
        count = len(fullest.parts[k])
        columns = [r.parts[k] if any(r is p for p in present) else [] for r in results]
        slots += map(list, zip(*([None] * (count - len(column)) + column for column in columns)))
    return packing.Layout(structure, tuple(forms))


def _is_final(leaf: Any) -> bool:
    """Whether a leaf that all branches return can be the result as it is. A Variable must be read."""
    return isinstance(leaf, Tensor | TensorArray | bool | int | float | str) or not packing.is_numeric(leaf)


def _check_alike(one: Any, other: Any, differ: Callable[[str, str, str], str]) -> None:
    kind = next((kind for kind in (Tensor, TensorArray) if isinstance(one, kind)), None)
    if not (isinstance(other, kind) if kind else packing.same(one, other)):
        advice = "Only tensors and TensorArrays can depend on the branch."
        raise StructureError(differ(packing.describe(one), packing.describe(other), advice))
    if kind and one.dtype is not other.dtype:
        raise TypeError(differ(one.dtype.name, other.dtype.name, "Cast one of them."))
    if kind is TensorArray and not recording() and one._static_size_or_none() != other._static_size_or_none():
        raise _errors.DynamicShapeError("the size of a TensorArray depends on a branch")
