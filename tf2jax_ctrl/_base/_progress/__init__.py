"""Progress bars: their settings, their state while a loop runs, and how they are drawn."""

from tf2jax_ctrl._base._progress.bar import ProgressBar, ambient, inside_loop, resolve
from tf2jax_ctrl._base._progress.display import track

__all__ = ["ProgressBar", "ambient", "inside_loop", "resolve", "track"]
