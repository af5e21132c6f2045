"""`tf.profiler.experimental`."""

from tf2jax_ctrl._io.summaries.profiling import Profile, ProfilerOptions, Trace, start, stop

__all__ = ["Profile", "ProfilerOptions", "Trace", "start", "stop"]
