"""A backend whose loops report to a progress bar."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config, _progress
from tf2jax_ctrl.backend._protocol import Array, Backend, Flat

View = Callable[[Flat, Flat | None], dict[str, Any]]


def watched(impl: Backend, bar: _progress.ProgressBar | None, view: View) -> Backend:
    """`impl`, with `bar` on its loops. `view(carry, y)` gives `{"carry", "y"}` in the user's structures."""
    if bar is None:
        return impl
    if not _config.on_jax():
        return Watched(impl, bar, view)
    from tf2jax_ctrl.backend._jax.progress import WatchedInChunks

    return WatchedInChunks(impl, bar, view)


class Watched:
    """For a backend that calls the body once for each step."""

    def __init__(self, impl: Backend, bar: _progress.ProgressBar, view: View) -> None:
        self.impl, self.bar, self.view = impl, bar, view

    def while_loop(
        self,
        cond: Callable[[Flat], Array],
        body: Callable[[Flat], Flat],
        init: Flat,
        bound: Array | None = None,
        healthy: Callable[[Flat], Array] | None = None,
    ) -> Flat:
        with _progress.track(self.bar, bound) as report:

            def counted(carry: Flat) -> Flat:
                new = body(carry)
                report(lambda: self.view(new, None))
                return new

            return self.impl.while_loop(cond, counted, init, bound, healthy)

    def scan(
        self,
        step: Callable[[Flat, Flat], tuple[Flat, Flat]],
        init: Flat,
        xs: Flat,
        length: int,
        reverse: bool = False,
    ) -> tuple[Flat, Flat]:
        with _progress.track(self.bar, length) as report:

            def counted(carry: Flat, x: Flat) -> tuple[Flat, Flat]:
                new, y = step(carry, x)
                report(lambda: self.view(new, y))
                return new, y

            return self.impl.scan(counted, init, xs, length, reverse)

    def switch(self, index: Array, branches: Any) -> Flat:
        return self.impl.switch(index, branches)

    def pfor(self, lane: Callable[[Flat], Flat], xs: Flat, length: int, mesh: Any = None) -> Flat:
        return self.scan(lambda _, x: ([], lane(x)), [], xs, length)[1]
