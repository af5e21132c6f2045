"""`tf.summary`."""

from tf2jax_ctrl._library.io.summaries.kinds import audio, histogram, image, scalar, text
from tf2jax_ctrl._library.io.summaries.writing import (
    SummaryWriter,
    create_file_writer,
    create_noop_writer,
    flush,
    record_if,
    should_record_summaries,
    trace_export,
    trace_off,
    trace_on,
    write,
)
from tf2jax_ctrl.tf.summary import experimental

__all__ = [
    "SummaryWriter",
    "audio",
    "create_file_writer",
    "create_noop_writer",
    "experimental",
    "flush",
    "histogram",
    "image",
    "record_if",
    "scalar",
    "should_record_summaries",
    "text",
    "trace_export",
    "trace_off",
    "trace_on",
    "write",
]
