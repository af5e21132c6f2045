"""The interpreter: runs a graph's nodes on values in numbered slots, and frees each after its last use.

It knows nothing of where it runs. On concrete tensors the ops run at once, and under a JAX trace they are
compiled.
"""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import funnel
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.op import Application
from tf2jax_ctrl._core.registry import Effects
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._graph import ops, passes
from tf2jax_ctrl._graph.graph import Graph, KernelCall, Logged
from tf2jax_ctrl._graph.node import Input, Node, Subgraph, parts_of, replaced, signature_of_op
from tf2jax_ctrl._graph.tensors import GraphTensor, frameless

Slots = Any  # the values of one run: a list, or a dict by the same numbers
Run = Callable[[list[Any]], Sequence[Any]]  # from the values of a node's inputs to those of its outputs
NOTHING = 0  # the slot that always holds None, for an input whose value is not needed


class Log:
    """A recorder that keeps the kernels of nodes that will be differentiated."""

    _runs_ops = False

    def __init__(self, sources: Iterable[Any] = ()) -> None:
        self.applications: list[Application] = []
        self._tracked = {id(x): x for x in (resolve(x) if isinstance(x, Tensor) else x for x in sources)}

    def around(self, run: Callable[[Any], Any], argument: Any) -> Any:
        outer, context.recorders = context.recorders, (*context.recorders, self)
        try:
            return run(argument)
        finally:
            context.recorders = outer

    def _tracks(self, value: Any) -> bool:
        return id(value) in self._tracked

    def _record(self, node: Any) -> None:
        self.applications.append(node)
        tracked = self._tracked
        for value in node.inputs:
            if id(value) in tracked:
                for output in node.outputs:
                    if output.dtype._differentiable:
                        tracked[id(output)] = output
                return

    def _lose(self, tensor: Tensor) -> None:
        """The tape of the recording has warned already."""


class Instruction:
    """A node, ready to run."""

    def __init__(
        self,
        node: Node,
        slot_of: Callable[[GraphTensor], int],
        children: dict[Graph, "Program"],
        logged: Logged | None = None,
        kernel_call: KernelCall | None = None,
    ) -> None:
        self.node, self.site, self.wrt = node, node.site, logged.wrt if logged else frozenset()
        self.streams: dict[Hashable, Any] = {}  # the positions of its seeded random ops
        self.programs = [
            children.get(x.graph) or children.setdefault(x.graph, Program(x.graph)) for x in node.subgraphs
        ]
        needed = set(passes.operands(node, lambda graph: children[graph].captures_in_use))
        self.operands = [x for k, x in enumerate(node.inputs) if k in needed]
        self.inputs = [slot_of(x) if k in needed else NOTHING for k, x in enumerate(node.inputs)]
        self.outputs = list(map(slot_of, node.outputs))
        self.log = slot_of(logged.value) if logged else None
        self.last_uses: list[int] = []
        self.may_alias_input = self.checks_shapes = kernel_call is None and node.op is not ops.READ
        self.copies_results = False
        self._may_repeat_results = bool(self.programs or node.effects & Effects.PYTHON)
        self.run = _kernel_runner(kernel_call) if kernel_call else _runner(node, children)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A block whose errors name this node's line."""
        outer, _errors.running.instruction = _errors.running.instruction, self
        try:
            yield
        finally:
            _errors.running.instruction = outer

    def step(self, slots: Slots, logs: bool = True, instead: Run | None = None) -> None:
        """Runs the node, or `instead` as another way to its outputs."""
        running, values, run = _errors.running, [slots[k] for k in self.inputs], instead or self.run
        outer, running.instruction = running.instruction, self
        try:
            if self.copies_results:
                run = functools.partial(_with_fresh_results, run, self._may_repeat_results)
            if self.log is None or not logs:
                outputs = run(values)
            else:
                log = Log([values[k] for k in self.wrt])
                outputs, slots[self.log] = log.around(run, values), log.applications
            if self.checks_shapes:
                _check_outputs(self.node, outputs)
        finally:
            running.instruction = outer
        for k, value in zip(self.outputs, outputs):
            slots[k] = value
        for k in self.last_uses:
            slots[k] = None


