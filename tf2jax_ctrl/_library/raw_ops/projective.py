"""`raw_ops.ImageProjectiveTransformV3`, on which Keras's rotation, zoom and translation layers stand."""

from typing import Any

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.arguments import dims_of
from tf2jax_ctrl._ops.image.arguments import known_size, positive_size, require_rank
from tf2jax_ctrl._ops.image.sampling import floats, project
from tf2jax_ctrl._ops.linalg.solvers import inv
from tf2jax_ctrl._ops.math._common import REAL, operand
from tf2jax_ctrl._program.autodiff.custom import custom_gradient

_OP = "ImageProjectiveTransformV3"


def _transformed_shape(
    images: Tensor, transforms: Tensor, size: TensorLike, *_: Any, **__: Any
) -> TensorSpec:
    batch, _height, _width, channels = images.shape.with_rank(4)
    return TensorSpec([batch, *known_size(_OP, "output_shape", size), channels], images.dtype)


@operation("projective.transform", shape=_transformed_shape, no_gradient=True)
def _transform(images: Tensor, transforms: Tensor, size: TensorLike, fill: Tensor, **options: Any) -> Tensor:
    require_rank(_OP, "images", images, 4)
    require_rank(_OP, "fill_value", fill, 0)
    if dims_of(transforms) not in ((1, 8), (dims_of(images)[0], 8)):
        raise invalid_argument(f"{_OP} needs 8 numbers for each image or for all, not {transforms.shape}.")
    return apply(project, images, transforms, fill, size=positive_size(_OP, "output_shape", size), **options)


def _inverse(transforms: Tensor) -> Tensor:
    matrices = array.reshape(array.pad(transforms, [[0, 0], [0, 1]], constant_values=1.0), [-1, 3, 3])
    inverses = array.reshape(inv(matrices), [-1, 9])
    return inverses[:, :8] / inverses[:, 8:]


def ImageProjectiveTransformV3(
    images: TensorLike,
    transforms: TensorLike,
    output_shape: TensorLike,
    fill_value: TensorLike,
    interpolation: str,
    fill_mode: str = "CONSTANT",
    name: str | None = None,
) -> Tensor:
    """Warps a batch. As in TensorFlow, the gradient is the inverse warp, which is only near the true one."""
    images, transforms, fill = operand(_OP, images, REAL), floats(_OP, transforms), floats(_OP, fill_value)
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise invalid_argument(f"{_OP}: interpolation must be NEAREST or BILINEAR, not {interpolation!r}.")
    if fill_mode not in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        raise invalid_argument(f"{_OP}: fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST: {fill_mode!r}.")
    options = {"bilinear": interpolation == "BILINEAR", "fill_mode": fill_mode}

    def warp(x: Tensor) -> Tensor:
        return _transform(x, transforms, output_shape, fill, **options)

    def unwarp(grad: Tensor) -> Tensor:
        return _transform(grad, _inverse(transforms), array.shape(images)[1:3], array.zeros([]), **options)

    return custom_gradient(lambda x: (warp(x), unwarp))(images) if images.dtype.is_floating else warp(images)
