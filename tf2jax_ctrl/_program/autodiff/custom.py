"""`tf.custom_gradient`, and the decorators that are built on it."""

import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.checks import FAILURE, raise_if_failed
from tf2jax_ctrl._core.context import context, graph_being_recorded, runtime, setting, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import record
from tf2jax_ctrl._core.op import Application, Flat, Op, Taped, calculus
from tf2jax_ctrl._core.operand import unwrapped
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.signatures import signature_of
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._graph.node import STATEFUL, Node
from tf2jax_ctrl._graph.slices import AS_SLICES
from tf2jax_ctrl._graph.tensors import is_cell, is_small, is_static
from tf2jax_ctrl._ops.array import IndexedSlices, zeros_like
from tf2jax_ctrl._ops.math import cast
from tf2jax_ctrl._program.autodiff.recorder import Recorder
from tf2jax_ctrl._program.autodiff.sources import derivative_for, shape_now
from tf2jax_ctrl._program.control.nested import nested_call, types_of
from tf2jax_ctrl._program.control.running import graph_semantics, stage_nest, user_function
from tf2jax_ctrl._runtime.interpreter import Bound

Backward = Callable[[list[Any]], Any]
Pull = Callable[[Flat, Flat], Flat]  # from what a gradient closes over, and the cotangents
Taking = Callable[[dict[int, Tensor]], Backward]  # a recorded gradient, given the tensors that it uses
Later = tuple[dict[int, Tensor], Taking]
_MOST_ORDERS = 3  # a gradient may use the function that it belongs to, so tracing ahead must stop somewhere


class _Tracing(threading.local):
    depth = 0


_tracing = _Tracing()


@contextlib.contextmanager
def _tracing_ahead() -> Iterator[None]:
    _tracing.depth += 1
    try:
        if _tracing.depth > _MOST_ORDERS:
            raise NotImplementedError(f"Compiled custom gradients nest at most {_MOST_ORDERS} deep.")
        yield
    finally:
        _tracing.depth -= 1


class _VariableWatcher(Recorder):
    """Notes the trainable Variables that are read."""

    def _record(self, node: Taped) -> None:
        if type(node) is Node:
            cells = [x._cell for x in node.differentiable_inputs() if is_cell(x)]
            self._tracked.update({id(cell): cell for cell in cells if cell.trainable})
        elif node.inputs and isinstance(cell := node.inputs[0], Cell) and cell.trainable:
            self._tracked[id(cell)] = cell

    def _tracks(self, tensor: Any) -> bool:
        return False


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns `(result, grad_fn)`, so that `grad_fn` is its gradient.

    `grad_fn(*upstream)` returns a gradient for each argument. If `f` reads trainable Variables, it takes
    `variables=` too and returns `(for the arguments, for the variables)`.
    """
    return custom_gradient if f is None else _WithGradient(f)


class _WithGradient:
    """As a method, it binds `f`, so that `self` is not among the arguments that need a gradient."""

    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f = f

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return _WithGradient(types.MethodType(self._f, instance))

    def __reduce__(self) -> Any:
        return self._f.__qualname__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        passed = [x._cell for x in map(unwrapped, _nest.leaves((args, kwargs))) if isinstance(x, Variable)]
        in_graph = graph_semantics()
        if in_graph:
            args = packing.to_tensors(args)
        watcher = _VariableWatcher()
        with setting(recorders=(*context.recorders, watcher)):
            result, grad_fn = user_function("custom_gradient", "f", self._f)(*args, **kwargs)
        layout, results = packing.pack(result)
        variables = [cell.owner for cell in sorted(watcher._tracked.values(), key=lambda cell: cell.serial)]
        variables = [variable for variable in variables if not any(variable._cell is cell for cell in passed)]
        if in_graph:
            variables.sort(key=lambda variable: variable.name)
        leaves = [packing.to_tensor(leaf) for leaf in composites.flatten(args)[0]]
        grad_fn = user_function("custom_gradient", "grad_fn", grad_fn)
        inputs, backward = _backward(grad_fn, leaves, variables, results)
        return layout.rebuild(_attach(inputs, results, backward))


def _backward(
    grad_fn: Any, leaves: list[Any], variables: list[Variable], results: list[Tensor]
) -> tuple[list[Tensor], Backward]:
    """The tensors that get a gradient, and the map from the results' cotangents to theirs."""
    parameters = signature_of(grad_fn).parameters
    if variables and not any(
        name == "variables" or p.kind is p.VAR_KEYWORD for name, p in parameters.items()
    ):
        raise TypeError(
            f"custom_gradient: the function reads the Variables {[v.name for v in variables]}, so grad_fn "
            "must take a keyword argument `variables` and return their gradients too."
        )
    sources = leaves + [variable.read_value() for variable in variables]

    def backward(cotangents: list[Any]) -> list[Any]:
        upstream = [zeros_like(y) if ct is None else ct for ct, y in zip(cotangents, results)]
        found, extra = grad_fn(*upstream, variables=variables) if variables else (grad_fn(*upstream), [])
        found = _gradients_in(found, len(leaves)) if leaves else []
        if len(found) != len(leaves) or len(extra) != len(variables):
            raise ValueError(
                f"custom_gradient: grad_fn must return {len(leaves)} gradients for the arguments and "
                f"{len(variables)} for Variables, not {len(found)} and {len(extra)}. Use None for none."
            )
        return [
            _as_gradient(g, x) if g is not None and x.dtype._differentiable else None
            for g, x in zip([*found, *extra], sources)
            if isinstance(x, Tensor)
        ]

    return [x for x in sources if isinstance(x, Tensor)], backward