class Program:
    """A graph, ready to run. Each of its subgraphs has a program of its own."""

    def __init__(self, graph: Graph, children: dict[Graph, "Program"] | None = None) -> None:
        self.graph, self.children = graph, {} if children is None else children
        self.plans: dict[Hashable, Any] = {}  # what executors have learnt of it
        numbers: dict[int, int] = {}
        self.values: list[Any] = [None]  # the graph's tensor for each slot

        def slot_of(value: GraphTensor) -> int:
            if id(value) not in numbers:
                numbers[id(value)] = len(self.values)
                self.values.append(value)
            return numbers[id(value)]

        self.slot_of = slot_of
        self.parameters = [slot_of(x) for x in (*graph.inputs, *graph.captures)]
        # A constant is simply there, unless a derivative is taken for it and so must see where it starts.
        derivatives = [each for node in graph.nodes for each in passes.derivatives(node)]
        marks = {id(x) for each in derivatives for x in each.marks}
        constants = [
            node for node in graph.nodes if node.op is ops.CONST and id(node.outputs[0]) not in marks
        ]
        self.constants = {slot_of(x.outputs[0]): frameless(Tensor(x.attrs["value"])) for x in constants}
        self.instructions = [
            Instruction(
                node, slot_of, self.children, graph.logs.get(node.serial), graph.kernel_calls.get(node.serial)
            )
            for node in graph.nodes
            if node.op is not ops.CONST or id(node.outputs[0]) in marks
        ]
        self.outputs = list(map(slot_of, graph.outputs))
        self._start = [self.constants.get(k) for k in range(len(self.values))]
        self._large_constants = [k for k, x in self.constants.items() if not is_small_integer(x)]
        self.differentiates = bool(derivatives)

        needed = {NOTHING, *self.outputs}
        for instruction in reversed(self.instructions):
            instruction.last_uses = list({*instruction.inputs, *instruction.outputs} - needed)
            instruction.copies_results = self.differentiates and instruction.may_alias_input
            needed.update(instruction.inputs)
        self.captures_in_use = [slot_of(x) in needed for x in graph.captures]

    def slots(self, args: Sequence[Any] = (), captures: Sequence[Any] = ()) -> list[Any]:
        """Those for one run.

        A derivative goes by identity, so one tensor must not be two of the arguments.
        """
        slots = self._start.copy()
        for k, value in zip(
            self.parameters, (*(fresh_copies(args) if self.differentiates else args), *captures)
        ):
            slots[k] = value
        if context.trace is not None:  # made here, they are constants of the trace and not its arguments
            for k in self._large_constants:
                slots[k] = Tensor(self.constants[k]._value)
        return slots

    def __call__(self, args: Sequence[Any], captures: Sequence[Any], is_body: bool = True) -> list[Any]:
        if is_body:
            _check_state(self.graph.inputs, args)
        slots = self.slots(args, captures)
        if context.executor is None:
            for instruction in self.instructions:
                instruction.step(slots)
        else:
            context.executor.run(self, slots, is_body)
        return [slots[k] for k in self.outputs]


class Bound:
    """What an op gets for a subgraph: a function of a list of values."""

    __slots__ = ("captures", "program")

    def __init__(self, program: Program, captures: Sequence[Any]) -> None:
        self.program, self.captures = program, captures

    def __call__(self, args: Sequence[Any] = (), is_body: bool = True) -> list[Any]:
        return self.program(args, self.captures, is_body)


def _kernel_runner(call: KernelCall) -> Run:
    op, arguments = call
    if (
        arguments == tuple(map(Input, range(len(arguments))))
        if all(type(x) is Input for x in arguments)
        else False
    ):
        count = len(arguments)
        return lambda values: funnel.call(op, values[:count])
    places = [x.index if type(x) is Input else None for x in arguments]
    return lambda values: funnel.call(
        op, [Tensor(x) if k is None else values[k] for k, x in zip(places, arguments)]
    )


