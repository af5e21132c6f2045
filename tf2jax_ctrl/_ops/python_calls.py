"""Ops that call back into Python. They are never compiled, so each is a graph break in a `tf.function`.

A callback from compiled code would need its results' shapes beforehand, and would see stale Variables.
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import can_run_op_by_op, context, graph_being_recorded, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import SMALL
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import DenseSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.builder import recording

Function = Callable[..., Any]

_OP_ERRORS = {
    ValueError: _errors.InvalidArgumentError,
    TypeError: _errors.InvalidArgumentError,
    StopIteration: _errors.OutOfRangeError,
    MemoryError: _errors.ResourceExhaustedError,
    NotImplementedError: _errors.UnimplementedError,
    Exception: _errors.UnknownError,
}


def _graph_break(op: str) -> _errors.DynamicShapeError:
    return _errors.DynamicShapeError(f"{op} runs Python, whose results can have any shape")


def _require_python(op: str) -> None:
    if not can_run_op_by_op():
        raise _graph_break(op)


def _specs(Tout: Any) -> list[TensorSpec]:
    given = Tout if isinstance(Tout, list | tuple) else [Tout]
    return [t if isinstance(t, TensorSpec) else TensorSpec(None, t) for t in given]


def _add_node(
    op: OpDef, inp: Sequence[Any], Tout: Any, name: str | None, stateful: bool = True, **arguments: Any
) -> Any:
    """The call as a node of the graph that is being recorded."""
    specs = _specs(Tout)
    types = [(spec.shape, spec.dtype if dtypes.X64 else dtypes.narrowed(spec.dtype)) for spec in specs]
    arguments |= {"inp": [convert_to_tensor(x) for x in inp], "Tout": specs} if arguments else {}
    effects, sources = Effects.EXTERNAL if stateful else Effects.NONE, () if op.no_gradient else None
    outputs = graph_being_recorded().add(op, arguments, types, name, effects, sources=sources)
    return outputs if isinstance(Tout, list | tuple) else outputs[0]


class _as_an_op:
    """Runs the block eagerly, and gives its exceptions the classes that TensorFlow's op would."""

    def __init__(self, op: str) -> None:
        self._op = op
        self._eager = setting(in_function=False, executor=None, convert=None, created=None, streams=None)

    def __enter__(self) -> None:
        self._step, _errors.running.instruction = _errors.running.instruction, None
        self._eager.__enter__()

    def __exit__(self, cls: Any, error: BaseException | None, traceback: Any) -> None:
        self._eager.__exit__()
        _errors.running.instruction = self._step
        if isinstance(error, Exception) and not isinstance(
            error, _errors.OpError | _errors.DynamicShapeError
        ):
            wrapper = next(wrapper for cause, wrapper in _OP_ERRORS.items() if isinstance(error, cause))
            raise wrapper(None, None, f"{self._op}: {type(error).__name__}: {error}") from error


def _typed(result: Any, Tout: Any, convert: Function) -> Any:
    """`result` as the tensor, or the list of them, that `Tout` describes."""
    many, specs = isinstance(Tout, list | tuple), _specs(Tout)
    items = [] if result is None or not specs else result if isinstance(result, list | tuple) else [result]
    if len(items) != len(specs):
        raise ValueError(f"func returned {len(items)} values, but Tout describes {len(specs)}.")
    tensors = [convert(item, spec.dtype) for item, spec in zip(items, specs)]
    for tensor, spec in zip(tensors, specs):
        if spec.shape.rank is not None:
            tensor.set_shape(spec.shape)
    return tensors if many else tensors[0]


def _decorated(op: Function, func: Function | None, Tout: Any, **options: Any) -> Function:
    if func is None:
        return functools.partial(op, Tout=Tout, **options)

    @functools.wraps(func)
    def call(*args: Any) -> Any:
        return op(func, args, Tout, **options)

    return call


def _check_call(op: str, func: Any, Tout: Any) -> None:
    if Tout is None:
        raise TypeError(f"{op} needs Tout: the dtype of the result, or a list of them.")
    if func is not None and not callable(func):
        raise ValueError(f"{op}: func must be callable, not {func!r}.")


