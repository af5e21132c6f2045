"""Sparse tensors, sets, and the ops that take or give them."""

from tf2jax_ctrl._ops.sparse import dense_forms  # noqa: F401 (gives dense ops their sparse forms)
