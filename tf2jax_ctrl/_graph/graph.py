"""`Graph`: the calls that a Python function made, in order, to be made again on other tensors.

While a graph is recorded it is the context's frame, so the funnel, cells and checks all report to it. An op
whose arguments have static shapes runs as usual, and each of its kernels becomes a step. Where a size is
unknown, or the op asks for a value that only data can give, the whole op becomes one step, whose shapes are
inferred. A loop's body or a branch is a graph of its own, which simply uses the tensors of those around it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tf2jax_ctrl._base import _config, _errors, _nest
from tf2jax_ctrl._core import dtypes, funnel, origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, outside_traces, runtime, setting
from tf2jax_ctrl._core.convert import convert_to_tensor, converts_itself
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.kernel import Inferred
from tf2jax_ctrl._core.op import IDENTITY, KernelOp, Op, Reach
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Array, Tensor, inaccessible
from tf2jax_ctrl._graph import abstract, probing
from tf2jax_ctrl._graph.replay import Replay, first_value
from tf2jax_ctrl._graph.steps import Run, Step, StepOp, Template, tensors_in
from tf2jax_ctrl._graph.tensors import GraphTensor, frameless, is_flow, is_small, is_static, stays_on_host

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.plain_jax import PlainJax

Type = tuple[TensorShape, DType]


class Graph:
    """`steps` take the values of `inputs`, and of `free`, to those of `results`."""

    writes: dict[Cell, Tensor] = {}  # as a frame it holds none: a write is a step

    def __init__(self, name: str, is_body: bool = False) -> None:
        self.name = name
        self.is_body = is_body  # it may run any number of times, so not even its constants may leave it
        self.parent: Any = None  # the frame around it, while it is recorded
        self.trace_state: Any = None
        self.steps: list[Step] = []
        self.inputs: list[Any] = []
        self.input_shapes: list[Any] = []
        self.results: list[Any] = []
        self.free: list[Any] = []  # what it uses and does not make
        self.touched: dict[Cell, bool] = {}  # each cell, and whether it is written
        self.reads: dict[Cell, None] = {}  # the cells that it may have a derivative for
        self.has_unknowns = False  # the user's Python may have seen None for a size
        self.differentiates = False
        self.lifts_variables = False  # some were made under `init_scope` while it was recorded
        self.closed = True  # it holds no tracer of a JAX transformation around it
        self.plain_jax: PlainJax | None = None
        self.runners: dict[Any, Any] = {}  # kept for whoever runs it in parts
        self._constants: dict[int, tuple[Tensor, Tensor]] = {}
        self._inside_op = self._is_scratch = False
        self._first_values = Replay()

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False) -> NoReturn:
        raise NotImplementedError("This graph has no GraphDef. See what it does with tf2jax_ctrl.explain.")

    # Recording

    @contextlib.contextmanager
    def as_default(self) -> Iterator["Graph"]:
        """A block whose ops join this graph."""
        self.parent, self.trace_state = context.frame, runtime().trace_state() if _config.on_jax() else None
        try:
            with setting(frame=self, recording=self, recorders=(), graph=True, hosting=None, doubts=None):
                yield self
        finally:
            if isinstance(self.parent, Graph):
                self.parent.has_unknowns |= self.has_unknowns
            self.parent = None

    def record(self, fn: Callable[[], Sequence[Any]]) -> "Graph":
        """Records `fn`, which makes the placeholders and returns the results."""

        def recorded() -> None:
            with self.as_default():
                self.results = [self.capture(x) if isinstance(x, Tensor) else x for x in fn()]

        if _config.on_jax():
            from tf2jax_ctrl._graph.plain_jax import PlainJax

            PlainJax(self).around(recorded)
        else:
            recorded()
        self._prune()
        return self

    def scratch(self) -> "Graph":
        """A graph in which to try an op on static shapes."""
        graph = Graph("scratch")
        graph._inside_op = graph._is_scratch = True
        return graph

    def placeholder(self, shape: Any, dtype: Any, start: Any = None, name: str | None = None) -> GraphTensor:
        """A new input. `start` is its value the first time."""
        tensor = GraphTensor(self, TensorShape(shape), dtypes.as_dtype(dtype), name or "Placeholder")
        tensor._frame_input, tensor._start = True, start
        self.has_unknowns |= not is_static(tensor)
        self.inputs.append(tensor)
        self.input_shapes.append(tensor._shape._dims)
        return tensor

    def add(
        self,
        op: Op | str,
        run: Run,
        uses: Sequence[Any],
        types: Sequence[Type] = (),
        *,
        inputs: Sequence[Any] | None = None,
        reach: Reach | None = None,
        **fields: Any,
    ) -> Step:
        """Appends a step with results of these types. `fields` are those of `Step`.

        Tapes see it as an op on `inputs`, by default the tensors among `uses`.
        """
        uses = [self.capture(use) if isinstance(use, Tensor) else use for use in uses]
        tensors = [use for use in uses if isinstance(use, Tensor)]
        if isinstance(op, str):
            plain = inputs is None and len(tensors) == len(uses) and not any(map(is_flow, uses))
            op = StepOp(op, run, reach, closed=plain and not (fields.get("stateful") or fields.get("cut")))
        step = Step(op, run, uses, tensors if inputs is None else inputs)
        step.outputs = outputs = [GraphTensor(self, shape, dtype, op.name) for shape, dtype in types]
        vars(step).update(fields)
        if isinstance(op, StepOp):
            step.shapes = [shape._dims for shape, _ in types]
            op.closed = op.closed and not any(map(is_flow, outputs))
            if not all(map(is_static, outputs)):
                if self._inside_op:
                    raise _errors.DynamicShapeError(f"the shape of the result of {op.name} depends on data")
                self.has_unknowns = True
        if step.cut is None and (any(map(stays_on_host, uses)) or any(map(stays_on_host, outputs))):
            step.cut = _errors.DynamicShapeError(f"{op.name} works on strings or Python objects")
        known = op.closed and all(t._known for t in step.inputs)
        from_shapes = op.closed and all(t._known or getattr(t, "_from_shapes", False) for t in step.inputs)
        for output in outputs:
            output._node, output._known, output._from_shapes = step, known, from_shapes
        self.steps.append(step)
        if context.recorders:
            funnel.show(step)
        return step

    def _prune(self) -> None:
        """Drops the steps that have no effect and that nothing uses, and finds what comes from outside."""
        needed, kept = {id(x): x for x in self.results}, []
        used = {id(x) for x in self._needed_without_checks()}
        for step in reversed(self.steps):
            wanted = any(id(t) in needed for t in step.outputs) or id(step) in needed
            if wanted or (any(id(t) in used for t in step.serves) if step.serves else step.stateful):
                step.logged = id(step) in needed
                kept.append(step)
                needed.update((id(use), use) for use in step.uses)
                used.update(map(id, step.uses))
        self.steps = kept[::-1]
        self.differentiates = any(step.regions for step in kept)
        for step in kept if self.differentiates else ():
            step.renews = step.shapes is not None
        own = {id(x) for step in kept for x in (step, *step.outputs)} | set(map(id, self.inputs))
        self.free = [x for key, x in reversed(needed.items()) if key not in own]
        self._constants, self.plain_jax, self._first_values = {}, None, Replay()

    def _needed_without_checks(self) -> list[Any]:
        needed = {id(x): x for x in self.results}
        for step in reversed(self.steps):
            if (
                (step.stateful and not step.serves)
                or id(step) in needed
                or any(id(t) in needed for t in step.outputs)
            ):
                needed.update((id(x), x) for x in (*step.uses, *step.outputs))
        return list(needed.values())

    @functools.cached_property
    def weight(self) -> int:
        return sum(step.weight for step in self.steps)

    @property
    def stateful(self) -> bool:
        return any(step.stateful and not step.serves for step in self.steps)

    # As the context's frame

    def encloses(self, frame: Any) -> bool:
        while frame is not None and frame is not self:
            frame = frame.parent
        return frame is self

    def is_current(self) -> bool:
        """False inside one of JAX's transformations that the function has started. Its ops are plain JAX."""
        return self.trace_state is None or bool(self.trace_state == runtime().trace_state())

    def capture(self, tensor: Tensor) -> Tensor:
        """The tensor as steps hold it. A constant of floats gets a step, so that a gradient can go to it."""
        owner = tensor._frame
        if not isinstance(owner, Graph):
            if owner is not None and tensor._traced and not owner.encloses(self):
                return self._escaped(tensor)
            return tensor
        if owner is not self and not owner.encloses(self):
            return self._escaped(tensor)
        if type(tensor) is GraphTensor:
            return tensor
        if id(tensor) not in owner._constants:
            owner._constants[id(tensor)] = tensor, owner._taken_in(tensor)
        return owner._constants[id(tensor)][1]

    def _escaped(self, tensor: Tensor) -> Tensor:
        if not tensor._known or getattr(tensor._frame, "is_body", False):
            raise inaccessible(tensor)
        if id(tensor) not in self._constants:
            self._constants[id(tensor)] = tensor, self._taken_in(Tensor(origins.evaluate(tensor)))
        return self._constants[id(tensor)][1]

    def _taken_in(self, tensor: Tensor) -> Tensor:
        value = tensor._value
        if tensor._traced:
            return self.plain_jax_now().tensor_for(value)
        if not tensor.dtype._differentiable:
            return frameless(tensor)
        with setting(recorders=()):
            step = self.add("Const", lambda _: [Tensor(value)], (), [(tensor.shape, tensor.dtype)])
        step.is_constant, step.weight, step.shapes, step.outputs[0]._memo = True, 0, None, np.asarray(value)
        return step.outputs[0]

    def plain_jax_now(self) -> "PlainJax":
        """The keeper of JAX's tracers for the graph that is being recorded."""
        found = context.frame.plain_jax if isinstance(context.frame, Graph) else None
        if found is None:
            raise _errors.DynamicShapeError("plain JAX code takes a graph's tensor outside tf.function")
        return found

    def read(self, cell: Cell) -> Tensor:
        shape = shape_of(cell.value.shape) if cell.owner is None else cell.owner.shape
        self.touched.setdefault(cell, False)
        if cell.dtype._differentiable:
            self.reads[cell] = None
        cut = None if cell.fixed_shape else _errors.DynamicShapeError(f"{cell.label} may change its shape")
        types = [(shape, cell.dtype)]
        step = self.add("ReadVariableOp", _read, [cell], types, inputs=[cell], reads=cell, cut=cut, weight=0)
        step.op, step.shapes = IDENTITY if cell.dtype._differentiable else step.op, None
        return step.outputs[0]

    def write(self, cell: Cell, tensor: Tensor) -> None:
        self.touched[cell] = True
        self.add("AssignVariableOp", _write, [cell, tensor], inputs=(), stateful=True)

    def has_written(self, cell: Cell) -> bool:
        return False

    def lift(self, tensor: Tensor) -> Array:
        """The concrete value with which a Variable that is made during the recording starts."""
        tensor = self.capture(tensor)
        if tensor._known:
            return origins.evaluate(tensor)
        with outside_traces(), setting(graph=True, observer=None):
            value = first_value(tensor, self._first_values)
        if value is None:
            raise ValueError(
                "A Variable made in traced code cannot start from this value, which is not known until the "
                "code runs. Make it outside, or under tf.init_scope(), and assign to it here."
            )
        return value._value

    def expect(self, tensor: GraphTensor, shape: TensorShape) -> None:
        """Has each run check what `set_shape` has said."""

        def ensure(values: list[Any]) -> list[Any]:
            values[0].set_shape(shape)
            return []

        with setting(recorders=()):
            self.add("set_shape", ensure, [tensor], stateful=True, serves=[tensor], weight=0)

    # Ops

    def apply(self, op: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What the funnel does with a call while this graph is recorded."""
        if not self.is_current():
            return self._as_plain_jax(op, inputs)
        inputs = [self.capture(t) for t in inputs]
        if not all(map(is_static, inputs)):
            return list(self._as_one_step(_CALL, funnel.call, (op, inputs), {}))
        if isinstance(op, KernelOp) and (results := _folded(op, inputs)) is not None:
            return results
        types = [(shape_of(shape), dtype) for shape, dtype in abstract.result_types(op, inputs)]
        step = self.add(op, functools.partial(funnel.call, op), inputs, types)
        is_settled = not step.outputs or step.outputs[0]._known
        if is_settled or (entries := abstract.moved_entries(op, inputs)) is None:
            return list(step.outputs)
        return [with_entries(t, found.ravel().tolist()) for t, found in zip(step.outputs, entries)]

    def _as_plain_jax(self, op: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays = [Tensor(t._array()) if type(t) is GraphTensor else t for t in inputs]
        for tensor in arrays:
            tensor._frame = self
        with setting(recording=None):
            return funnel.call(op, arrays)

    def call(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What `recordable` does with a call."""
        fn, indivisible = op.run, bool(op.resource) and not self._is_scratch
        if (self._inside_op and not indivisible) or op.shape is Inferred.FROM_PARTS or not self.is_current():
            return fn(*args, **kwargs)
        unknown: list[Any] = []
        args, kwargs = _prepared(args, unknown), _prepared(kwargs, unknown) if kwargs else kwargs
        if unknown or indivisible:
            return self._as_one_step(op, fn, args, kwargs)
        start, self._inside_op = len(self.steps), True
        try:
            result = fn(*args, **kwargs)
        except _errors.DynamicShapeError:
            self.steps[start:] = [step for step in self.steps[start:] if step.is_constant]
        else:
            checks = [step for step in self.steps[start:] if step.op.name == "check"]
            if checks and (made := [t for t in tensors_in(result) if type(t) is GraphTensor]):
                for step in checks:
                    step.serves = made
            return result
        finally:
            self._inside_op = False
        return self._as_one_step(op, fn, args, kwargs)

    def _as_one_step(self, op: Any, fn: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        template, indivisible = Template(args, kwargs), bool(getattr(op, "resource", None))
        template.slots = [
            slot if indivisible and not isinstance(slot, Tensor) else self.capture(convert_to_tensor(slot))
            for slot in template.slots
        ]
        if indivisible and not all(
            is_static(slot) for slot in template.slots if not isinstance(slot, Tensor)
        ):
            outcome = probing.Outcome(
                _nest.LEAF, [None], stateful=True, touched={template.slots[0]._cell: True}
            )
        else:
            outcome = probing.infer(self, op, fn, template)
        if outcome.passes_on is not None:
            return template.slots[outcome.passes_on]
        fill, call = template.fill, fn if op is _CALL else functools.partial(_again, op)

        def run(values: list[Any]) -> list[Tensor]:
            args, kwargs = fill(values)
            return tensors_in(call(*args, **kwargs))

        for cell, written in outcome.touched.items():
            self.touched[cell] = written or self.touched.get(cell, False)
        types = [(x.shape, x.dtype) for x in outcome.leaves if isinstance(x, TensorSpec)]
        fields: dict[str, Any] = {"stateful": outcome.stateful, "weight": 2}
        if indivisible:
            fields["inputs"] = ()
        step = self.add(fn.__name__, run, template.slots, types, reach=outcome.reach, **fields)
        step.op.kernel = outcome.kernel
        made = iter(step.outputs)
        return outcome.structure.unflatten(
            next(made) if isinstance(x, TensorSpec) else x for x in outcome.leaves
        )

    def check(self, run: Callable[..., None], tensors: Sequence[Tensor]) -> None:
        """Appends a check, which an op's results may be all that needs."""

        def checked(values: list[Any]) -> list[Any]:
            run(*values)
            return []

        self.add("check", checked, tensors, inputs=(), stateful=True)

    def host(
        self,
        name: str,
        run: Callable[..., Any],
        inputs: Sequence[Tensor],
        specs: Sequence[Any],
        stateful: bool,
    ) -> list[Tensor]:
        """What `on_host` does with a call."""
        if not stateful and all(t._known and t.dtype is not dtypes.resource for t in inputs):
            # In a body, which may never run, a fault must wait until it does.
            with setting(recording=None), contextlib.suppress(*[_errors.OpError] * self.is_body):
                return list(run(*map(self.capture, inputs)))
        cut, types = (
            _errors.DynamicShapeError(f"{name} runs on the host"),
            [(s.shape, s.dtype) for s in specs],
        )
        step = self.add(
            name, lambda values: run(*values), inputs, types, inputs=(), stateful=stateful, cut=cut
        )
        return list(step.outputs)


_CALL = object()  # stands for a kernel that is called on unknown sizes


def _again(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return op.run(*args, **kwargs) if context.recording is None else context.recording.call(op, args, kwargs)


def _read(values: list[Any]) -> list[Tensor]:
    return [values[0].read()]


def _write(values: list[Any]) -> list[Tensor]:
    values[0].write(values[1])
    return []


def _folded(op: KernelOp, inputs: Sequence[Tensor]) -> list[Tensor] | None:
    """The results at once, for strings that are constants and for arithmetic on small integers."""
    if not all(t._known for t in inputs):
        return None
    if not any(t.dtype is dtypes.string for t in inputs):
        small = all(not (t._traced or t.dtype._differentiable) and is_small(t) for t in inputs)
        if not (small and op.result_size <= funnel.SMALL and op.facts.foldable):
            return None
    results = funnel.on_numpy(op, [origins.evaluate(t) for t in inputs])
    if all(x.size <= funnel.SMALL or x.dtype.hasobject for x in results):
        return [Tensor(result) for result in results]
    return None


def with_entries(tensor: GraphTensor, entries: Sequence[int | None]) -> Tensor:
    """An integer tensor of which these elements are known: a constant, if all are."""
    if None not in entries:
        return Tensor(np.array(entries, tensor.dtype._numpy).reshape(tensor.shape.as_list()))
    tensor._entries = tuple(entries)
    return tensor


_PLAIN = {type(None), bool, int, float, str, DType, np.ndarray, TensorShape}


def _prepared(value: Any, unknown: list[Any]) -> Any:
    """An argument, with the objects that convert themselves converted. Notes those of unknown shape."""
    cls = type(value)
    if cls in _PLAIN:
        return value
    if cls in (list, tuple):
        return cls([_prepared(item, unknown) for item in value])
    if cls is dict:
        return {key: _prepared(item, unknown) for key, item in value.items()}
    if cls is slice:
        return slice(*_prepared((value.start, value.stop, value.step), unknown))
    if not isinstance(value, Operand):
        if converts_itself(value) and not getattr(value, "_stays_whole", False):
            return _prepared(convert_to_tensor(value), unknown)
        if isinstance(value, list | tuple) or composites.is_composite(value):
            _prepared(composites.flatten(value)[0], unknown)
    elif not is_static(value):
        unknown.append(value)
    return value
