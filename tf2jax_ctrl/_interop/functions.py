"""`as_jax` and `from_jax`: one function, seen from the other side."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tf2jax_ctrl.tf  # noqa: F401 (it gives tensors their operators)
from tf2jax_ctrl import _config, _nest
from tf2jax_ctrl._control import packing
from tf2jax_ctrl._core.context import runtime, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import BY_NUMPY
from tf2jax_ctrl._core.funnel import call
from tf2jax_ctrl._core.op import Flat, Op
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.tensor import Tensor, release


def is_array(leaf: Any) -> bool:
    """Whether a tensor can hold `leaf`. JAX's random keys, for one, stay as they are."""
    return (isinstance(leaf, np.ndarray | np.generic) or hasattr(leaf, "aval")) and leaf.dtype in BY_NUMPY


def with_tensors(value: Any) -> Any:
    return _nest.map_leaves(lambda leaf: convert_to_tensor(leaf) if is_array(leaf) else leaf, value)


def as_array(leaf: Any) -> Any:
    if not isinstance(leaf, Operand):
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

    @functools.wraps(fn, updated=())
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _nest.flatten((args, kwargs))
        leaves = [convert_to_tensor(leaf) if isinstance(leaf, Operand) else leaf for leaf in leaves]
        layouts: list[packing.Layout] = []

        def run(values: Flat) -> Flat:
            arrays = map(runtime().to_jax if _config.on_jax() else np.array, values)
            args, kwargs = structure.unflatten(next(arrays) if isinstance(x, Tensor) else x for x in leaves)
            with setting(convert=None):
                results, shape = _nest.flatten(fn(*args, **kwargs))
            results = [as_array(x) for x in results]
            forms = [packing.TENSOR if is_array(x) else packing.Static(x) for x in results]
            layouts.append(packing.Layout(shape, tuple(forms)))
            return [_strong(x) for x in results if is_array(x)]

        op = Op(getattr(fn, "__name__", "from_jax"), run, closed=False)
        outputs = call(op, [leaf for leaf in leaves if isinstance(leaf, Tensor)])
        return layouts[0].rebuild(outputs)

    return on_tensors


def _strong(array: Any) -> Any:
    """A tensor's dtype must not give way to another's."""
    return runtime().jax.lax.convert_element_type(array, array.dtype) if _config.on_jax() else np.array(array)
