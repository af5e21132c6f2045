"""Runs saved nodes by calling this package's ops. A `tf.function` records those as its own graph."""

import collections
import dataclasses
import functools
import glob
import os
from collections.abc import Callable, Collection, MutableMapping, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.io import paths
from tf2jax_ctrl._library.raw_ops.list_rules import Stack
from tf2jax_ctrl._library.raw_ops.rules import RULES
from tf2jax_ctrl._library.saved_model import bodies
from tf2jax_ctrl._library.saved_model.bodies import CONTROL, Body, Library, Live, Ref, SavedNode, malformed
from tf2jax_ctrl._library.saved_model.folders import Folder
from tf2jax_ctrl._library.saved_model.frames import Branch, Frames, Loop
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.strings.common import computed
from tf2jax_ctrl._program.autodiff.custom import custom_gradient
from tf2jax_ctrl._program.control.conditionals import cond, switch_case
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.control.while_loop import while_loop
from tf2jax_ctrl._program.function.directives import do_not_convert
from tf2jax_ctrl._program.function.modes import init_scope

Values = MutableMapping[Ref, Any]
_FILE_INPUTS = {"ReadFile": 0, "RestoreV2": 0, "InitializeTableFromTextFileV2": 1}
# The ops whose first input is a Variable of TensorFlow 1 itself. Any other op reads it.
_TAKE_REFERENCES = ("Assign", "AssignAdd", "AssignSub")
_TABLES = ("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2")
RESOURCES = ("VarHandleOp", "VariableV2", *_TABLES)


@dataclasses.dataclass
class Model:
    """What all the functions of one loaded model share."""

    library: Library
    folder: Folder | None = None  # the only place where it may read files
    # The Variables and tables that nodes make, by their shared names. Each is made once.
    resources: dict[str, Any] = dataclasses.field(default_factory=dict)
    # For a custom gradient: what it takes after the upstream gradients, and which of its results are there.
    gradients: dict[str, Callable[[], tuple[list[Any], list[bool]]]] = dataclasses.field(default_factory=dict)

    def run(self, body: Body, args: Sequence[Any], wanted: Collection[int] | None = None) -> list[Any]:
        """The results, with None for those that are not wanted."""
        wanted = range(len(body.results)) if wanted is None else wanted
        if len(args) != len(body.args):
            raise malformed(f"a function of {len(body.args)} tensors is called with {len(args)}")
        values: dict[Ref, Any] = dict(zip(body.args, args)) | {Ref(x.node, CONTROL): None for x in body.args}
        targets = [*body.effects, *(body.results[k] for k in sorted(wanted))]
        _Evaluation(self, body, body.plan(wanted)).evaluate(targets, values)
        return [_read(body, ref, values[ref]) if k in wanted else None for k, ref in enumerate(body.results)]


@operation("saved_model.confined", shape=FROM_PARTS)
def confined(folder: Folder | None, filename: Tensor) -> Tensor:
    """The name of a file, after a check that it is in the model's folder."""

    def checked(name: np.ndarray) -> np.ndarray:
        if folder is None:
            message = "An imported GraphDef may not read files. Feed the contents instead."
            raise _errors.PermissionDeniedError(None, None, message)
        path = folder.inside(os.path.join(os.getcwd(), paths.local(name.item())))
        for shard in glob.glob(glob.escape(path) + ".index") + glob.glob(glob.escape(path) + ".data-*"):
            folder.inside(shard)
        return name

    return computed("the check of a file's name", checked, filename, shape=[], stateful=True)


def _read(body: Body, ref: Ref, value: Any) -> Any:
    """The value of a reference to one of TensorFlow 1's Variables. A handle stays as it is."""
    if not isinstance(value, Variable):
        return value
    source = body.source(ref, ("RefIdentity", "RefEnter", "RefSwitch", "Enter", "Switch"))
    return value.read_value() if body.op(source.node) in ("VariableV2", *_TAKE_REFERENCES) else value


def _truth(x: Tensor) -> Tensor:
    """A scalar is true unless it is zero or empty, and any other tensor unless it has no elements."""
    if x.ndim:
        return array.size(x) > 0
    return x if x.dtype is dtypes.bool else math.not_equal(x, array.zeros([], x.dtype))


