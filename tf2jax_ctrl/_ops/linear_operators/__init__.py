"""`tf.linalg.LinearOperator` and its subclasses: batches of matrices that keep their structure."""

from tf2jax_ctrl._ops.linear_operators import algebra, forms  # noqa: F401 (they register their rules)
