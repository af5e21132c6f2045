"""`tf.custom_gradient`, and the decorators that are built on it."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl import _config, _nest
from tf2jax_ctrl._autodiff.recorder import Recorder
from tf2jax_ctrl._autodiff.sources import derivative_for
from tf2jax_ctrl._control import packing
from tf2jax_ctrl._control.running import graph_semantics, stage_nest, user_function
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import context, runtime, setting, tracing
from tf2jax_ctrl._core.convert import zeros_like
from tf2jax_ctrl._core.funnel import record
from tf2jax_ctrl._core.op import Flat, Node, Op, calculus
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.variable import Variable

Backward = Callable[[list[Any]], list[Any]]
_MOST_ORDERS = 3  # a gradient may use the function that it belongs to, so tracing ahead must stop somewhere


class _Tracing(threading.local):
    depth = 0


_tracing = _Tracing()


class _VariableWatcher(Recorder):
    """Notes the trainable Variables that are read."""

    def _record(self, node: Node) -> None:
        if node.inputs and isinstance(cell := node.inputs[0], Cell) and cell.trainable:
            self._tracked[id(cell)] = cell

    def _tracks(self, tensor: Any) -> bool:
        return False


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns `(result, grad_fn)`, so that `grad_fn` is its gradient.

    `grad_fn(*upstream)` returns a gradient for each argument. If `f` reads trainable Variables, it takes
    `variables=` too and returns `(for the arguments, for the variables)`.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        passed = [leaf._cell for leaf in _nest.leaves((args, kwargs)) if isinstance(leaf, Variable)]
        if graph_semantics():
            args = packing.to_tensors(args)
        watcher = _VariableWatcher()
        with setting(recorders=(*context.recorders, watcher)):
            result, grad_fn = user_function("custom_gradient", "f", f)(*args, **kwargs)
        layout, results = packing.pack(result)
        if not _config.on_jax():
            return layout.rebuild(results)
        cells = sorted(set(watcher._tracked.values()) - set(passed), key=lambda cell: cell.serial)
        leaves = [packing.to_tensor(leaf) for leaf in _nest.leaves(args)]
        grad_fn = user_function("custom_gradient", "grad_fn", grad_fn)
        inputs, backward = _backward(grad_fn, leaves, [cell.owner for cell in cells], results)
        return layout.rebuild(_attach(inputs, [resolve(t) for t in results], backward))

    return decorated


def _backward(
    grad_fn: Any, leaves: list[Any], variables: list[Variable], results: list[Tensor]
) -> tuple[list[Tensor], Backward]:
    """The tensors that get a gradient, and the checked map from the results' cotangents to theirs."""
    parameters = inspect.signature(grad_fn).parameters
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
        found = _nest.leaves(found) if leaves else []
        if len(found) != len(leaves) or len(extra) != len(variables):
            raise ValueError(
                f"custom_gradient: grad_fn must return {len(leaves)} gradients for the arguments and "
                f"{len(variables)} for Variables, not {len(found)} and {len(extra)}. Use None for none."
            )
        return [
            derivative_for("A custom gradient", g, x) if g is not None and x.dtype._differentiable else None
            for g, x in zip([*found, *extra], sources)
            if isinstance(x, Tensor)
        ]

    return [resolve(x) for x in sources if isinstance(x, Tensor)], backward


def _attach(inputs: list[Tensor], results: list[Tensor], backward: Backward) -> list[Tensor]:
    """Copies of `results` whose gradient is `backward`: to a tape, and to JAX if they are being traced."""
    values = _as_custom_vjp(inputs, results, backward) if tracing() else [t._value for t in results]
    outputs = [Tensor(value) for value in values]
    reach = [frozenset(range(len(inputs)))] * len(results)
    op = Op("custom_gradient", lambda values: values[len(inputs) :], reach)
    node = Node(op, inputs + results, outputs)
    node.backward = lambda cotangents: backward(cotangents) + [None] * len(results)
    record(node)
    return outputs


def _as_custom_vjp(inputs: list[Tensor], results: list[Tensor], backward: Backward) -> Flat:
    jax, conjugate = runtime().jax, calculus().conjugate
    outside, pull = _traced(backward, results)

    @jax.custom_vjp
    def attached(inputs: Flat, results: Flat, outside: Flat) -> Flat:
        return results

    def rule(outside: Flat, cotangents: Flat) -> tuple[Flat, None, None]:
        found = pull(outside, conjugate(cotangents))
        return [g if g is None else conjugate([g])[0] for g in found], None, None

    attached.defvjp(lambda *args: (attached(*args), args[2]), rule)
    return attached([t._value for t in inputs], [jax.lax.stop_gradient(t._value) for t in results], outside)


def _traced(backward: Backward, results: list[Tensor]) -> tuple[Flat, Callable[[Flat, Flat], Flat]]:
    """`backward` as a function of arrays, and what it closes over. Its errors wait until it is needed."""
    from tf2jax_ctrl._tracing import staging

    floats = [t.dtype._differentiable for t in results]
    given: list[bool] = []

    def flat(args: list[Tensor]) -> list[Tensor]:
        found = backward([arg if is_float else None for arg, is_float in zip(args, floats)])
        given.extend(g is not None for g in found)
        return [g for g in found if g is not None]

    _tracing.depth += 1
    try:
        if _tracing.depth > _MOST_ORDERS:
            raise NotImplementedError(f"Compiled custom gradients nest at most {_MOST_ORDERS} deep.")
        with setting(room=None):
            program = staging.stage(flat, staging.like(results, keep=False))
        if any(cell.owner is not None for cell in program.written):
            raise NotImplementedError(
                "A grad_fn cannot assign to a Variable here. Return the value as a gradient."
            )
    except Exception as error:
        return [], functools.partial(_raise, error)
    finally:
        _tracing.depth -= 1
    closure = staging.Closure(program)

    def pull(outside: Flat, cotangents: Flat) -> Flat:
        zeros = runtime().jnp.zeros
        args = [ct if ok else zeros(t.shape, t.dtype) for ct, ok, t in zip(cotangents, floats, types)]
        with calculus().silent():
            found = iter(closure.run(program, args, outside, closure.state(outside))[0])
        return [next(found) if flag else None for flag in given]

    types = staging.like(results, keep=False)
    with setting(recorders=()):
        return [resolve(t)._value for t in closure.inputs()], pull


def _raise(error: Exception, *_: Any) -> Any:
    raise error


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity."""

    @functools.wraps(f)
    @custom_gradient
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
        if context.frame is None:
            return fn(*args, **kwargs)
        from tf2jax_ctrl._tracing import staging

        program, layout = stage_nest(lambda _: fn(*args, **kwargs))
        closure, op = staging.as_op("recompute_grad", program, 0)
        if not program.has_effects:
            plain = op.run
            op.run = lambda values: runtime().jax.checkpoint(lambda xs: plain(xs))(values)
        return layout.rebuild(closure.call(op, []))

    return recomputing
