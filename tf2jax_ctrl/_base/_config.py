"""Which backend runs: the JAX_MODE variable at start-up, and each thread's own choice."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

VERSION = "0.2.0"

_SPELLINGS = {
    **dict.fromkeys(["", "1", "true", "on", "yes"], True),
    **dict.fromkeys(["0", "false", "off", "no"], False),
}


def _read_jax_mode() -> bool:
    text = os.environ.get("JAX_MODE", "")
    try:
        return _SPELLINGS[text.strip().lower()]
    except KeyError:
        raise ValueError(
            f"JAX_MODE={text!r} names no backend. Set it to 1, true, on or yes for JAX, or to 0, false, "
            "off or no for NumPy."
        ) from None


JAX_MODE: bool = _read_jax_mode()


class _Choice(threading.local):
    jax = JAX_MODE


_choice = _Choice()
_jax_hooks: list[Callable[[], object]] = []


def on_jax() -> bool:
    """Whether this thread runs on JAX."""
    return _choice.jax


def before_jax_runs(hook: Callable[[], object]) -> None:
    """Calls `hook` now if JAX is in use, and whenever a thread switches to it."""
    if JAX_MODE or on_jax():
        hook()
    _jax_hooks.append(hook)


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Runs the block on "jax" or "numpy", in this thread only."""
    if name not in ("jax", "numpy"):
        raise ValueError(f'use_backend: {name!r} is not a backend. Pass "jax" or "numpy".')
    if name == "jax":
        for hook in _jax_hooks:
            hook()
    previous, _choice.jax = _choice.jax, name == "jax"
    try:
        yield
    finally:
        _choice.jax = previous


def start_on(name: str) -> None:
    """Acts as if JAX_MODE had named this backend: for every thread, and for child processes."""
    global JAX_MODE
    JAX_MODE = _Choice.jax = name == "jax"
    os.environ["JAX_MODE"] = str(int(JAX_MODE))
