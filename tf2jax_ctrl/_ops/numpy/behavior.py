"""The switch that makes every tensor behave as a NumPy array, for the rest of the process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.operand import OPERATORS, Operand
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.numpy import elementwise, indexing, products, reductions, shaping
from tf2jax_ctrl._ops.numpy.promotion import PYTHON_NUMBERS, promoted

_PROMOTING = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne")
_plain: dict[str, Callable[..., Any]] = {}  # the operators as they were


def _is_number(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_number, value))
    if isinstance(value, Operand):
        return value.dtype.is_numeric or value.dtype.is_bool
    return type(value) in PYTHON_NUMBERS or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc"
    )


def _promoting(plain: Callable[..., Any], op: Callable[..., Any] | None = None) -> Callable[..., Any]:
    return lambda x, y: (op or plain)(*promoted(x, y)) if _is_number(x) and _is_number(y) else plain(x, y)


def _getitem(a: TensorLike, key: Any) -> Tensor:
    return indexing.advanced_getitem(a, key) if indexing.has_arrays(key) else _plain["getitem"](a, key)


def _reshape(a: Tensor, *shape: Any, order: str = "C") -> Tensor:
    return shaping.reshape(a, shape[0] if len(shape) == 1 else shape, order)


_METHODS = {
    "T": property(shaping.transpose),
    "data": property(lambda a: a),
    "size": property(lambda a: a.shape.num_elements()),
    "__round__": elementwise.around,
    "astype": math.cast,
    "clip": elementwise.clip,
    "flatten": shaping.flatten,
    "max": reductions.amax,
    "mean": reductions.mean,
    "min": reductions.amin,
    "ravel": shaping.ravel,
    "reshape": _reshape,
    "tolist": lambda a: np.asarray(a).tolist(),
    "transpose": shaping.transpose,
}


def experimental_enable_numpy_behavior(
    prefer_float32: bool = False, dtype_conversion_mode: str = "legacy"
) -> None:
    """Operators promote dtypes, arrays serve as indices, and tensors gain methods such as `reshape`.

    With `prefer_float32`, Python's floats are float32. The mode "off" leaves dtypes as strict as before.
    """
    if dtype_conversion_mode not in ("legacy", "off"):
        raise NotImplementedError(
            f"dtype_conversion_mode={dtype_conversion_mode!r} is not provided, as there are no weakly typed "
            'tensors. Pass "legacy" for NumPy\'s promotion, or "off".'
        )
    for name in (*_PROMOTING, "matmul", "getitem"):
        OPERATORS[name] = _plain.setdefault(name, OPERATORS[name])
    OPERATORS["getitem"] = _getitem
    if dtype_conversion_mode == "legacy":
        OPERATORS.update({name: _promoting(_plain[name]) for name in _PROMOTING})
        OPERATORS["matmul"] = _promoting(_plain["matmul"], products.matmul)
    narrow = {float: np.dtype(np.float32), complex: np.dtype(np.complex64)}
    PYTHON_NUMBERS.update(narrow if prefer_float32 else {float: 0.0, complex: 0j})
    for name, method in _METHODS.items():
        setattr(Tensor, name, method)
