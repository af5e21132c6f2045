"""`tf.train`."""

from tf2jax_ctrl._library.checkpoint.averages import ExponentialMovingAverage
from tf2jax_ctrl._library.checkpoint.checkpoint import Checkpoint, CheckpointManager, CheckpointOptions
from tf2jax_ctrl._library.checkpoint.directory import (
    checkpoints_iterator,
    get_checkpoint_state,
    latest_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from tf2jax_ctrl._library.checkpoint.object_graph import CheckpointView, TrackableView
from tf2jax_ctrl._library.distribute.clusters import ClusterSpec
from tf2jax_ctrl._library.io.examples.messages import EXAMPLES as _EXAMPLES
from tf2jax_ctrl.tf.train import experimental

__all__ = [
    "ClusterSpec",
    "Checkpoint",
    "CheckpointManager",
    "CheckpointOptions",
    "CheckpointView",
    "ExponentialMovingAverage",
    "TrackableView",
    "checkpoints_iterator",
    "experimental",
    "get_checkpoint_state",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]
_MESSAGES = dict.fromkeys(_EXAMPLES, _EXAMPLES)
