"""`tf.compat.v1.image`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.image import *

# isort: split
from tf2jax_ctrl._compat.v1.image import (
    ResizeMethod,
    crop_and_resize,
    draw_bounding_boxes,
    extract_image_patches,
    resize,
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_image_with_pad,
    resize_nearest_neighbor,
)
from tf2jax_ctrl._compat.v1.image import resize as resize_images
from tf2jax_ctrl.tf.image import resize_with_crop_or_pad as resize_image_with_crop_or_pad
from tf2jax_ctrl.tf.image import transpose as transpose_image

# These took other parameters in TensorFlow 1, or were not in it.
del extract_glimpse, resize_with_pad, sample_distorted_bounding_box  # noqa: F821
