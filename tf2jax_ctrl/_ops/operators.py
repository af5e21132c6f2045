"""What Python's operators do to tensors and Variables. Indexing is in the array ops."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.operand import OPERATORS, Operand
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._ops.linalg.products import matmul
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor


def _broadcast(x: Tensor, y: Tensor) -> bool:
    pairs = zip((x.shape._dims or ())[::-1], (y.shape._dims or ())[::-1])
    return all(m == n or 1 in (m, n) or None in (m, n) for m, n in pairs)


def _equality(compare: Callable[..., Tensor], if_unlike: bool) -> Callable[..., Any]:
    """`==` and `!=` answer `if_unlike` for None, and for shapes that do not broadcast."""

    def operator(x: Operand, y: TensorLike) -> Tensor | bool:
        if y is None:
            return if_unlike
        if isinstance(y, RaggedTensor):
            return NotImplemented
        if type(y) not in (int, float):
            x, y = convert_alike(compare.__name__, x, y)
            if not _broadcast(x, y):
                return convert_to_tensor(if_unlike)
        return compare(x, y)

    return operator


def _by_dtype(logical: Callable[..., Tensor], bitwise: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`&`, `|`, `^` and `~` are logical on bools and bitwise on integers."""

    def operator(*operands: TensorLike) -> Tensor:
        dtype = next(x.dtype for x in operands if isinstance(x, Operand))
        return (logical if dtype.is_bool else bitwise)(*operands)

    return operator


def _multiply(x: TensorLike, y: TensorLike) -> Tensor:
    """The operator, unlike `tf.multiply`, takes bools, and is then a logical and."""
    dtype = (x if isinstance(x, Operand) else y).dtype
    return (math.logical_and if dtype.is_bool else math.multiply)(x, y)


OPERATORS.update(
    {
        "add": math.add,
        "sub": math.subtract,
        "mul": _multiply,
        "truediv": math.truediv,
        "floordiv": math.floordiv,
        "mod": math.floormod,
        "pow": math.pow,
        "matmul": matmul,
        "and": _by_dtype(math.logical_and, math.bitwise_and),
        "or": _by_dtype(math.logical_or, math.bitwise_or),
        "xor": _by_dtype(math.logical_xor, math.bitwise_xor),
        "invert": _by_dtype(math.logical_not, math.invert),
        "lt": math.less,
        "le": math.less_equal,
        "gt": math.greater,
        "ge": math.greater_equal,
        "eq": _equality(math.equal, False),
        "ne": _equality(math.not_equal, True),
        "neg": math.negative,
        "abs": math.abs,
    }
)
