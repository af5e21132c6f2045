"""`tf.autograph.experimental`."""

from tf2jax_ctrl._program.function.directives import Feature, do_not_convert, set_loop_options

__all__ = ["Feature", "do_not_convert", "set_loop_options"]
