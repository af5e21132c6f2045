"""`as_jax` and `from_jax`: one function, seen from the other side."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tf2jax_ctrl.tf  # noqa: F401 (it gives tensors their operators)
from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.checks import raise_if_failed
from tf2jax_ctrl._core.context import as_users_code, context, runtime, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import BY_NUMPY
from tf2jax_ctrl._core.funnel import call
from tf2jax_ctrl._core.op import Flat, Indices, Op, Pullback, calculus
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, release
from tf2jax_ctrl._graph.tensors import is_static, snapshot


def is_array(leaf: Any) -> bool:
    """Whether a tensor can hold `leaf`. JAX's random keys, for one, stay as they are."""
    return (isinstance(leaf, np.ndarray | np.generic) or hasattr(leaf, "aval")) and leaf.dtype in BY_NUMPY


def with_tensors(value: Any) -> Any:
    return _nest.map_leaves(lambda leaf: convert_to_tensor(leaf) if is_array(leaf) else leaf, value)


def as_array(leaf: Any) -> Any:
    if not isinstance(leaf, AnyTensor):
        return leaf
    value = release(convert_to_tensor(leaf))
    return runtime().to_jax(value) if _config.on_jax() else np.array(value)


def checked_at_the_end(call: Callable[[], Any], unchanged: Sequence[Any] = ()) -> Any:
    """The nest of arrays that `call` gives.

    Under the user's `jax.jit`, a failed check spoils all that are new.
    """
    if not (_config.on_jax() and runtime().transforming()):
        return call()
    failures: list[Any] = []
    with setting(failures=(runtime().trace_state(), failures)):
        result = call()
    if not failures:
        return result
    (leaves, structure), alarm, old = _nest.flatten(result), runtime().alarm, set(map(id, unchanged))
    new = {k: x for k, x in enumerate(leaves) if is_array(x) and id(x) not in old}
    new = dict(zip(new, alarm.guarded(alarm.first_of(failures), list(new.values()), raise_if_failed)))
    return structure.unflatten(new.get(*each) for each in enumerate(leaves))


def as_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, taking and returning arrays where it takes and returns tensors, for `jax.grad` and the like."""

    @functools.wraps(fn, updated=())
    def on_arrays(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_tensors((args, kwargs))
        return checked_at_the_end(lambda: _nest.map_leaves(as_array, fn(*args, **kwargs)))

    return on_arrays


def from_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A JAX function that takes and returns tensors. To a tape it is one op, with JAX's derivatives."""

    @functools.wraps(fn, updated=())
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _nest.map_leaves(
            lambda x: convert_to_tensor(x) if isinstance(x, AnyTensor) else x, (args, kwargs)
        )
        if all(is_static(x) for x in _nest.leaves((args, kwargs)) if isinstance(x, Tensor)):
            return _call_jax(fn, args, kwargs)
        return _on_unknown_sizes(fn, args, kwargs)

    return on_tensors


def _on_arrays(
    fn: Callable[..., Any], args: Any, kwargs: Any
) -> tuple[Callable[[Flat], Flat], list[Tensor], list[packing.Layout]]:
    """The call as a function of flat arrays, their tensors, and a list that gets the result's layout."""
    leaves, structure = _nest.flatten((args, kwargs))
    leaves, layouts = list(map(snapshot, leaves)), list[packing.Layout]()

    def run(values: Flat) -> Flat:
        arrays = map(runtime().to_jax if _config.on_jax() else np.array, values)
        args, kwargs = structure.unflatten(next(arrays) if isinstance(x, Tensor) else x for x in leaves)
        with as_users_code(), setting(convert=None, recorders=()):
            results, shape = _nest.flatten(fn(*args, **kwargs))
        results = [as_array(x) for x in results]
        forms = [packing.TENSOR if is_array(x) else packing.Static(x) for x in results]
        layouts.append(packing.Layout(shape, tuple(forms)))
        return [_strong(x) for x in results if is_array(x)]

    return run, [leaf for leaf in leaves if isinstance(leaf, Tensor)], layouts


