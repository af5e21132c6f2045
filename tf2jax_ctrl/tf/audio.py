"""`tf.audio`."""

from tf2jax_ctrl._library.io.audio import decode_wav, encode_wav

__all__ = ["decode_wav", "encode_wav"]
