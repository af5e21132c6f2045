"""Operations on the bits of integers."""

from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._ops.math._common import INTEGER, binary, shared, unary


def _places(xp: Namespace, y: Array) -> Array:
    """TensorFlow's CPU kernels shift by no less than 0, and by less than the width."""
    return xp.clip(y, 0, 8 * y.dtype.itemsize - 1)


def _left_shift(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.left_shift(x, _places(xp, y))


def _right_shift(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.right_shift(x, _places(xp, y))


bitwise_and = binary("bitwise_and", shared("bitwise_and"), INTEGER, "The bits set in both.", tf="BitwiseAnd")
bitwise_or = binary("bitwise_or", shared("bitwise_or"), INTEGER, "The bits set in either.", tf="BitwiseOr")
bitwise_xor = binary(
    "bitwise_xor", shared("bitwise_xor"), INTEGER, "The bits set in exactly one.", tf="BitwiseXor"
)
invert = unary("invert", shared("invert"), INTEGER, "`x` with every bit flipped.", tf="Invert")
left_shift = binary("left_shift", _left_shift, INTEGER, "`x << y`.", tf="LeftShift")
right_shift = binary(
    "right_shift", _right_shift, INTEGER, "`x >> y`. Signed integers keep their sign.", tf="RightShift"
)
