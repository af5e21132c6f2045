"""Gives `multiprocessing`'s fresh interpreters the same `tensorflow`, before they import the program."""

import functools
import multiprocessing
import multiprocessing.spawn
from typing import Any

import tf2jax_ctrl


class _Setup:
    """Runs `install_everywhere` in the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install_everywhere, ()


@functools.cache
def install_everywhere() -> None:
    """`install()`, here and in each worker that "spawn" or "forkserver" starts from now on."""
    tf2jax_ctrl.install()
    # A worker unpickles this before anything else. `multiprocessing` has no public hook that runs so early.
    plain = multiprocessing.spawn.get_preparation_data
    vars(multiprocessing.spawn)["get_preparation_data"] = lambda name: {**plain(name), __name__: _Setup()}
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # the server itself gets no such data