def _fitted(x: Any, shape: TensorShape | None) -> Any:
    is_vague = isinstance(x, Tensor) and shape is not None and not x.shape.is_subtype_of(shape)
    return array.ensure_shape(x, shape) if is_vague else x


def _iterate(
    test: Callable[[list[Any]], Tensor],
    step: Callable[[list[Any]], list[Any]],
    state: list[Any],
    saved: list[Any],
) -> list[Any]:
    """A loop. Where the file has no shape for a part of its state, only the rank is taken to stay."""

    def invariant(x: Any, shape: TensorShape | None) -> Any:
        if isinstance(x, Stack):
            return Stack(TensorShape(None), TensorShape([]), TensorShape([]))  # type: ignore[arg-type]
        if isinstance(x, TensorArray):
            return TensorShape(None)
        return TensorShape(None if x.ndim is None else [None] * x.ndim) if shape is None else shape

    shapes = list(map(invariant, state, saved))
    if not state:
        raise malformed("a loop changes nothing")
    cond_fn = do_not_convert(lambda *state: _truth(test(list(state))))
    body_fn = do_not_convert(lambda *state: list(map(_fitted, step(list(state)), shapes)))
    return list(while_loop(cond_fn, body_fn, list(map(_fitted, state, shapes)), shapes))


