"""`tf.summary.experimental`."""

from tf2jax_ctrl._library.io.summaries.writing import get_step, set_step, summary_scope, write_raw_pb

__all__ = ["get_step", "set_step", "summary_scope", "write_raw_pb"]