def _call_jax(fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    (run, tensors, layouts), name = _on_arrays(fn, args, kwargs), getattr(fn, "__name__", "from_jax")
    if _config.on_jax() and (context.recorders or context.trace or context.keep_origins):
        outputs = _once(name, run, tensors)
    else:
        outputs = call(Op(name, run, closed=False), tensors)
    return layouts[0].rebuild(outputs)


def _result_specs(fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """JAX proves the sizes, with a symbol for each unknown one.

    If it cannot, as when two must be equal, none is static.
    """
    (run, tensors, layouts), jax = _on_arrays(fn, args, kwargs), runtime().jax
    if any(tensor.ndim is None for tensor in tensors):
        raise ValueError("from_jax needs the rank of each tensor. Give it with set_shape or tf.ensure_shape.")
    scope, numbers = jax.export.SymbolicScope(), itertools.count()

    def results_for(size: Callable[[], Any]) -> list[Any]:
        shapes = [[size() if n is None else n for n in tensor.shape] for tensor in tensors]
        with _config.use_backend("jax"):
            return list(
                jax.eval_shape(
                    run, [jax.ShapeDtypeStruct(s, t.dtype._numpy) for s, t in zip(shapes, tensors)]
                )
            )

    try:  # JAX takes a symbol to be at least 1
        results = results_for(lambda: jax.export.symbolic_shape(f"n{next(numbers)}", scope=scope)[0] - 1)
        specs = [TensorSpec([n if isinstance(n, int) else None for n in x.shape], x.dtype) for x in results]
    except Exception:
        specs = [TensorSpec([None] * x.ndim, x.dtype) for x in results_for(lambda: _ANY_SIZE)]
    return layouts[-1].rebuild(specs)  # type: ignore[arg-type]


_ANY_SIZE = 720  # it has many divisors
_on_unknown_sizes = operation("from_jax", shape=_result_specs)(_call_jax)


def _once(name: str, run: Callable[[Flat], Flat], tensors: list[Tensor]) -> list[Tensor]:
    """Calls `run` now and never again: what it reads from Python may change before a gradient is taken."""
    from tf2jax_ctrl.backend._jax import primitives

    jax = runtime().jax

    def staged(values: Flat) -> Flat:
        # What does not depend on the arguments happens at once, as it would with no gradient.
        with contextlib.nullcontext() if context.trace else jax.ensure_compile_time_eval():
            return run(values)

    try:
        traced = runtime().wide(jax.make_jaxpr(staged))(
            [jax.ShapeDtypeStruct(t._value.shape, t._value.dtype) for t in tensors]
        )
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        if context.trace is not None:
            raise
        return call(_Linearized(name, run, closed=False), tensors)
    consts = [np.array(x) if isinstance(x, np.ndarray) else x for x in traced.consts]
    places = [k for k, const in enumerate(consts) if runtime().is_tracer(const)]
    if not all(is_array(consts[k]) for k in places):
        if context.graph is not None:
            raise DynamicShapeError(f"{name} closes over a traced random key")
        places = []
    outside, jaxpr, count = [Tensor(consts[k]) for k in places], primitives.opened(traced), len(tensors)
    closed = not any(runtime().is_tracer(x) for k, x in enumerate(consts) if k not in places)
    consts = [None if k in places else const for k, const in enumerate(consts)]

    def again(values: Flat) -> Flat:
        given = dict(zip(places, values[count:]))
        return list(
            jax.core.eval_jaxpr(jaxpr, [given.get(*each) for each in enumerate(consts)], *values[:count])
        )

    op = Op(name, again, closed=closed and not jaxpr.effects)
    op.has_effects = bool(jaxpr.effects)
    return call(op, [*tensors, *outside])


class _Linearized(Op):
    """For a function that branches on its arguments' values. Its first derivative is kept as it runs."""

    def linearize(self, values: Flat, wrt: Indices) -> tuple[Flat, Pullback | None]:
        return calculus().linearized(self, values, wrt)


def _strong(array: Any) -> Any:
    """A tensor's dtype must not give way to another's."""
    return runtime().jax.lax.convert_element_type(array, array.dtype) if _config.on_jax() else np.array(array)