def _as_gradient(given: Any, x: Tensor) -> Any:
    if not isinstance(given, IndexedSlices):
        return convert_to_tensor(given, dtype_hint=x.dtype)
    indices = cast(given.indices, dtypes.int64)
    return IndexedSlices(convert_to_tensor(given.values, x.dtype), indices, shape_now(x))


def _gradients_in(found: Any, count: int) -> list[Any]:
    """IndexedSlices stand for one gradient, and other composites for one of each component."""
    leaves = _nest.leaves(found)
    return leaves if len(leaves) == count else composites.flatten(found)[0]


class _Checked(Sequence[Any]):
    """Gradients, each of which must fit its tensor only if it is asked for."""

    def __init__(self, found: list[Any], inputs: list[Tensor]) -> None:
        self._found, self._inputs = found, inputs

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, i: Any) -> Any:
        gradient = self._found[i]
        if gradient is None or isinstance(gradient, IndexedSlices):
            return gradient
        return derivative_for("A custom gradient", gradient, self._inputs[i])


def _attach(
    inputs: list[Tensor], results: list[Tensor], backward: Backward, later: Later | None = None
) -> list[Tensor]:
    """Copies of `results` whose gradient is `backward`: to a tape, and to JAX if they are being traced."""
    if recording() is not None:
        return _recorded(inputs, results, backward)
    if context.graph is not None:  # in a JAX transformation that a recorded function has started
        inputs, results = ([Tensor(resolve(t)._array()) for t in each] for each in (inputs, results))
    inputs, results = ([resolve(t) for t in each] for each in (inputs, results))

    def checked(backward: Backward) -> Backward:
        return lambda cotangents: _Checked([*backward(cotangents), *[None] * len(results)], inputs)

    if not tracing():
        values = [t._value for t in results]
    elif later is None:
        values = _as_custom_vjp(inputs, results, *_traced(checked(backward), results))
    else:
        outside, taking = later
        rule = _traced_later(outside, lambda tensors: checked(taking(tensors)), results)
        values = _as_custom_vjp(inputs, results, *rule)
    outputs = [Tensor(value) for value in values]
    reach = [frozenset(range(len(inputs)))] * len(results)
    op = Op("custom_gradient", lambda values: values[len(inputs) :], reach)
    node = Application(op, inputs + results, outputs)
    node.backward = checked(backward)
    record(node)
    return outputs


