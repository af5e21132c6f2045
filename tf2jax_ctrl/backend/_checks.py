"""Checks of a loop's arguments and results, with TensorFlow's exception classes."""

import os
from typing import Any

from tf2jax_ctrl import _errors

HOST_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 1 << 40


def require_memory(nbytes: int, length: Any) -> None:
    """Refuses to stack `length` results if they would not fit in this machine's memory."""
    if nbytes > HOST_BYTES:
        raise _errors.ResourceExhaustedError(None, None, "too large")
