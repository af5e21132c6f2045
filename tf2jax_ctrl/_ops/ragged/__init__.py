"""Ragged tensors, and the forms that dense ops take for them."""

from tf2jax_ctrl._ops.ragged import dense_forms, indexing  # noqa: F401 (each registers what it implements)
