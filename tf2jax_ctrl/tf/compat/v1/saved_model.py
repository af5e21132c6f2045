"""`tf.compat.v1.saved_model`, without what needs a Session."""

from tf2jax_ctrl._library.saved_model.assets import Asset
from tf2jax_ctrl._library.saved_model.entries import contains_saved_model, save
from tf2jax_ctrl._library.saved_model.entries import load as load_v2
from tf2jax_ctrl._library.saved_model.options import LoadOptions, SaveOptions
from tf2jax_ctrl.tf.saved_model import DEFAULT_SERVING_SIGNATURE_DEF_KEY, SERVING

__all__ = [
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY",
    "SERVING",
    "Asset",
    "LoadOptions",
    "SaveOptions",
    "contains_saved_model",
    "load_v2",
    "save",
]