def _recorded(inputs: list[Tensor], results: list[Tensor], backward: Backward) -> list[Tensor]:
    """The same as a node. `backward` is recorded now, and its errors wait until a gradient needs it."""
    builder, given = GraphBuilder("grad_fn", is_body=True), [1] * len(inputs)
    whole: list[Any] = []

    def flat() -> list[Any]:
        gradients = backward(
            [builder.placeholder(y.shape, y.dtype) if y.dtype._differentiable else None for y in results]
        )
        parts = [
            [g.values, g.indices] if isinstance(g, IndexedSlices) else [g][: g is not None] for g in gradients
        ]
        given[:] = map(len, parts)
        whole.extend(gradient for gradient in gradients if gradient is not None)
        return [tensor for tensors in parts for tensor in tensors]

    sources, needs_tape = inputs, False
    try:
        with _tracing_ahead():
            grad_fn: Any = builder.record(flat)
    except Exception as error:
        grad_fn = error
    else:
        graph, sources = grad_fn.graph, [x for x, flag in zip(inputs, given) if flag]
        # JAX would trace the gradient ahead, where it can neither stop for the host nor change any state.
        made = [x for node in passes.walk(graph.nodes) for x in node.outputs]
        is_dynamic = all(map(is_static, (*graph.inputs, *inputs))) and not all(map(is_static, made))
        fits = all(gradient.shape.is_compatible_with(x.shape) for gradient, x in zip(whole, sources))
        needs_tape = is_dynamic or not fits or bool(passes.effects_of(graph) & (STATEFUL | Effects.HOST))
    arguments = {
        "inputs": inputs,
        "results": results,
        "grad_fn": grad_fn,
        "given": tuple(given),
        "needs_tape": needs_tape,
        "may_fail": builder.may_fail,
    }
    places = frozenset(k for k, flag in enumerate(given) if flag)
    through = inputs, [places] * len(results)
    return graph_being_recorded().add(CUSTOM_GRADIENT, arguments, types_of(results), through=through, cost=2)


def _run_custom_gradient(
    inputs: list[Tensor],
    results: list[Tensor],
    grad_fn: Bound | Exception,
    given: Sequence[int],
    needs_tape: bool,
    may_fail: bool,
) -> list[Tensor]:
    """`given` has the number of tensors in each input's gradient."""
    if isinstance(grad_fn, Exception):
        return _attach(inputs, results, functools.partial(_raise, grad_fn))
    program, captures = grad_fn.program, dict(enumerate(grad_fn.captures))

    def pull(taken: dict[int, Any], cotangents: list[Any]) -> list[Any]:
        pairs = [(ct, y) for ct, y in zip(cotangents, results) if y.dtype._differentiable]
        with setting(in_function=True, loose_shapes=True, convert=None):
            upstream = [zeros_like(y) if ct is None else ct for ct, y in pairs]
            gradients = iter(program(upstream, list((captures | taken).values()), is_body=False))
        return [
            IndexedSlices(next(gradients), next(gradients), x.shape)
            if count == AS_SLICES
            else next(gradients)
            if count
            else None
            for count, x in zip(given, inputs)
        ]

    def taking(tensors: dict[int, Tensor]) -> Backward:
        return functools.partial(pull, tensors)

    tensors = {key: x for key, x in captures.items() if x is not None}
    is_plain = not needs_tape and all(type(x) is Tensor for x in tensors.values())
    return _attach(inputs, results, taking({}), (tensors, taking) if is_plain else None)


CUSTOM_GRADIENT = register(OpDef("CustomGradient", _run_custom_gradient))


def _as_custom_vjp(inputs: list[Tensor], results: list[Tensor], outside: Flat, pull: Pull) -> Flat:
    jax, conjugate = runtime().jax, calculus().conjugate

    @jax.custom_vjp
    def attached(inputs: Flat, results: Flat, outside: Flat) -> Flat:
        return results

    def rule(outside: Flat, cotangents: Flat) -> tuple[Flat, None, None]:
        found = pull(outside, conjugate(cotangents))
        return [g if g is None else conjugate([g])[0] for g in found], None, None

    attached.defvjp(lambda *args: (attached(*args), args[2]), rule)
    return attached([t._value for t in inputs], [jax.lax.stop_gradient(t._value) for t in results], outside)


