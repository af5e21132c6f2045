"""`GraphBuilder`: records the ops that a Python function calls as the nodes of a graph.

While it records it is the context's trace, so ops, the funnel, cells and checks all report to it. Each public
op becomes one node, whatever is known of the shapes. `expansion` finds what that node gives.
"""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import dtypes, funnel, origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.kernel import Kernel
from tf2jax_ctrl._core.op import KernelOp, Op, Reach, next_serial, reach_of
from tf2jax_ctrl._core.registry import Effects, OpDef
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.tensor import Array, Tensor
from tf2jax_ctrl._graph import abstract, ops, passes
from tf2jax_ctrl._graph.captures import Captures
from tf2jax_ctrl._graph.expansion import Expansion, prepared
from tf2jax_ctrl._graph.graph import Graph, KernelCall, Logged
from tf2jax_ctrl._graph.node import STATEFUL, Input, Node, Subgraph, as_attr, signature_of_op
from tf2jax_ctrl._graph.tensors import LOG, GraphTensor, Type, stays_on_host, tensors_in

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.plain_jax import PlainJax


_FRAMES_PER_LEVEL = 120  # of this package and of JAX, to record or to compile one more level of subgraphs
_DEEPEST = 100  # a function that nests further is taken to call itself without end


def _allow_depth(depth: int) -> None:
    """Raises Python's recursion limit for deep graphs, such as a long chain of `elif` gives."""
    if depth > _DEEPEST:
        raise RecursionError(
            f"Branches, loops and functions are nested more than {_DEEPEST} deep. A graph records both "
            "branches of each `if`, so recursion on a tensor never ends. Write it as a loop."
        )
    if sys.getrecursionlimit() < (needed := depth * _FRAMES_PER_LEVEL):
        sys.setrecursionlimit(needed)


def recording() -> "GraphBuilder | None":
    """The builder that a loop or a branch joins here."""
    builder = context.graph
    return builder if builder is not None and builder.is_current() else None


