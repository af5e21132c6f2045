"""`as_jax` and `from_jax`: one function, seen from the other side."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tf2jax_ctrl.tf  # noqa: F401 (it gives tensors their operators)
from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.context import as_users_code, context, runtime, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import BY_NUMPY
from tf2jax_ctrl._core.funnel import call
from tf2jax_ctrl._core.op import Flat, Indices, Op, Pullback, calculus
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import (
    OpDef,
)
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor, release
from tf2jax_ctrl._graph.steps import Step
from tf2jax_ctrl._graph.tensors import snapshot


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


def as_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, taking and returning arrays where it takes and returns tensors, for `jax.grad` and the like."""

    @functools.wraps(fn, updated=())
    def on_arrays(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_tensors((args, kwargs))
        return _nest.map_leaves(as_array, fn(*args, **kwargs))

    return on_arrays


def from_jax(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A JAX function that takes and returns tensors. To a tape it is one op, with JAX's derivatives."""

    def op(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _nest.flatten((args, kwargs))
        leaves = [convert_to_tensor(x) if isinstance(x, AnyTensor) else snapshot(x) for x in leaves]
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        layouts: list[packing.Layout] = []

        def run(values: Flat) -> Flat:
            arrays = map(runtime().to_jax if _config.on_jax() else np.array, values)
            args, kwargs = structure.unflatten(next(arrays) if isinstance(x, Tensor) else x for x in leaves)
            with as_users_code(), setting(convert=None, recorders=()):
                results, shape = _nest.flatten(fn(*args, **kwargs))
            results = [as_array(x) for x in results]
            forms = [packing.TENSOR if is_array(x) else packing.Static(x) for x in results]
            layouts.append(packing.Layout(shape, tuple(forms)))
            return [_strong(x) for x in results if is_array(x)]

        name = getattr(fn, "__name__", "from_jax")
        if _config.on_jax() and (context.recorders or context.frame or context.keep_origins):
            outputs = _once(name, run, tensors)
        else:
            outputs = call(Op(name, run, closed=False), tensors)
        return layouts[0].rebuild(outputs)

    @functools.wraps(fn, updated=())
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        graph = context.recording
        return op(*args, **kwargs) if graph is None else graph.call(OpDef("from_jax", op), args, kwargs)

    return on_tensors


def _once(name: str, run: Callable[[Flat], Flat], tensors: list[Tensor]) -> list[Tensor]:
    """Calls `run` now and never again: what it reads from Python may change before a gradient is taken."""
    from tf2jax_ctrl.backend._jax import primitives

    jax = runtime().jax

    def staged(values: Flat) -> Flat:
        # What does not depend on the arguments happens at once, as it would with no gradient.
        with contextlib.nullcontext() if context.frame else jax.ensure_compile_time_eval():
            return run(values)

    try:
        traced = jax.make_jaxpr(staged)(
            [jax.ShapeDtypeStruct(t._value.shape, t._value.dtype) for t in tensors]
        )
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        if context.frame is not None:
            raise
        return call(_Linearized(name, run, closed=False), tensors)
    consts = [np.array(x) if isinstance(x, np.ndarray) else x for x in traced.consts]
    places = [k for k, const in enumerate(consts) if runtime().is_tracer(const)]
    if not all(is_array(consts[k]) for k in places):
        if context.recording is not None:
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

    outputs = call(Op(name, again, closed=closed and not jaxpr.effects), [*tensors, *outside])
    if jaxpr.effects and outputs and isinstance(outputs[0]._node, Step):
        outputs[0]._node.stateful = True
    return outputs


class _Linearized(Op):
    """For a function that branches on its arguments' values. Its first derivative is kept as it runs."""

    def linearize(self, values: Flat, wrt: Indices) -> tuple[Flat, Pullback | None]:
        return calculus().linearized(self, values, wrt)


def _strong(array: Any) -> Any:
    """A tensor's dtype must not give way to another's."""
    return runtime().jax.lax.convert_element_type(array, array.dtype) if _config.on_jax() else np.array(array)
