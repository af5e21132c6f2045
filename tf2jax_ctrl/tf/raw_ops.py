"""`tf.raw_ops`: only the fused kernels that have no public op."""

from tf2jax_ctrl._compat.fused import BlockLSTMV2, FusedBatchNormV2
from tf2jax_ctrl._compat.projective import ImageProjectiveTransformV3

__all__ = ["BlockLSTMV2", "FusedBatchNormV2", "ImageProjectiveTransformV3"]