def _runner(node: Node, children: dict[Graph, Program]) -> Run:
    bound = inspect.BoundArguments(signature_of_op(node.op), dict(node.attrs))  # type: ignore[arg-type]
    run, args, kwargs = node.op.run, list(bound.args), bound.kwargs
    by_place = [(k, fill) for k, arg in enumerate(args) if (fill := _filler(arg, children))]
    by_name = [(key, fill) for key, arg in kwargs.items() if (fill := _filler(arg, children))]

    def call(values: list[Any]) -> Sequence[Any]:
        given = args.copy()
        for k, fill in by_place:
            given[k] = fill(values)
        result = run(
            *given, **({**kwargs, **{key: fill(values) for key, fill in by_name}} if by_name else kwargs)
        )
        if type(result) is Tensor:
            return [result]
        if result is None:
            return ()
        if type(result) is list and all(isinstance(x, Tensor | packing.Carried) for x in result):
            return result
        return [x for x in composites.flatten(result)[0] if isinstance(x, Tensor | packing.Carried)]

    return call


def _filler(attr: Any, children: dict[Graph, Program]) -> Callable[[list[Any]], Any] | None:
    """From the values of a node's inputs to one argument. None if that is the attribute itself."""
    cls = type(attr)
    if not any(parts_of(attr)):
        return None
    if cls is Input and not attr.as_variable:
        return operator.itemgetter(attr.index)
    if cls is Subgraph:
        program, places = children[attr.graph], [capture.index for capture in attr.captures]
        return lambda values: Bound(program, [values[k] for k in places])
    if cls is list or cls is tuple:
        items = [(item, _filler(item, children)) for item in attr]
        return lambda values: cls([fill(values) if fill else item for item, fill in items])
    return lambda values: replaced(
        attr, lambda x: values[x.index].owner if x.as_variable else values[x.index]
    )


def is_small_integer(tensor: Tensor) -> bool:
    return not tensor.dtype._differentiable and tensor._value.size <= funnel.SMALL


def fresh_copies(values: Sequence[Any]) -> list[Any]:
    """A new tensor for each of floats, whose gradient goes to the old one."""
    return [funnel.alias(x) if isinstance(x, Tensor) and x.dtype._differentiable else x for x in values]


def _with_fresh_results(run: Run, may_repeat: bool, values: list[Any]) -> Sequence[Any]:
    """Two tensors of a graph must stay two. The one result of a plain op is new, unless it is an input."""
    outputs = run(values)
    if len(outputs) != 1 or may_repeat:
        return fresh_copies(outputs)
    for value in values:
        if value is outputs[0] or type(value) is not Tensor:
            return fresh_copies(outputs)
    return outputs


@functools.lru_cache(maxsize=1024)
def _fits(shape: tuple[int, ...], dims: tuple[int | None, ...]) -> bool:
    return len(shape) == len(dims) and all(dim is None or dim == size for size, dim in zip(shape, dims))


def _misfit(declared: Sequence[GraphTensor], values: Sequence[Any]) -> tuple[GraphTensor, Tensor] | None:
    for tensor, value in zip(declared, values):
        dims = tensor._inferred._dims
        if type(value) is Tensor and dims is not None and not _fits(value._value.shape, dims):
            return tensor, value
    return None


def _check_state(inputs: Sequence[GraphTensor], values: Sequence[Any]) -> None:
    if misfit := _misfit(inputs, values):
        raise ValueError(
            f"{_errors.user_site()}: the state enters the loop with shape {misfit[0]._inferred}, but has "
            f"shape {misfit[1].shape} after an iteration. Allow the change with shape_invariants."
        )


def _check_outputs(node: Node, values: Sequence[Any]) -> None:
    misfit = _misfit(node.outputs, values)
    if misfit and "loop" in node.attrs:
        _check_state(node.outputs, values)
    if misfit or len(values) != len(node.outputs):
        given, said = (
            [tuple(x.shape._dims or ()) for x in each if isinstance(x, Tensor)]
            for each in (values, node.outputs)
        )
        # Only a host op's shapes are the user's own word. Any other has a rule that should have proved them.
        error = _errors.InvalidArgumentError if node.effects & Effects.HOST else _errors.InternalError
        raise error(
            None, None, f"{node.site}: {node.name} gives the shapes {given}, but its graph says {said}."
        )
