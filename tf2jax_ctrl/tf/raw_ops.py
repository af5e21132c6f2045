"""`tf.raw_ops`. Besides these kernels it has each op that a SavedModel may use, made when first asked for."""

from tf2jax_ctrl._library.raw_ops.fused import BlockLSTMV2, FusedBatchNormV2
from tf2jax_ctrl._library.raw_ops.gradient_kernels import (
    BroadcastGradientArgs,
    IgammaGradA,
    MatrixDiagPartV2,
    RandomGammaGrad,
)
from tf2jax_ctrl._library.raw_ops.library_kernels import (
    Bucketize,
    CudnnRNN,
    CudnnRNNV3,
    UniqueV2,
    UniqueWithCountsV2,
)
from tf2jax_ctrl._library.raw_ops.projective import ImageProjectiveTransformV3

__all__ = [
    "BlockLSTMV2",
    "BroadcastGradientArgs",
    "Bucketize",
    "CudnnRNN",
    "CudnnRNNV3",
    "FusedBatchNormV2",
    "IgammaGradA",
    "ImageProjectiveTransformV3",
    "MatrixDiagPartV2",
    "RandomGammaGrad",
    "UniqueV2",
    "UniqueWithCountsV2",
]
