"""Runs one of several functions: directly if the choice is known, or else as one compiled switch."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.context import can_run_op_by_op, runtime
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.packing import ABSENT, StructureError, Undefined
from tf2jax_ctrl._core.structure.variables import flatten_values
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._graph.node import Subgraph
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices, IndexedSlicesSpec
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._program.control.graph_array import Lineage, in_graph
from tf2jax_ctrl._program.control.loop_ops import or_zeros
from tf2jax_ctrl._program.control.nested import add_call, add_nested, passed_on, reaching_outputs
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._runtime.interpreter import Bound
from tf2jax_ctrl.backend import _select

Branch = Callable[[], Sequence[Any]]  # returns a nest for each name


def choose(
    op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str], name: str | None = None
) -> list[Any]:
    """The results of `branches[index]`, not yet converted if it ran directly.

    `index` is in range. A bool picks from the branches for False and for True.
    """
    if recording() is not None:
        return _recorded(op, index, branches, names, name or op)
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


def _recorded(
    op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str], name: str
) -> list[Any]:
    order = _in_order(index, len(branches))
    results: dict[int, list[_Result]] = {number: [] for number in order}
    graphs = {number: _record(branches[number], results[number]) for number in order}
    _match_index_types(graphs, results)
    picks: list[list[int | None]] = []
    columns = zip(*(results[number] for number in range(len(branches))))
    layouts = [_unify(op, label, column, picks, order[0]) for label, column in zip(names, columns)]
    ordered = [graphs[number] for number in range(len(branches))]
    # Where the index is a constant, only one branch decides the shapes and the effects.
    running = [int(index)] if index._known else range(len(branches))
    given = [
        [ordered[n].graph.outputs[k] for n in running if (k := pick[n]) is not None]
        or [each.graph.outputs[k] for each, k in zip(ordered, pick) if k is not None]
        for pick in picks
    ]
    join = TensorShape.most_specific_compatible_shape
    types = [(functools.reduce(join, [t.shape for t in tensors]), tensors[0].dtype) for tensors in given]
    arguments = {"label": op, "index": index, "branches": ordered, "picks": tuple(map(tuple, picks))}
    sources = [x for branch in ordered for x in reaching_outputs(branch)]
    outputs = add_nested(SWITCH, arguments, types, name, sources, [ordered[n] for n in running])
    for output, (first, *_) in zip(outputs, given) if index._known else ():
        if first._known and not output.dtype._differentiable:
            output._known, output._memo = True, origins.evaluate(first)
    made = iter(outputs)
    return [_with_own_tensors(layout).rebuild(made) for layout in layouts]


def _with_own_tensors(layout: packing.Layout) -> packing.Layout:
    values = [form.value if type(form) is packing.Static else None for form in layout.forms]
    forms = [
        packing.Static(passed_on(x)) if isinstance(x, Tensor) else form
        for x, form in zip(values, layout.forms)
    ]
    return packing.Layout(layout.structure, tuple(forms))


def _record(branch: Branch, results: list[_Result]) -> Subgraph:
    return GraphBuilder("branch", is_body=True).record(functools.partial(_flattened, branch, results))


def _run_switch(
    label: str, index: Tensor, branches: list[Bound], picks: Sequence[Sequence[int | None]]
) -> list[Any]:
    """For each output, `picks` has each branch's number for it, or None where it sets no return value."""

    def branch(number: int) -> list[Any]:
        outputs = branches[number]()
        return [ABSENT if (k := pick[number]) is None else outputs[k] for pick in picks]

    calls = [functools.partial(branch, number) for number in range(len(branches))]
    outputs = choose(label, index, calls, ["the result"] * len(picks))
    if all(output is not ABSENT for output in outputs):
        return outputs
    like = [
        next(b.program.graph.outputs[k] for b, k in zip(branches, pick) if k is not None) for pick in picks
    ]
    return or_zeros(outputs, like)


SWITCH = register(OpDef("Switch", _run_switch, tf="Case"))


def _match_index_types(graphs: dict[int, Subgraph], results: dict[int, list[_Result]]) -> None:
    """As in TensorFlow, IndexedSlices get int64 indices in every branch if they have them in one."""
    found = {k: [x for result in each for x in _index_types(result.structure)] for k, each in results.items()}
    wanted = [dtypes.int64 if dtypes.int64 in column else column[0] for column in zip(*found.values())]

    def widened(branch: Subgraph, recorded: list[_Result]) -> list[Any]:
        types = iter(wanted)

        def widen(x: Any) -> Any:
            if not isinstance(x, IndexedSlices):
                return x
            return IndexedSlices(x.values, cast(x.indices, next(types, x.indices.dtype)), x.dense_shape)

        outputs = iter(add_call(branch))
        values = [
            packing.Layout(result.structure, tuple(result.forms)).rebuild(outputs) for result in recorded
        ]
        return [_nest.map_leaves(widen, value) for value in values]

    for k in [k for k, types in found.items() if types[: len(wanted)] != wanted]:
        branch, results[k] = functools.partial(widened, graphs[k], results[k]), []
        graphs[k] = _record(branch, results[k])


def _index_types(structure: _nest.Structure) -> list[Any]:
    if structure.spec is not None:
        return [structure.spec._indices_dtype] if isinstance(structure.spec, IndexedSlicesSpec) else []
    return [dtype for child in structure.children for dtype in _index_types(child)]


def _compiled(op: str, index: Tensor, branches: Sequence[Branch], names: Sequence[str]) -> list[Any]:
    from tf2jax_ctrl._runtime import staging

    programs: list[Any] = [None] * len(branches)
    results: list[list[_Result]] = [[] for _ in branches]
    for number in _in_order(index, len(branches)):
        programs[number] = staging.stage(lambda _: _flattened(branches[number], results[number]), [])  # noqa: B023
    slots: list[list[int | None]] = []  # for each output, each branch's number for it, or None for zeros
    layouts = [
        _unify(op, name, column, slots, _in_order(index, 2)[0]) for name, column in zip(names, zip(*results))
    ]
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


def _unify(
    op: str, name: str, results: Sequence[_Result], slots: list[list[int | None]], first: int
) -> packing.Layout:
    """The one layout of a name's values, whose dicts have the order of branch `first`.

    Adds a slot for each tensor.
    """
    present = [r for r in results if not (r.structure.cls is None and r.leaves[0] is ABSENT)] or [results[0]]
    present.sort(key=lambda result: result is not results[first])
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