class GraphBuilder:
    writes: dict[Cell, Tensor] = {}  # as a trace it holds none: a write is a node
    # Gives what a tensor is on the first iteration of the first call, or None. The runtime sets it.
    first_value: ClassVar[Callable[[GraphTensor, dict[int, Any]], Tensor | None]]

    def __init__(self, name: str, is_body: bool = False) -> None:
        self.graph = Graph(name)
        self.is_body = is_body  # it may run any number of times, so not even its constants may leave it
        self.parent: Any = None  # the trace around it, while it records
        self.depth: int = 1 + (context.graph.depth if context.graph else 0)
        self.trace_state: Any = None
        self.lifts_variables = False  # some were made under `init_scope` while it recorded
        self.asked_about: set[Cell] = set()  # the Variables whose names or references its Python took
        self.may_fail = False  # it has a check
        self.closed = True  # it holds no tracer of a JAX transformation around it
        self.plain_jax: PlainJax | None = None
        self._captures = Captures(self)
        self._expansion: Expansion | None = None  # of the op that is being recorded
        self._first_values: dict[int, Any] = {}
        self._refined: list[tuple[GraphTensor, TensorShape]] = []  # outer tensors, and their own shapes

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """A block whose ops join this graph."""
        self.parent, self.trace_state = context.trace, runtime().trace_state() if _config.on_jax() else None
        try:
            with setting(
                trace=self, graph=self, recorders=(), in_function=True, executor=None, shape_checks=None
            ):
                yield self.graph
        finally:
            for tensor, shape in reversed(self._refined):
                tensor._shape = shape

    def record(self, fn: Callable[[], Sequence[Tensor]]) -> Subgraph:
        """Records `fn`, which makes the placeholders and returns the outputs."""
        graph = self.graph
        _allow_depth(self.depth)

        def recorded() -> None:
            with self.as_default():
                graph.outputs = [self.capture(x) for x in fn()]

        try:
            if _config.on_jax():
                from tf2jax_ctrl._graph.plain_jax import PlainJax

                PlainJax(self).around(recorded)
            else:
                recorded()
            if self.is_body:
                self.parent.closed &= self.closed
            return self._finished()
        finally:
            self.parent, self.plain_jax, self._first_values = None, None, {}
            self._captures = Captures(self)

    def _finished(self) -> Subgraph:
        """Drops the nodes, logs and captures that nothing needs."""
        graph = self.graph
        graph.nodes = passes.live_nodes(graph)
        used = {id(x) for node in graph.nodes for x in node.inputs} | set(map(id, graph.outputs))
        graph.logs = {key: logged for key, logged in graph.logs.items() if id(logged.value) in used}
        pairs = [pair for pair in zip(graph.captures, self._captures.outside) if id(pair[0]) in used]
        graph.captures = [capture for capture, _ in pairs]
        for placeholder in graph.inputs:
            placeholder._start = None
        return Subgraph(graph, tuple(outside for _, outside in pairs))

    # Values

    def capture(self, value: Tensor | Cell) -> GraphTensor:
        """The tensor of this graph that stands for `value`."""
        return self._captures.inside(value)

    def original(self, tensor: Tensor) -> Tensor:
        """What every graph's capture of `tensor` leads back to.

        For a constant of a graph, that is its node's output.
        """
        value: Any = self.capture(tensor)
        while type(value) is GraphTensor and value._link is not None:
            value = value._link.inputs[0]
        return value

    def new_placeholder(self, shape: TensorShape, dtype: dtypes.DType, name: str) -> GraphTensor:
        tensor = GraphTensor(self, shape, dtype)
        self._node(ops.PLACEHOLDER, name, {}, [], [tensor])
        return tensor

    def placeholder(self, shape: Any, dtype: Any, start: Any = None, name: str | None = None) -> GraphTensor:
        """A new input. `start` is its value the first time."""
        tensor = self.new_placeholder(TensorShape(shape), dtypes.as_dtype(dtype), name or "Placeholder")
        tensor._frame_input, tensor._start = True, start
        self.graph.inputs.append(tensor)
        return tensor

    def constant(self, value: Array, name: str | None = None) -> GraphTensor:
        tensor = GraphTensor(self, shape_of(value.shape), dtypes.BY_NUMPY[value.dtype])
        tensor._known, tensor._memo = True, value
        self.graph.nodes.append(self._node(ops.CONST, name, {"value": value}, [], [tensor], cost=0))
        return tensor

    def log_of(self, node: Node, wrt: Collection[int]) -> GraphTensor:
        """Has a node of this graph keep what a derivative for these inputs needs."""
        if (logged := self.graph.logs.get(node.serial)) is None:
            logged = Logged(GraphTensor(self, shape_of(()), LOG), frozenset())
            logged.value._op = node
        self.graph.logs[node.serial] = Logged(logged.value, logged.wrt.union(wrt))
        return logged.value

    def refine(self, tensor: GraphTensor, shape: TensorShape) -> None:
        """Takes what `set_shape` says as true in this graph, and has each run check it."""
        if self._expansion is None:
            self.add(ops.SET_SHAPE, {"tensor": tensor, "shape": shape}, cost=0)
            self.capture(tensor)._shape = shape
        if tensor._frame is not self:
            self._refined.append((tensor, tensor._shape))
        tensor._shape = shape

    def lift(self, tensor: Tensor) -> Array:
        """The concrete value with which a Variable that is made during the recording starts."""
        if tensor._known:
            return origins.evaluate(tensor)
        value = GraphBuilder.first_value(self.capture(tensor), self._first_values)
        if value is None:
            raise ValueError(
                "A Variable made in traced code cannot start from this value, which is not known until the "
                "code runs. Make it outside, or under tf.init_scope(), and assign to it here."
            )
        return value._value

    # Nodes

    def _node(
        self,
        op: OpDef,
        name: str | None,
        attrs: dict[str, Any],
        inputs: Sequence[GraphTensor],
        outputs: Sequence[GraphTensor],
        effects: Effects = Effects.NONE,
        reach: Reach | None = None,
        kernel: Kernel | None = None,
        cost: int = 1,
    ) -> Node:
        name = self.graph.unique_name(name or op.tf or op.name.rpartition(".")[2])
        facts = effects, reach, kernel, cost, _errors.user_site(), next_serial()
        node = Node(name, op, tuple(inputs), attrs, tuple(outputs), *facts)
        for output in outputs:
            output._op = node
        return node

    def append(self, node: Node) -> None:
        self.graph.nodes.append(node)
        if context.recorders:
            funnel.show(node)

    def replace(self, node: Node, **fields: Any) -> None:
        """Puts a changed copy in the place of one of the latest nodes."""
        nodes, changed = self.graph.nodes, dataclasses.replace(node, **fields)
        nodes[next(k for k in reversed(range(len(nodes))) if nodes[k].serial == node.serial)] = changed
        for output in changed.outputs:
            output._op = changed

    def add(
        self,
        op: OpDef,
        arguments: dict[str, Any],
        types: Sequence[Type] = (),
        name: str | None = None,
        effects: Effects = Effects.NONE,
        *,
        sources: Sequence[Any] | None = None,
        through: tuple[Sequence[Tensor], Reach] | None = None,
        cost: int = 1,
    ) -> list[Any]:
        """Appends a node whose types the caller knows, and gives its outputs.

        The outputs have a derivative for `sources`, by default all the inputs. Or else `through` has the
        tensors that their derivatives go through, which become the first inputs, and each output's share of
        them.
        """
        values: list[Any] = list(through[0]) if through else []
        attrs = {key: as_attr(argument, values) for key, argument in arguments.items()}
        effects |= op.effects
        if self._expansion is not None:
            reach: Any = None if sources is None else [_numbers(sources, values)] * len(types)
            return self._expansion.opaque(op.name, values, types, reach, effects)
        inputs, outputs = [*map(self.capture, values)], [GraphTensor(self, *each) for each in types]
        if any(stays_on_host(x) and not x._known for x in (*inputs, *outputs)):
            effects |= Effects.HOST
        reach = None if sources is None else [_numbers([*map(self.capture, sources)], inputs)] * len(types)
        reach = through[1] if through else reach
        self.append(self._node(op, name, attrs, inputs, outputs, effects, reach, op.kernel, cost))
        return outputs

    def call(self, op: OpDef, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What `operation` does with a call."""
        outer = self._expansion
        if not (self.is_current() and (outer is None or outer.copes)):
            return op.run(*args, **kwargs)
        try:
            bound = signature_of_op(op).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{op.name}(): {error}.") from None
        unknown: list[Any] = []
        for key, value in bound.arguments.items():
            if key != op.resource:
                bound.arguments[key] = prepared(value, unknown)
            elif not value.shape.is_fully_defined():
                unknown.append(value)
        if outer is not None:
            return outer.call(op, bound.args, bound.kwargs, bool(unknown))
        self._expansion = expansion = Expansion(self)
        try:
            result = expansion.call(op, bound.args, bound.kwargs, bool(unknown))
            applies = op.kernel and (not op.kernel_applies or op.kernel_applies(*bound.args, **bound.kwargs))
        finally:
            self._expansion = None
        return self._add_expanded(op, bound.arguments, result, expansion, op.kernel if applies else None)

    def _add_expanded(
        self, op: OpDef, arguments: dict[str, Any], result: Any, expansion: Expansion, kernel: Kernel | None
    ) -> Any:
        """Appends the node for a call, unless the call comes to nothing but constants and its own inputs."""
        name = arguments.pop("name") if isinstance(arguments.get("name"), str) else None
        values: list[Any] = []
        attrs = {key: as_attr(argument, values) for key, argument in arguments.items()}
        made = {id(x) for part in expansion.parts for x in part.outputs}
        outputs: list[Any] = []
        effects = expansion.effects
        for tensor in tensors_in(result):  # whatever the caller gets in another way has an unused output
            outputs.append(tensor if id(tensor) in made else GraphTensor(self, tensor.shape, tensor.dtype))
            made.discard(id(tensor))
        if not any(output._node for output in outputs):
            effects |= Effects.CHECKS if expansion.checks else Effects.NONE
            if not effects & STATEFUL:
                return self.named(result, name)
        effects |= op.effects
        if context.own_streams is not None and Effects.RANDOM in effects:
            effects |= Effects.HOST  # a dataset keeps its functions' random streams there
        if any(
            isinstance(x, Cell) and not x.fixed_shape or stays_on_host(x) and not x._known for x in values
        ):
            effects |= Effects.HOST
        call = _kernel_call(expansion, values, outputs)
        inputs = [*map(self.capture, values)]
        reach = reach_of(expansion.parts, values, outputs)
        kernel = kernel or (call.op.kernel if call else None)
        cost = max(len(expansion.parts) + expansion.checks, 1 if call else 2)
        node = self._node(
            op, name or _default_name(op, attrs), attrs, inputs, outputs, effects, reach, kernel, cost
        )
        if call:
            self.graph.kernel_calls[node.serial] = call
        self.append(node)
        return result

    def named(self, result: Any, name: str | None) -> Any:
        """Gives `name` to the constant or the last node that a call has just made."""
        if name and isinstance(result, Tensor) and result._frame is self and self._expansion is None:
            if type(result) is Tensor:
                result._name = f"{context.name_scope}{name}/"
            elif type(result) is GraphTensor and self.graph.nodes and self.graph.nodes[-1] is result._op:
                self.replace(result._op, name=self.graph.unique_name(name))
        return result

    # As the context's trace

    def encloses(self, frame: Any) -> bool:
        while frame is not None and frame is not self:
            frame = frame.parent
        return frame is self

    def is_current(self) -> bool:
        """False inside one of JAX's transformations that the function has started. Its ops are plain JAX."""
        return self.trace_state is None or bool(self.trace_state == runtime().trace_state())

    def has_written(self, cell: Cell) -> bool:
        return False

    def may_have_failed(self) -> bool:
        return False

    def plain_jax_now(self) -> "PlainJax":
        """The keeper of JAX's tracers for the graph that is being recorded."""
        keeper = context.trace.plain_jax if isinstance(context.trace, GraphBuilder) else None
        if keeper is None:
            raise _errors.DynamicShapeError("plain JAX code takes a graph's tensor outside tf.function")
        return keeper

    def read(self, cell: Cell) -> Tensor:
        shape = shape_of(cell.value.shape) if cell.owner is None else cell.owner.shape
        if self._expansion is not None:
            return self._expansion.read(cell, shape)
        effects = Effects.NONE if cell.fixed_shape else Effects.HOST
        return self.add(ops.READ, {"variable": cell}, [(shape, cell.dtype)], effects=effects, cost=0)[0]

    def write(self, cell: Cell, tensor: Tensor, is_gated: bool = False) -> None:
        effects = Effects.NONE if cell.fixed_shape else Effects.HOST
        if self._expansion is not None:
            self._expansion.effects |= effects | (Effects.RANDOM if cell.owner is None else Effects.WRITES)
        else:
            self.add(ops.ASSIGN, {"variable": cell, "value": tensor}, effects=effects)

    def check(self, **arguments: Any) -> None:
        """Inside an op, a check is needed only if the op's results are."""
        self.may_fail = True
        if self._expansion is None:
            self.add(ops.CHECK, arguments)
        else:
            self._expansion.checks += 1

    def apply(self, op: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What the funnel does with a call."""
        if not self.is_current():
            arrays = [Tensor(t._array()) if type(t) is GraphTensor else t for t in inputs]
            for tensor in arrays:
                tensor._frame = self
            with setting(graph=None):
                return funnel.call(op, arrays)
        if self._expansion is not None:
            return self._expansion.apply(op, inputs)
        if isinstance(op, KernelOp):
            options: dict[str, Any] = {"options": tuple(op.options.items())} if op.options else {}
            options |= {"size": op.result_size} if op.result_size else {}
            return list(self.call(ops.KERNEL, (op.kernel, list(inputs)), options))
        types = [(shape_of(shape), dtype) for shape, dtype in abstract.result_types(op, inputs)]
        return list(self.add_jax(op, inputs, types).outputs)

    def add_jax(self, op: Op, inputs: Sequence[Tensor], types: Sequence[Type]) -> Node:
        """Appends a call of plain JAX code. It may happen in the middle of an op that was given a tracer."""
        expansion, self._expansion = self._expansion, None
        try:
            effects = Effects.EXTERNAL if op.has_effects else Effects.NONE
            self.add(ops.JAX, {"fn": op, "inputs": list(inputs)}, types, op.name, effects)
            return self.graph.nodes[-1]
        finally:
            self._expansion = expansion


def _numbers(chosen: Sequence[Any], values: Sequence[Any]) -> frozenset[int]:
    ids = set(map(id, chosen))
    return frozenset(k for k, value in enumerate(values) if id(value) in ids)


def _default_name(op: OpDef, attrs: dict[str, Any]) -> str | None:
    return attrs["kernel"].__name__.lstrip("_") if op is ops.KERNEL else None


def _kernel_call(expansion: Expansion, values: list[Any], outputs: list[GraphTensor]) -> KernelCall | None:
    """The call, if it comes to just one kernel on its own inputs and on constants."""
    if len(expansion.parts) != 1 or expansion.checks or expansion.effects:
        return None
    (part,), numbers = expansion.parts, {id(value): k for k, value in enumerate(values)}
    if not isinstance(part.op, KernelOp) or list(map(id, part.outputs)) != list(map(id, outputs)):
        return None
    if any(id(x) not in numbers and x._traced for x in part.inputs):
        return None
    return KernelCall(
        part.op, tuple(Input(numbers[id(x)]) if id(x) in numbers else x._value for x in part.inputs)
    )
