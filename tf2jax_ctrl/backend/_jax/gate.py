"""Whether the side effects of the code being traced should really happen.

They should not in a finished lane, in an untaken branch, or in a step that is replayed for a derivative.
"""

import contextlib
import threading
from collections.abc import Iterator

from tf2jax_ctrl.backend._protocol import Array


class _State(threading.local):
    value: Array = True


_state = _State()


def current() -> Array:
    """True, or a traced boolean scalar."""
    return _state.value


@contextlib.contextmanager
def scope(value: Array) -> Iterator[None]:
    """Sets the gate for the block, in this thread."""
    previous, _state.value = _state.value, value
    try:
        yield
    finally:
        _state.value = previous