class _Evaluation:
    """One call of a body."""

    def __init__(self, model: Model, body: Body, live: Live) -> None:
        self._model, self._body, self._live = model, body, live
        self._frames = Frames(body, live)

    def evaluate(self, targets: Sequence[Ref], values: Values) -> list[Any]:
        """Runs what the targets need, depth first. A graph can be too long for recursion."""
        stack: list[tuple[Ref, Callable[[], None] | None]] = [(ref, None) for ref in reversed(targets)]
        opened: set[str] = set()
        while stack:
            ref, run = stack.pop()
            if run is not None:
                run()
                opened.discard(ref.node)
                if ref not in values:
                    raise malformed(f"{ref.node} has no output {ref.port}")
            elif ref not in values:
                if ref.node in opened:
                    raise malformed(f"{ref.node} depends on itself")
                opened.add(ref.node)
                needs, run = self._task(self._body.nodes[ref.node], values)
                stack += [(ref, run), *((need, None) for need in reversed(needs))]
        return [values[ref] for ref in targets]

    def _task(self, node: SavedNode, values: Values) -> tuple[list[Ref], Callable[[], None]]:
        """What a node waits for, and then how it runs."""
        if node.op in bodies.EXITS:
            loop = self._frames.loop_of(node.name)
            return loop.enters, functools.partial(self._run_frame, loop, values)
        if node.op in bodies.MERGES and node.name in self._frames.branches:
            branch = self._frames.branches[node.name]
            return branch.outside, functools.partial(self._run_merges, branch, values)
        if node.op in (*bodies.MERGES, *bodies.SWITCHES):
            raise NotImplementedError(f"{node.name} is used outside its tf.cond or tf.while_loop.")
        return self._body.needs(node.name, self._live[node.name]), functools.partial(self._run, node, values)

    def _run(self, node: SavedNode, values: Values) -> None:
        body = self._body
        refs = [ref for ref in body.inputs(node.name) if ref.port != CONTROL]
        keeps = len(refs) if node.op in ("RefIdentity", *bodies.ENTERS) else node.op in _TAKE_REFERENCES
        inputs = [values.get(x) if k < keeps else _read(body, x, values.get(x)) for k, x in enumerate(refs)]
        try:
            outputs = self._outputs(node, inputs, values)
        except Exception as error:
            error.add_note(f"in the saved node {node.name} ({node.op})")
            raise
        # What `set_shape` said is in the file only as these shapes.
        if any(isinstance(x, Tensor) and x.ndim is None for x in outputs):
            shapes = [*(node.note("_output_shapes") or ()), *[None] * len(outputs)]
            outputs = [_fitted(x, shape) for x, shape in zip(outputs, shapes)]
        for port, output in (*enumerate(outputs), (CONTROL, None)):
            values.setdefault(Ref(node.name, port), output)

    def _outputs(self, node: SavedNode, inputs: list[Any], values: Values) -> list[Any]:
        op, wanted = node.op, self._live[node.name]
        if op in bodies.PASSING:
            return inputs[:1]
        if op in bodies.LOOPS:
            return self._loop(node, inputs, wanted)
        if op in bodies.BRANCHES:
            return self._branch(node, inputs, sorted(wanted))
        if callees := self._body.callees(node):
            outputs = self._model.run(callees[0], inputs, wanted)
            has_own = (
                op if op not in bodies.CALLS else node.attrs["f"]
            ) in self._model.library.with_gradients
            return _with_gradient(outputs, _refusal(f"the Defun of {node.name}")) if has_own else outputs
        if op == "IdentityN" and node.note("_gradient_op_type"):
            return self._custom_gradient(node, inputs, values)
        if op == "Placeholder":
            raise _errors.InvalidArgumentError(
                None, None, f"The placeholder {node.name} must be fed a value."
            )
        if op in bodies.OPTIONALS:
            return _optional(node, inputs)
        if op in RESOURCES:
            return [self._resource(node, inputs)]
        if op in _FILE_INPUTS:
            inputs[_FILE_INPUTS[op]] = confined(self._model.folder, inputs[_FILE_INPUTS[op]])
        outputs = self._by_rule(node, inputs)
        if override := node.note("_gradient_op_type"):
            return _with_gradient(outputs, _refusal(f"{node.name}, which was overridden by {override},"))
        return outputs

    def _by_rule(self, node: SavedNode, inputs: list[Any], **context: Any) -> list[Any]:
        bodies.refuse_lacking(node.name, [] if node.op in RULES else [node.op])
        rule = RULES[node.op]
        if "grows" in rule.honoured:
            context["grows"] = self._body.grows(Ref(node.name, 0))
        grouped = rule.schema.grouped(rule.schema.inputs, inputs, node.attrs)
        return rule(grouped, node.attrs, node=f"{self._body.serial} {node.name}", **context)

    def _resource(self, node: SavedNode, inputs: list[Any]) -> Any:
        key, resources = self._body.resource_key(node), self._model.resources
        if key not in resources:
            if node.op in ("VarHandleOp", "VariableV2"):
                raise _errors.FailedPreconditionError(
                    None,
                    None,
                    f"The Variable {node.name} has no value. Freeze the graph, or load a SavedModel.",
                )
            with init_scope():
                (resources[key],) = self._by_rule(node, inputs)
        return resources[key]

    # Control flow

    def _branch(self, node: SavedNode, inputs: list[Any], wanted: list[int]) -> list[Any]:
        callees = self._body.callees(node)
        nothing = _empty_optionals(callees, wanted)

        def arm(callee: Body) -> dict[int, Any]:
            results = self._model.run(callee, inputs[1:], wanted)
            return {k: nothing[k]() if results[k] is None else results[k] for k in wanted}

        arms = [do_not_convert(functools.partial(arm, callee)) for callee in callees]
        if "branches" in node.attrs:
            results = switch_case(inputs[0], arms)
        else:
            results = cond(_truth(inputs[0]), arms[1], arms[0])
        return [results.get(k) for k in range(len(node.attrs["Tout"]))]

    def _loop(self, node: SavedNode, inputs: list[Any], wanted: Collection[int]) -> list[Any]:
        (test, body), run = self._body.callees(node), self._model.run
        # What the body only hands on is closed over. A Variable or a table must be, and a bound stays static.
        moving = [
            k
            for k in sorted(self._body.live_state(node, wanted))
            if body.source(body.results[k]) != body.args[k] and node.attrs["T"][k] is not dtypes.resource
        ]

        def whole(state: list[Any]) -> list[Any]:
            return list((dict(enumerate(inputs)) | dict(zip(moving, state))).values())

        def step(state: list[Any]) -> list[Any]:
            results = run(body, whole(state), moving)
            return [results[k] for k in moving]

        shapes = [node.attrs["output_shapes"][k] if node.attrs["output_shapes"] else None for k in moving]
        return whole(_iterate(lambda x: run(test, whole(x))[0], step, [inputs[k] for k in moving], shapes))

    def _run_frame(self, loop: Loop, values: Values) -> None:
        body, starts = self._body, [values[ref] for ref in loop.starts]
        handed_on = [body.source(ref, ("Identity", *bodies.BACK_EDGES)) for ref in loop.nexts]
        moving = [k for k, ref in enumerate(handed_on) if loop.switches.get(ref.node) != k]

        def whole(state: list[Any]) -> list[Any]:
            return list((dict(enumerate(starts)) | dict(zip(moving, state))).values())

        def inside(targets: list[Ref], state: list[Any]) -> list[Any]:
            parts = whole(state)
            scope = _outputs_of(zip(loop.merges, parts), 0)
            scope |= _outputs_of(((name, parts[k]) for name, k in loop.switches.items()), 1)
            return self.evaluate(targets, collections.ChainMap(scope, values))

        final = _iterate(
            lambda state: inside([loop.test], state)[0],
            functools.partial(inside, [loop.nexts[k] for k in moving]),
            [starts[k] for k in moving],
            [(body.nodes[loop.merges[k]].note("_output_shapes") or [None])[0] for k in moving],
        )
        values.update(_outputs_of(((name, whole(final)[k]) for name, k in loop.exits.items()), 0))

    def _run_merges(self, branch: Branch, values: Values) -> None:
        def arm(port: int) -> dict[int, Any]:
            taken = ((name, values[self._body.inputs(name)[0]]) for name in branch.switches)
            results = self.evaluate(branch.arms[port], collections.ChainMap(_outputs_of(taken, port), values))
            return dict(enumerate(results))

        arms = [do_not_convert(functools.partial(arm, port)) for port in (1, 0)]
        results = cond(values[branch.predicate], *arms)
        values.update(_outputs_of(((name, results[k]) for k, name in enumerate(branch.merges)), 0))

    def _custom_gradient(self, node: SavedNode, inputs: list[Any], values: Values) -> list[Any]:
        name = self._body.gradient_of(node)
        if name not in self._model.gradients:
            return _with_gradient(inputs, _refusal(f"{node.name}, which is a custom one that was not saved,"))
        captures, present = self._model.gradients[name]()
        taken = [values[self._body.ref(x)] if isinstance(x, str) else x for x in captures]

        def backward(*upstream: Any) -> list[Any]:
            given = [array.zeros_like(x) if dy is None else dy for dy, x in zip(upstream, inputs)]
            gradients = iter(self._model.run(self._model.library[name], [*given, *taken]))
            return [next(gradients) if is_there else None for is_there in present]

        return _with_gradient(inputs, backward)


