"""`tf.experimental`."""

from tf2jax_ctrl._compat.config import async_clear_error, async_scope
from tf2jax_ctrl._core.dtypes import float8_e4m3fn, float8_e5m2
from tf2jax_ctrl._core.structure.dispatching import (
    dispatch_for_api,
    dispatch_for_binary_elementwise_apis,
    dispatch_for_binary_elementwise_assert_apis,
    dispatch_for_unary_elementwise_apis,
    unregister_dispatch_for,
)
from tf2jax_ctrl._core.structure.extension import (
    BatchableExtensionType,
    ExtensionType,
    ExtensionTypeBatchEncoder,
    ExtensionTypeSpec,
)
from tf2jax_ctrl._library.data.optional import Optional
from tf2jax_ctrl._ops.ragged.partition import RowPartition
from tf2jax_ctrl._ops.ragged.shape import DynamicRaggedShape
from tf2jax_ctrl.tf.experimental import dlpack, extension_type

__all__ = [
    "float8_e4m3fn",
    "float8_e5m2",
    "BatchableExtensionType",
    "DynamicRaggedShape",
    "ExtensionType",
    "ExtensionTypeBatchEncoder",
    "ExtensionTypeSpec",
    "Optional",
    "RowPartition",
    "async_clear_error",
    "async_scope",
    "dispatch_for_api",
    "dispatch_for_binary_elementwise_apis",
    "dispatch_for_binary_elementwise_assert_apis",
    "dispatch_for_unary_elementwise_apis",
    "dlpack",
    "extension_type",
    "numpy",
    "unregister_dispatch_for",
]
