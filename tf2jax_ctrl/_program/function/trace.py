"""`Trace`: the graph of one `tf.function` for one form of call, and how a call runs it."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core.cells import Cell, journaled
from tf2jax_ctrl._core.context import can_run_op_by_op, context, graph_being_recorded, setting
from tf2jax_ctrl._core.funnel import record
from tf2jax_ctrl._core.op import Node, Op
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.nested import recording
from tf2jax_ctrl._graph.replay import Log, Replay, apart
from tf2jax_ctrl._graph.steps import Step, dependence
from tf2jax_ctrl._graph.tensors import GraphTensor, is_flow
from tf2jax_ctrl._ops.array import identity
from tf2jax_ctrl._program.autodiff.recorded import zeros_for_key
from tf2jax_ctrl._program.control.graph_array import in_graph
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.function import runner
from tf2jax_ctrl._program.function.arguments import Arguments, is_value
from tf2jax_ctrl._program.function.forms import Form, Placeholders, StandIn
from tf2jax_ctrl._program.function.pieces import Cut, Piece
from tf2jax_ctrl._program.function.reachable import ids_within_reach

if TYPE_CHECKING:
    from tf2jax_ctrl._program.function.compiled import Compiled


class Trace:
    """Records `fn` when it is made. A call gives it the values of other arguments of the same form."""

    concrete: Any = None  # what `get_concrete_function` has made of it
    is_lazy = False  # even on static shapes it runs op by op at first

    def __init__(
        self, graph: Graph, fn: Callable[..., Any], form: Form, given: Arguments, names: Sequence[str]
    ) -> None:
        self.graph, self.form = graph, form
        self._slots: list[Any] = []
        leaves = _nest.leaves(given)
        others = [getattr(fn, "__self__", fn), *(x for x in leaves if not is_value(x))]
        self._named = ids_within_reach(others) if any(isinstance(x, Variable) for x in leaves) else set()

        def run() -> list[Tensor]:
            placeholders = Placeholders(graph, form, given, names, self._is_within_reach)
            self._slots = placeholders.slots
            leaves, structure = composites.flatten(fn(*placeholders.arguments))
            self.layout, results = packing.pack_leaves(structure, map(_as_result, leaves))
            return _as_ends(graph, results)

        try:
            graph.record(run)
        finally:
            stand_ins = list({id(x): x for x in self._slots if isinstance(x, StandIn)}.values())
            self._cells = {id(x): x._cell for x in stand_ins}
            for stand_in in stand_ins:
                stand_in.finish()
        for placeholder in graph.inputs:
            placeholder._start = None
        self._tied = [(k, x._cell) for k, x in enumerate(self._slots) if isinstance(x, StandIn) and x.is_tied]
        self.is_tied = bool(self._cells)
        self._borrowed = [x for x in graph.free if _lender(x) not in (graph, _ANY)]
        self.fits_any_call = graph.closed and not (self._borrowed or self._cells)
        self._is_single = self.layout == packing.Layout(_nest.LEAF, (packing.TENSOR,))
        self._has_choices = any(step.subgraphs for step in graph.steps)
        self._is_cut = runner.needs_parts(graph)
        self._whole = self._new_whole()

    def _is_within_reach(self, variable: Variable) -> bool:
        return self._named is None or id(variable) in self._named

    def _new_whole(self) -> Piece:
        whole = Piece(self.graph, self.graph.steps, {}, self.graph.inputs)
        whole.outputs, whole.gains = self.graph.results, whole.gains or whole.is_static
        return whole

    def serves(self, values: Sequence[Any] | None) -> bool:
        """False once a trace that it took values from has ended, or for Variables it is not tied to."""
        if values is not None and any(values[k]._cell is not cell for k, cell in self._tied):
            return False
        free = [
            x for slot, x in zip(self._slots, values or ()) if isinstance(slot, StandIn) and not slot.is_tied
        ]
        if any(map(self._is_within_reach, free)):
            return False
        lenders = map(_lender, self._borrowed)
        return self.graph.closed and all(x is not None and x.encloses(context.frame) for x in lenders)

    def rebuild(self, results: Sequence[Any]) -> Any:
        if self._is_single:
            return results[0]
        flows = iter(results)
        return self.layout.structure.unflatten(
            [form.value if type(form) is packing.Static else next(flows) for form in self.layout.forms]
        )

    def replay(self, values: Sequence[Any], outside: dict[int, Any] | None = None) -> Replay:
        """A replay that is ready to start. `outside` has values, by id, for tensors of outer graphs."""
        replay = Replay()
        if context.recording is not None:
            replay.values.update({id(x): x._stands_for for x in self.graph.free if is_flow(x)})
            values = [self._sharpened(slot, value) for slot, value in zip(self._slots, values)]
        replay.values.update(outside or ())
        replay.set(self._slots, apart(values) if self.graph.differentiates else values)
        for slot, value in zip(self._slots, values) if self._cells else ():
            if isinstance(slot, StandIn):
                replay.set([self._cells[id(slot)]], [value._cell])
        return replay

    @staticmethod
    def _sharpened(slot: Any, value: Any) -> Any:
        """An argument from another graph, with all that this one takes its shape to be."""
        if isinstance(value, TensorArray):
            return in_graph(value)
        if type(value) is GraphTensor and value.shape.merge_with(slot.shape) != value.shape:
            value = identity(value)
            value.set_shape(slot.shape)
        return value

    def __call__(self, values: Sequence[Any], outside: dict[int, Any] | None = None) -> Any:
        replay = self.replay(values, outside)
        # Op by op, a tape does not see what an untaken branch or a loop of no steps would have used.
        log = Log({}) if context.recorders and context.frame is None and self._has_choices else None
        recorders = (*context.recorders, log) if log else context.recorders
        with setting(graph=True, convert=None, loose_shapes=True, created=None, recorders=recorders):
            if context.frame is not None:
                self._inline(replay)
            elif not _config.on_jax():
                with journaled(ends_with_data=True):
                    replay.run(self.graph.steps)
            else:
                self._run(replay)
        results = replay.get(self.graph.results)
        if context.recorders and (context.frame is None or recording()):
            results = self._with_zeros(results, replay, log)
        if context.frame is None:
            results = apart(results)  # op by op, a loop or a branch may hand back what it was given
        return self.rebuild(results)

    def _inline(self, replay: Replay) -> None:
        if isinstance(context.frame, Graph):
            context.frame.closed &= self.graph.closed
        replay.run(self.graph.steps)

    def _run(self, replay: Replay) -> None:
        whole = self._new_whole() if context.observer else self._whole
        if not can_run_op_by_op():
            values = replay.get(whole.inputs)
            try:
                return replay.set(whole.outputs, whole.call(whole.entry(values, replay), values, replay))
            except Cut as cut:
                raise cut.error from None
        hosting = runner.Hosting(self.graph.name)
        with setting(hosting=hosting), journaled(ends_with_data=True):
            if not (self._is_cut or (context.recorders and self._is_cut_by_tapes)):
                try:
                    return whole.run(replay, hosting, first_at_once=not self.is_lazy)
                except Cut as cut:
                    self._is_cut = not context.observer
                    hosting.runner(self.graph, is_body=False).cut(cut, hosting)
            return hosting.runner(self.graph, is_body=False).run(
                replay, hosting, first_at_once=not self.is_lazy
            )

    @functools.cached_property
    def _is_cut_by_tapes(self) -> bool:
        return runner.needs_parts_under_a_tape(self.graph)

    def compiles_whole(self, values: Sequence[Any]) -> bool:
        """Traces it for JAX, and runs nothing."""
        whole, replay = self._new_whole(), self.replay(values)
        values = replay.get(whole.inputs)
        try:
            if not self._is_cut:
                whole.compile(whole.entry(values, replay), *whole._packed(values), replay, None)
        except Cut:
            return False
        return not self._is_cut

    def shortcut(self, values: Sequence[Any]) -> "Compiled | None":
        """The compiled code that serves an untaped call on these values by itself, if there is such yet."""
        if self._is_cut or not self.fits_any_call or not all(type(x) is Tensor for x in values):
            return None
        compiled = self._whole.entry(values, Replay()).compiled
        return compiled if compiled is not None and compiled.fits_any_call else None

    @functools.cached_property
    def _sources(self) -> list[tuple[Any, frozenset[int]]]:
        """The inputs that reach some of the float results, and which those are."""
        graph = self.graph
        sources = [x for x in (*graph.inputs, *graph.free) if isinstance(x, Tensor | Cell) and not is_flow(x)]
        if any(map(is_flow, graph.results)):
            return []
        return [pair for pair in zip(sources, _reached(graph.steps, sources, graph.results)) if pair[1]]

    def _with_zeros(self, results: list[Any], replay: Replay, log: Log | None) -> list[Any]:
        """To TensorFlow's tape a call is one op, so a source that reaches only unused results gets zeros.

        `log` has the ops that ran, where those may connect less than the graph does.
        """
        if not self._sources:
            return results
        keys, reached = replay.get(x for x, _ in self._sources), [found for _, found in self._sources]
        floats = [j for j, x in enumerate(results) if x.dtype._differentiable]
        if log:
            keys = list(filter(_may_be_watched, keys))
            reached = _reached(log.nodes, keys, results)
        partial = [(key, found) for key, found in zip(keys, reached) if len(found) < len(floats)]
        if not partial:
            return results
        inputs = [key.read() if isinstance(key, Cell) else key for key, _ in partial]
        reached = [frozenset(map(floats.index, found)) for _, found in partial]
        changed = dict(zip(floats, _tied(self.graph.name, [results[j] for j in floats], inputs, reached)))
        return [changed.get(j, result) for j, result in enumerate(results)]


def _tied(
    name: str, results: list[Tensor], inputs: list[Tensor], reached: list[frozenset[int]]
) -> list[Tensor]:
    """Copies of `results`, which give zeros to each input that has `reached` none of those in use."""
    count = len(results)
    reach = [frozenset([k, *range(count, count + len(inputs))]) for k in range(count)]
    if (graph := recording()) is not None:
        # A graph's derivative gives zeros for any source that its tape has seen connected.
        types = [(result.shape, result.dtype) for result in results]
        step = graph.add(name, lambda values: apart(values[:count]), [*results, *inputs], types, reach=reach)
        return list(step.outputs)
    outputs = [Tensor(result._value) for result in results]
    node = Node(Op(name, lambda values: values[:count], reach), [*results, *inputs], outputs)

    def backward(cotangents: list[Any]) -> list[Any]:
        used = {k for k, cotangent in enumerate(cotangents) if cotangent is not None}
        return [
            *cotangents,
            *(None if used & found else zeros_for_key(x) for x, found in zip(inputs, reached)),
        ]

    node.backward = backward
    record(node)
    return outputs


def _may_be_watched(key: Any) -> bool:
    return (isinstance(key, Cell) and key.trainable) or any(r._tracks(key) for r in context.recorders)


def _reached(nodes: Sequence[Node], sources: Sequence[Any], results: Sequence[Any]) -> list[frozenset[int]]:
    """For each source, the numbers of the results that have a derivative with respect to it."""
    reach = dependence(nodes, sources, results)
    return [frozenset(j for j, found in enumerate(reach) if i in found) for i in range(len(sources))]


def _as_ends(graph: Graph, results: Sequence[Tensor]) -> list[Tensor]:
    """To TensorFlow's tape a call is one op, so no result is another, nor the source of another."""
    taken, ends = {id(use) for step in graph.steps for use in step.uses}, []
    for result in results:
        is_shared = id(result) in taken and result.dtype._differentiable and not is_flow(result)
        ends.append(identity(result) if is_shared else result)
        taken.add(id(result))
    return ends


def _as_result(leaf: Any) -> Any:
    leaf = packing.to_tensor(leaf)
    if isinstance(leaf, TensorArray):
        return in_graph(leaf)
    if isinstance(leaf, Tensor) and leaf.dtype._differentiable:
        leaf = graph_being_recorded().capture(leaf)
        if leaf._frame is not context.recording or leaf._frame_input:
            return identity(leaf)
    return leaf


def _lender(value: Any) -> Any:
    """The trace that a graph's outside value belongs to: None if it cannot be told, and _ANY if to none."""
    if isinstance(value, Step):
        return value.outputs[0]._frame
    if isinstance(value, Tensor):
        return value._frame if value._traced else _ANY
    return (value.stands_in if isinstance(value, Cell) else getattr(value, "_graph", None)) or _ANY


_ANY = object()