def _outputs_of(pairs: Any, port: int) -> dict[Ref, Any]:
    return {Ref(name, each): value for name, value in pairs for each in (port, CONTROL)}


def _refusal(what: str) -> Callable[..., Any]:
    def backward(*upstream: Any) -> Any:
        raise LookupError(f"The gradient of {what} is not provided. Save it as a tf.custom_gradient.")

    return backward


def _with_gradient(values: list[Any], backward: Callable[..., Any]) -> list[Any]:
    """The same values, of which the tensors have this gradient."""
    places = [k for k, x in enumerate(values) if isinstance(x, Tensor)]

    def of_tensors(*upstream: Any) -> list[Any]:
        given = dict(zip(places, upstream))
        gradients = backward(*map(given.get, range(len(values))))
        return [gradients[k] for k in places]

    attach = custom_gradient(do_not_convert(lambda *tensors: (list(tensors), do_not_convert(of_tensors))))
    attached = dict(zip(places, attach(*(values[k] for k in places)))) if places else {}
    return [attached.get(k, value) for k, value in enumerate(values)]


# A branch hands what its gradient needs to that gradient's branch as an optional. Here one is an array of one
# element for each component, which the other branch leaves unwritten.


def _slots(kinds: Sequence[Any]) -> list[TensorArray]:
    return [TensorArray(dtype, 1, clear_after_read=False) for dtype in kinds]


def _optional(node: SavedNode, inputs: list[Any]) -> list[Any]:
    if node.op == "OptionalFromValue":
        slots = _slots(node.attrs["Toutput_types"])
        return [[slot.write(0, convert_to_tensor(x)) for slot, x in zip(slots, inputs)]]
    if node.op == "OptionalGetValue":
        return [_fitted(slot.read(0), shape) for slot, shape in zip(inputs[0], node.attrs["output_shapes"])]
    return [None]


def _empty_optionals(callees: list[Body], wanted: list[int]) -> dict[int, Callable[[], Any]]:
    """For each result that is an optional in some branch, what the others give for it."""
    sources = [(k, f.nodes.get(f.source(f.results[k]).node)) for f in callees for k in wanted]
    return {
        k: functools.partial(_slots, node.attrs["Toutput_types"])
        for k, node in sources
        if node is not None and node.op == "OptionalFromValue"
    }
