"""`tf.test`."""

from tf2jax_ctrl._compat.testing.case import TestCase, main
from tf2jax_ctrl._compat.testing.gradients import compute_gradient
from tf2jax_ctrl._compat.testing.support import (
    Benchmark,
    disable_with_predicate,
    gpu_device_name,
    is_built_with_cuda,
    is_built_with_gpu_support,
    is_built_with_rocm,
    is_built_with_xla,
    is_gpu_available,
)
from tf2jax_ctrl.tf.test import experimental

__all__ = [
    "Benchmark",
    "TestCase",
    "compute_gradient",
    "disable_with_predicate",
    "experimental",
    "gpu_device_name",
    "is_built_with_cuda",
    "is_built_with_gpu_support",
    "is_built_with_rocm",
    "is_built_with_xla",
    "is_gpu_available",
    "main",
]