def _is_composite(value: Any) -> bool:
    return composites.is_composite(value) or (
        isinstance(value, TypeSpec) and not isinstance(value, DenseSpec)
    )


def _on_components(func: Function, inp: Sequence[Any], Tout: Any) -> Any:
    """`py_function` for composites, which pass in and out as their tensors."""
    many = isinstance(Tout, list | tuple)
    wanted = list(Tout) if many else [Tout]
    tensors, arguments = composites.flatten([x if _is_composite(x) else convert_to_tensor(x) for x in inp])
    specs, results = composites.flatten(wanted)

    def flat(*given: Tensor) -> list[Any]:
        found = func(*arguments.unflatten(given))
        items = [] if not wanted else found if isinstance(found, list | tuple) else [found]
        parts: list[Any] = []
        for item, spec in zip(items, wanted, strict=True):
            if _is_composite(spec) and not spec.is_compatible_with(item):
                raise ValueError(f"func returned {item!r}, but Tout describes {spec}.")
            parts += composites.flatten(item)[0] if _is_composite(item) else [item]
        return parts

    rebuilt = results.unflatten(py_function(flat, tensors, specs))
    return rebuilt if many else rebuilt[0]


def py_function(
    func: Function | None = None, inp: Sequence[Any] | None = None, Tout: Any = None, name: str | None = None
) -> Any:
    """Calls `func` eagerly on tensors, where tapes see its ops. Without `inp` it is a decorator."""
    _check_call("py_function", func, Tout)
    if func is None or inp is None:
        return _decorated(py_function, func, Tout)
    if any(map(_is_composite, _nest.leaves([list(inp), Tout]))):
        return _on_components(func, inp, Tout)
    if recording() is not None:
        return _add_node(_PY_FUNCTION, inp, Tout, name, func=func)
    _require_python("py_function")
    args = [convert_to_tensor(x) for x in inp]
    with _as_an_op("py_function"), setting(depth=context.depth + 1):
        return _typed(func(*args), Tout, convert_to_tensor)


def _array(value: Any) -> np.ndarray:
    return np.array(require_static("numpy_function", "an argument", value))


def _exactly(value: Any, dtype: dtypes.DType) -> Tensor:
    array = np.asarray(value)
    if dtypes.X64 and array.dtype.kind in "biufc" and array.dtype == dtype._numpy and array.size <= SMALL:
        return Tensor(array.copy())
    return convert_to_tensor(convert_to_tensor(array), dtype)


def numpy_function(
    func: Function | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Calls `func` on NumPy arrays, with no gradient. Without `inp` it is a decorator.

    As in TensorFlow, `Tout` is checked only under `tf.function`. There, a call that is not `stateful` is
    dropped if nothing uses it.
    """
    _check_call("numpy_function", func, Tout)
    if func is None or inp is None:
        return _decorated(numpy_function, func, Tout)
    if recording() is not None:
        return _add_node(_NUMPY_FUNCTION, inp, Tout, name, stateful, func=func)
    _require_python("numpy_function")
    if context.in_function:
        args = [_array(x)[()] for x in inp]
        with _as_an_op("numpy_function"):
            return _typed(func(*args), Tout, _exactly)
    result = func(*(_array(x) if isinstance(x, Tensor) else np.array(x) for x in inp))
    tensors = [None if x is None else convert_to_tensor(x) for x in _nest.leaves(result)]
    return tensors[0] if len(tensors) == 1 else tensors


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since the epoch."""
    if recording() is not None:
        return _add_node(_TIMESTAMP, (), TensorSpec([], dtypes.float64), name)
    _require_python("timestamp")
    return convert_to_tensor(time.time(), dtypes.float64)


_CALLS_PYTHON = Effects.HOST | Effects.PYTHON
_PY_FUNCTION = register(OpDef("py_function", py_function, effects=_CALLS_PYTHON, tf="EagerPyFunc"))
_NUMPY_FUNCTION = register(
    OpDef("numpy_function", numpy_function, effects=_CALLS_PYTHON, tf="PyFunc", no_gradient=True)
)
_TIMESTAMP = register(OpDef("timestamp", timestamp, effects=_CALLS_PYTHON, tf="Timestamp"))
