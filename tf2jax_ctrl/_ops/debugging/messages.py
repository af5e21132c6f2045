"""The text of a failed assertion."""

from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor

_SUMMARIZE = 3


def value_now(tensor: Tensor) -> np.ndarray | None:
    return static_value(tensor) if tensor._known else tensor._peek()


def excerpt(value: np.ndarray, summarize: int | None) -> str:
    count = _SUMMARIZE if summarize is None else value.size if summarize < 0 else summarize
    items = [*(show(item, None) for item in value.ravel()[:count]), *["..."] * (value.size > count)]
    return f"[{' '.join(items)}]" if value.ndim else show(value[()], None)


def show(item: Any, summarize: int | None) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    if not (isinstance(item, AnyTensor | np.ndarray) or hasattr(item, "aval")):
        return str(item)
    tensor = convert_to_tensor(item)
    value = value_now(tensor)
    return str(tensor) if value is None else excerpt(value, summarize)


def prefixed(message: Any, text: str) -> str:
    prefix = "" if message is None else show(message, None)
    return f"{prefix}\n{text}" if prefix else text


def with_data(message: Any, data: Any, summarize: int | None) -> Any:
    """`message`, followed by the items of `data` if there are any."""
    if data is None:
        return message
    return prefixed(message, " ".join(show(item, summarize) for item in _nest.leaves(data)))
