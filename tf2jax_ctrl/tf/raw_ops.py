"""`tf.raw_ops`: only the kernels that libraries call and that have no public op."""

from tf2jax_ctrl._compat.fused import BlockLSTMV2, FusedBatchNormV2
from tf2jax_ctrl._compat.projective import ImageProjectiveTransformV3
from tf2jax_ctrl._compat.raw import Bucketize, CudnnRNNV3, UniqueV2, UniqueWithCountsV2

__all__ = [
    "BlockLSTMV2",
    "Bucketize",
    "CudnnRNNV3",
    "FusedBatchNormV2",
    "ImageProjectiveTransformV3",
    "UniqueV2",
    "UniqueWithCountsV2",
]
