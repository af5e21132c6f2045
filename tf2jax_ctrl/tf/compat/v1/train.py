"""`tf.compat.v1.train`: the checkpoints of `tf.train`. Its optimizers, savers and hooks are out of scope."""

# ruff: noqa: F401, F403
from tf2jax_ctrl._compat.v1.variables import get_global_step, get_or_create_global_step
from tf2jax_ctrl.tf.train import *

# isort: split
from tf2jax_ctrl._library.checkpoint.directory import checkpoint_exists
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader as NewCheckpointReader
from tf2jax_ctrl._library.io.summaries.events import summary_iterator
from tf2jax_ctrl.tf.train import _MESSAGES
