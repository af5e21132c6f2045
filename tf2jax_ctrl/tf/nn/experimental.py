"""`tf.nn.experimental`."""

from tf2jax_ctrl._ops.nn.dropout import general_dropout, stateless_dropout

__all__ = ["general_dropout", "stateless_dropout"]
