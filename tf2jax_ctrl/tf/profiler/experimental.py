"""`tf.profiler.experimental`."""

from tf2jax_ctrl._library.io.summaries.profiling import Profile, ProfilerOptions, Trace, start, stop

__all__ = ["Profile", "ProfilerOptions", "Trace", "start", "stop"]
