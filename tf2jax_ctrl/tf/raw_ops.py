"""`tf.raw_ops`: only the kernels that libraries call and that have no public op."""

from tf2jax_ctrl._compat.fused import BlockLSTMV2, FusedBatchNormV2
from tf2jax_ctrl._compat.projective import ImageProjectiveTransformV3
from tf2jax_ctrl._compat.raw import Bucketize, CudnnRNN, CudnnRNNV3, UniqueV2, UniqueWithCountsV2
from tf2jax_ctrl._compat.raw_gradients import (
    BroadcastGradientArgs,
    IgammaGradA,
    MatrixDiagPartV2,
    RandomGammaGrad,
)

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
