"""`and`, `or`, `not`, conditional expressions and Python's built-in functions, on tensors."""

import functools
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array import ranges
from tf2jax_ctrl._program.control.conditionals import cond
from tf2jax_ctrl._program.control.functional import map_fn
from tf2jax_ctrl._program.control.running import graph_semantics, predicate
from tf2jax_ctrl._program.control.tensor_array import TensorArray

Thunk = Callable[[], Any]


def is_symbolic(value: Any) -> bool:
    """Whether `value` would be a graph's tensor in TensorFlow, or is one of JAX's tracers."""
    return (isinstance(value, AnyTensor) or hasattr(value, "aval")) and graph_semantics()


def is_streamed(value: Any) -> bool:
    """Whether `value` gives its items only as a graph runs, as datasets and their iterators do.

    Its `_graph_loop()` returns two functions. The first moves to the next item and says, as a tensor, whether
    there is one, and the second gives that item. `_graph_builtin(builtin, ...)` stands for `enumerate`,
    `zip`, `map`, `filter` and `next`, or returns NotImplemented.
    """
    return hasattr(type(value), "_graph_loop") and graph_semantics()


def _on_streams(builtin: Any, /, *args: Any, **kwargs: Any) -> Any:
    stream = next(filter(is_streamed, args), None)
    result = NotImplemented if stream is None else stream._graph_builtin(builtin, *args, **kwargs)
    return builtin(*args, **kwargs) if result is NotImplemented else result


def if_exp(condition: Any, if_true: Thunk, if_false: Thunk, text: str) -> Any:
    if is_symbolic(condition):
        return cond(predicate(f"`... if {text} else ...`", condition), if_true, if_false)
    return if_true() if condition else if_false()


def _short_circuit(op: str, left: Any, right: Thunk, goes_on_if: bool) -> Any:
    """`right()` if the truth of `left` is `goes_on_if`, or else `left`."""
    left = convert_to_tensor(left)
    truth = predicate(f"`{op}`", left)
    if truth._known:
        return right() if bool(truth) == goes_on_if else left
    return cond(truth, right, lambda: left) if goes_on_if else cond(truth, lambda: left, right)


def and_(a: Thunk, b: Thunk) -> Any:
    left = a()
    return _short_circuit("and", left, b, True) if is_symbolic(left) else left and b()


def or_(a: Thunk, b: Thunk) -> Any:
    left = a()
    return _short_circuit("or", left, b, False) if is_symbolic(left) else left or b()


def not_(a: Any) -> Any:
    if not is_symbolic(a):
        return not a
    a = convert_to_tensor(a)
    return math.logical_not(a if a.dtype.is_bool else predicate("`not`", a))


def _extreme(pairwise: Callable[..., Any], reduce: Callable[..., Any], *values: Any) -> Any:
    return reduce(values[0], axis=0) if len(values) == 1 else functools.reduce(pairwise, values)


def _either(builtin: Any, on_tensors: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return on_tensors(*args) if not kwargs and any(map(is_symbolic, args)) else builtin(*args, **kwargs)


def _range(*bounds: Any) -> Any:
    """Empty, as Python's is, where `tf.range` would refuse."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    dtype = next(convert_to_tensor(x).dtype for x in bounds if is_symbolic(x))
    start, stop, step = (math.cast(x, dtype) for x in (start, stop, step))
    if step._known:
        stop = (math.maximum if int(step) > 0 else math.minimum)(start, stop)
    return ranges.range(start, stop, step)


def _len(value: Any) -> Any:
    if isinstance(value, TensorArray):
        return value.size()
    return (
        array.shape(value)[0]
        if isinstance(value, AnyTensor) and value.shape.rank != 0 and value.shape[0] is None
        else len(value)
    )


def _sorted(values: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    if not is_symbolic(values):
        return sorted(values, key=key, reverse=reverse)
    direction = "DESCENDING" if reverse else "ASCENDING"
    keys = values if key is None else map_fn(key, values)
    return array.gather(values, array.argsort(keys, direction=direction, stable=True))


_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    range: _range,
    int: lambda x: math.cast(x, dtypes.int32),
    float: lambda x: math.cast(x, dtypes.float32),
    max: functools.partial(_extreme, math.maximum, math.reduce_max),
    min: functools.partial(_extreme, math.minimum, math.reduce_min),
}


def print_when_run(*values: Any, **options: Any) -> None:
    """Python's `print`, on the values that tensors have each time the graph runs."""
    places = [k for k, value in enumerate(values) if isinstance(value, Tensor)]

    def show(*arrays: Any) -> list[Any]:
        given = {
            k: x.item().decode() if x.dtype.hasobject and not x.ndim else x[()]
            for k, x in zip(places, arrays)
        }
        print(*(given.get(*each) for each in enumerate(values)), **options)
        return []

    on_host("print", show, [values[k] for k in places], [], stateful=True)


BUILTINS: dict[Any, Any] = {
    builtin: functools.partial(_either, builtin, form) for builtin, form in _ON_TENSORS.items()
}
BUILTINS |= {
    builtin: functools.partial(_on_streams, builtin) for builtin in (enumerate, zip, map, filter, next)
}
BUILTINS |= {len: _len, sorted: _sorted}
