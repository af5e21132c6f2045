"""`tf.compat.v1.nn`."""

# ruff: noqa: F401, F403
# mypy: disable-error-code="assignment, no-redef"
from tf2jax_ctrl.tf.nn import *

# isort: split
from tf2jax_ctrl._compat.v1.nn import (
    avg_pool,
    conv1d,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    convolution,
    crelu,
    depthwise_conv2d,
    dropout,
    embedding_lookup,
    fused_batch_norm,
    max_pool,
    moments,
    pool,
    separable_conv2d,
    softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2,
    sufficient_statistics,
    weighted_cross_entropy_with_logits,
    weighted_moments,
    xw_plus_b,
)
from tf2jax_ctrl._compat.v1.nn import avg_pool as avg_pool2d
from tf2jax_ctrl._compat.v1.sparse import ctc_loss, embedding_lookup_sparse, safe_embedding_lookup_sparse
from tf2jax_ctrl._compat.v1.tensors import depth_to_space, in_top_k, log_softmax, softmax, space_to_depth
from tf2jax_ctrl._ops.sparse.decoders import beam_search as ctc_beam_search_decoder
from tf2jax_ctrl._ops.sparse.decoders import ctc_beam_search_decoder as ctc_beam_search_decoder_v2
from tf2jax_ctrl.tf.nn import avg_pool as avg_pool_v2
from tf2jax_ctrl.tf.nn import max_pool as max_pool_v2

# These took other parameters in TensorFlow 1, so only `tf.nn` has them.
del batch_norm_with_global_normalization, dilation2d, erosion2d, max_pool_with_argmax  # noqa: F821
del nce_loss, sampled_softmax_loss, space_to_batch  # noqa: F821
