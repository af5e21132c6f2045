"""Refuses results that cannot fit, before XLA spends time or the machine's memory on them."""

from typing import Any

import jax

from tf2jax_ctrl.backend import _checks


def require(nbytes: int, length: Any) -> None:
    # An accelerator reports its own shortage at once, and other processes bring their own memory.
    if not _checks.fits(nbytes) and jax.default_backend() == "cpu" and jax.process_count() == 1:
        _checks.require_memory(nbytes, length)
