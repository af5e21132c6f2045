"""`check_numerics`, which stands above the other assertions because its gradient is a custom one."""

from tf2jax_ctrl._core.context import invalid_dtype
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import composed
from tf2jax_ctrl._core.structure.dispatching import UNARY, elementwise
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.debugging.messages import show
from tf2jax_ctrl._ops.debugging.values import require_finite
from tf2jax_ctrl._program.autodiff.custom import custom_gradient


@composed("debugging.check_numerics")
def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns `tensor`, having asserted that it is finite. Its gradient is checked too."""
    tensor = convert_to_tensor(tensor)
    if not tensor.dtype.is_floating:
        raise invalid_dtype(f"check_numerics: the tensor must be floating, not {tensor.dtype.name}.")
    require_finite(tensor, message)

    def checked(gradient: TensorLike) -> Tensor:
        gradient = convert_to_tensor(gradient)
        require_finite(gradient, f"NaN or Inf values detected in gradient. {show(message, None)}")
        return gradient

    return custom_gradient(lambda x: (x, checked))(tensor)


elementwise(UNARY, check_numerics)


@composed("debugging.assert_all_finite")
def assert_all_finite(x: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns `x`, having asserted that it holds no NaN or infinity."""
    return check_numerics(x, message)