def _traced(backward: Backward, results: list[Tensor]) -> tuple[Flat, Pull]:
    """`backward` as a function of arrays, and what it closes over. Its errors wait until it is needed."""
    from tf2jax_ctrl._runtime import staging

    floats = [t.dtype._differentiable for t in results]
    like = staging.like(results, keep=False)
    given: list[bool] = []

    def flat(args: list[Tensor]) -> list[Tensor]:
        found = backward([arg if is_float else None for arg, is_float in zip(args, floats)])
        found = list(found)[: len(found) - len(results)]
        given.extend(g is not None for g in found)
        return [convert_to_tensor(g) for g in found if g is not None]

    try:
        with _tracing_ahead(), setting(shape_checks=None):
            program = staging.stage(flat, like)
        if any(cell.owner is not None for cell in program.written):
            raise NotImplementedError(
                "A grad_fn cannot assign to a Variable here. Return the value as a gradient."
            )
    except Exception as error:
        return [], functools.partial(_raise, error)
    closure = staging.Closure(program)

    def pull(outside: Flat, cotangents: Flat) -> Flat:
        zeros = runtime().jnp.zeros
        args = [ct if ok else zeros(t.shape, t.dtype) for ct, ok, t in zip(cotangents, floats, like)]
        with calculus().silent():
            gradients, state = closure.run(program, args, outside, closure.state(outside))
        failure = dict(zip(closure.written, state)).get(FAILURE)
        if failure is not None and gradients and context.runtime_checks is not False:
            gradients = runtime().alarm.guarded(failure, gradients, raise_if_failed)
        each = iter(gradients)
        return [next(each) if flag else None for flag in given]

    with setting(recorders=()):
        return [resolve(t)._array() for t in closure.inputs()], pull


def _traced_later(outside: dict[int, Tensor], taking: Taking, results: list[Tensor]) -> tuple[Flat, Pull]:
    """The same for a gradient that uses only these tensors. It is traced only if JAX asks for it."""
    fixed = {
        key: origins.evaluate(t)
        for key, t in outside.items()
        if t._known and (t.dtype._numpy.hasobject or (is_small(t) and not t.dtype._differentiable))
    }
    moving, on_mesh = [key for key in outside if key not in fixed], context.on_mesh

    def pull(arrays: Flat, cotangents: Flat) -> Flat:
        with setting(trace=None, graph=None, recorders=(), on_mesh=on_mesh):
            tensors = {key: Tensor(value) for key, value in (*fixed.items(), *zip(moving, arrays))}
            closed_over, traced = _traced(taking(tensors), results)
            return traced(closed_over, cotangents)

    with setting(recorders=()):
        return [resolve(outside[key])._array() for key in moving], pull


def _raise(error: Exception, *_: Any) -> Any:
    raise error


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity."""

    @custom_gradient
    @functools.wraps(f)
    def passing(*args: Any, **kwargs: Any) -> Any:
        def grad_fn(*upstream: Tensor, variables: Any = None) -> Any:
            return upstream if variables is None else (upstream, [None] * len(variables))

        return f(*args, **kwargs), grad_fn

    return passing


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, which compiled code runs again for its gradient instead of keeping its intermediate values."""

    @functools.wraps(f)
    def recomputing(*args: Any, **kwargs: Any) -> Any:
        fn = user_function("recompute_grad", "f", f)
        if context.trace is None:
            with setting(depth=context.depth + 1):
                return fn(*args, **kwargs)
        if recording() is not None:
            return nested_call(RECOMPUTE, lambda: fn(*args, **kwargs), {})
        from tf2jax_ctrl._runtime import staging

        program, layout = stage_nest(lambda _: fn(*args, **kwargs))
        closure, op = staging.as_op("recompute_grad", program, 0)
        if not program.has_effects:
            plain = op.run
            op.run = lambda values: runtime().jax.checkpoint(lambda xs: plain(xs))(values)
        return layout.rebuild(closure.call(op, []))

    return recomputing


def _run_recomputing(function: Bound) -> list[Any]:
    return list(recompute_grad(lambda: function(is_body=False))())


RECOMPUTE = register(OpDef("RecomputeGrad", _run_recomputing))
