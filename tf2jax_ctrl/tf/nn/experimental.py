"""`tf.nn.experimental`."""

from tf2jax_ctrl._ops.nn.dropout import stateless_dropout

__all__ = ["stateless_dropout"]
