"""`Trace`: the graph of one `tf.function` for one form of call, and how a call runs it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._graph.node import Subgraph
from tf2jax_ctrl._graph.tensors import GraphTensor
from tf2jax_ctrl._ops.array import identity
from tf2jax_ctrl._program.autodiff.unconnected import ZeroFiller
from tf2jax_ctrl._program.control.chunks import ChunkedLoop
from tf2jax_ctrl._program.control.graph_array import Lineage, in_graph
from tf2jax_ctrl._program.control.nested import add_call
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.function.arguments import Arguments, is_value
from tf2jax_ctrl._program.function.forms import CallForm, Placeholders
from tf2jax_ctrl._program.function.reachable import ids_within_reach
from tf2jax_ctrl._program.function.unrecorded import as_results
from tf2jax_ctrl._runtime.executor import Executor
from tf2jax_ctrl._runtime.interpreter import Log, Program
from tf2jax_ctrl._runtime.segments import GraphBreak, Segment

if TYPE_CHECKING:
    from tf2jax_ctrl._runtime.compiled import Compiled


class Trace:
    """Records `fn` when it is made. A call gives it the values of other arguments of the same form."""

    compile_on_first_call = True  # of each segment that has static shapes
    waits_one_call = (
        False  # a more general trace may take its place, so its second call is the first to compile
    )

    def __init__(
        self, name: str, fn: Callable[..., Any], form: CallForm, given: Arguments, names: Sequence[str]
    ) -> None:
        builder, slots = GraphBuilder(name), list[Any]()

        def run() -> list[Tensor]:
            placeholders = Placeholders(builder, form, given, names)
            slots.extend(placeholders.slots)
            leaves, structure = composites.flatten(fn(*placeholders.arguments))
            self.layout, results = packing.pack_leaves(structure, map(_as_result, leaves))
            return results

        function = builder.record(run)
        self.graph, self.captures, self.form = function.graph, function.captures, form
        self.lifts_variables, self._closed = builder.lifts_variables, builder.closed
        self.concrete: dict[Any, Any] = {}  # what `get_concrete_function` has made of it, by the specs' names
        self._is_single = self.layout == packing.Layout(_nest.LEAF, (packing.TENSOR,))
        # The tensors of graphs or traces around it, which it is of no use without.
        self.borrowed = [x for x in self.captures if isinstance(x, Tensor) and x._traced]

        passed = {place: x for place, x in enumerate(slots) if isinstance(x, Variable)}
        others = [getattr(fn, "__self__", fn), *(x for x in _nest.leaves(given) if not is_value(x))]
        self._within_reach = ids_within_reach(others) if passed else None
        is_free = {k: x._cell not in builder.asked_about and self._can_swap(x) for k, x in passed.items()}
        self._specialized = {k: x._cell for k, x in passed.items() if not is_free[k]}
        self._swappable = {k: x._cell for k, x in passed.items() if is_free[k]}
        self.takes_variables = bool(passed)
        self.fits_any_call = self._closed and not (self.borrowed or passed)

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph)

    def _can_swap(self, variable: Variable) -> bool:
        """Whether the Python knows this Variable only as its argument, like any other of its kind."""
        reach = self._within_reach
        return (
            reach is not None
            and id(variable._cell) not in reach
            and id(variable) not in reach
            and variable._is_plain()
        )

    def serves(self, values: Sequence[Any] | None) -> bool:
        """False once a trace that it took values from has ended, or for Variables that it cannot take."""
        if values is not None and self.takes_variables:
            if any(values[k]._cell is not cell for k, cell in self._specialized.items()):
                return False
            if not all(self._can_swap(values[k]) for k in self._swappable):
                return False
        return self._closed and all(
            x._frame is not None and x._frame.encloses(context.trace) for x in self.borrowed
        )

    def named_cells(self) -> list[Cell]:
        """Those that it uses and is not passed."""
        return [x for x in self.captures if isinstance(x, Cell) and x not in self._swappable.values()]

    def _split(self, values: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The values for the graph's inputs, and those for its captures."""
        if not self.takes_variables:
            return values, self.captures
        instead = {id(cell): values[k]._cell for k, cell in self._swappable.items()}
        return [x for x in values if not isinstance(x, Variable)], [
            instead.get(id(x), x) for x in self.captures
        ]

    def rebuild(self, results: Sequence[Any]) -> Any:
        if self._is_single:
            return results[0]
        given = iter(results)
        forms = self.layout.forms
        return self.layout.structure.unflatten(
            [x.value if type(x) is packing.Static else next(given) for x in forms]
        )

    def __call__(self, values: Sequence[Any]) -> Any:
        if (builder := recording()) is not None:
            return self._add_call(builder, values)
        return self.rebuild(self.run(*self._split(values)))

    def _add_call(self, builder: GraphBuilder, values: Sequence[Any]) -> Any:
        builder.closed &= self._closed
        for place in self._specialized:
            values[place]._note_question()
        args, captures = self._split(values)
        outputs = add_call(
            Subgraph(self.graph, tuple(captures)), list(map(_as_argument, args, self.graph.inputs))
        )
        forms = [dataclasses.replace(x) if isinstance(x, Lineage) else x for x in self.layout.forms]
        return packing.Layout(self.layout.structure, tuple(forms)).rebuild(outputs)

    def run(self, args: Sequence[Any], captures: Sequence[Any]) -> list[Any]:
        program, is_taped = self.program, bool(context.recorders) and context.trace is None
        # Op by op, a tape does not see what an untaken branch or a loop of no iterations would have used.
        log = Log() if is_taped and any(each.programs for each in program.instructions) else None
        recorders, executor = (*context.recorders, *filter(None, [log])), None
        if context.trace is None and _config.on_jax():
            executor = Executor(self.graph.name, self.compile_on_first_call, ChunkedLoop.of)
            self.compile_on_first_call |= self.waits_one_call
        with setting(
            in_function=True,
            convert=None,
            loose_shapes=True,
            created=None,
            recorders=recorders,
            executor=executor,
        ):
            if executor is None or can_run_op_by_op():
                results = program(args, captures, is_body=False)
            else:
                results = self._as_one_segment(args, captures)
        if is_taped:
            results = self._zero_filler(results, [*args, *captures], log)
        # A result may be an argument, or another result. To a tape each is a tensor of its own.
        return results if context.graph else as_results(results)

    def _as_one_segment(self, args: Sequence[Any], captures: Sequence[Any]) -> list[Any]:
        """Under the user's own `jax.jit` there is no host to go back to."""
        slots = self.program.slots(args, captures)
        try:
            self._whole.call(self._whole.entry(slots), slots)
        except GraphBreak as error:
            raise error.error from None
        return [slots[k] for k in self.program.outputs]

    @functools.cached_property
    def _whole(self) -> Segment:
        return Segment(self.program, 0, len(self.program.instructions), is_whole=True)

    @functools.cached_property
    def _zero_filler(self) -> ZeroFiller:
        return ZeroFiller(self.graph)

    @functools.cached_property
    def python_call(self) -> Any:
        """The first node that calls Python, if there is one."""
        return next((x for x in passes.walk(self.graph.nodes) if Effects.PYTHON in x.op.effects), None)

    def compiles_whole(self, values: Sequence[Any]) -> bool:
        """Traces it for JAX, and runs nothing."""
        whole = Executor(self.graph.name, True, ChunkedLoop.of).plan(self.program, is_body=False).whole
        try:
            if whole is not None:
                whole.trace(self.program.slots(*self._split(values)))
        except GraphBreak:
            return False
        return whole is not None

    def shortcut(self, values: Sequence[Any]) -> "Compiled | None":
        """The compiled code that serves an untaped call on these values by itself, if there is such yet."""
        plan = self.program.plans.get((False, False))
        if (
            plan is None
            or plan.whole is None
            or not self.fits_any_call
            or not all(type(x) is Tensor for x in values)
        ):
            return None
        return plan.whole.compiled_for(self.program.slots(values, self.captures))


def _as_argument(value: Any, parameter: GraphTensor) -> Tensor:
    """A value from another graph, with all that this one takes its shape to be."""
    if isinstance(value, TensorArray):
        return in_graph(value).flow  # type: ignore[no-any-return]
    if value.shape.merge_with(parameter._inferred) != value.shape:
        value = identity(value)
        value.set_shape(parameter._inferred)
    return value  # type: ignore[no-any-return]


def _as_result(leaf: Any) -> Any:
    leaf = packing.to_tensor(leaf)
    return in_graph(leaf) if isinstance(leaf, TensorArray) else leaf
