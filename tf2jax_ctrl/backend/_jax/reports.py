"""Progress reports from compiled code to the bars on the host.

Each run of a loop draws a ticket and passes it through every report. That orders the reports, keeps
threads and devices apart, and lets a replay, which has no use for the ticket, drop them.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._progress import ProgressBar
from tf2jax_ctrl._base._progress.bar import Caption
from tf2jax_ctrl._base._progress.display import Display
from tf2jax_ctrl._base._progress.renderers import Style
from tf2jax_ctrl.backend._jax import callbacks, devices, gate
from tf2jax_ctrl.backend._protocol import Array


class _Setup(NamedTuple):
    """What the host knows of a loop before it runs. Equal values share compiled code."""

    style: Style
    site: _errors.Site
    bounded: bool
    caption: Caption | None = None


class _Header(NamedTuple):
    """What every report holds, for each lane."""

    ticket: Array
    live: Array
    device: Array  # -1 outside `shard_map`
    total: Array
    done: Array
    more: Array


class Reporter:
    """Stages one loop's reports."""

    def __init__(self, bar: ProgressBar, total: Array | None) -> None:
        self._bar, self._total = bar, 0 if total is None else total
        self._setup = _Setup(bar._style, _errors.user_site(), total is not None)

    def open(self) -> Array:
        """Shows a bar at zero, and returns the ticket."""
        return _send(_open, self._setup, self._header(0), [], [])

    def update(
        self,
        ticket: Array,
        live: Array,
        done: Array,
        more: Array,
        state: Callable[[], dict[str, Any]],
        results: Sequence[Array] = (),
    ) -> Array:
        """Moves the bar. There is a lane for each lane of any argument, and of `results`."""
        caption, values = self._bar._caption(done, state)
        values = [jnp.asarray(value) for value in values]
        if caption is not None:
            # An error in a callback would come out as a failure of XLA.
            caption.fill([np.zeros(value.shape, value.dtype) for value in values])
        header = self._header(ticket, live, done, more)
        return _send(_update, self._setup._replace(caption=caption), header, values, list(results))

    def close(self, ticket: Array) -> None:
        """Leaves the bar as it stands."""
        _send(_close, self._setup, self._header(ticket), [], [])

    def _header(self, ticket: Array, live: Array = True, done: Array = 0, more: Array = True) -> _Header:
        return _Header(ticket, live & gate.current(), devices.number(), self._total, done, more)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _send(receive: Callable[..., int], setup: _Setup, header: _Header, values: list, results: list) -> Array:
    """Calls `receive` on the host, once for all lanes. As a `jit`, it traces alike for equal loops."""

    def on_host(packed: Array, values: list) -> Any:
        fields = _Header(*[row.T for row in np.asarray(packed).T])
        ticket = int(max(fields.ticket.flat, default=0))
        if any(fields.live.flat):
            with _lock:
                ticket = receive(setup, ticket, fields, [np.asarray(value) for value in values])
        return np.asarray(ticket, np.int32)

    @jax.custom_batching.custom_vmap
    def send(packed: Array, values: list, results: list) -> Array:
        if receive is _close:
            # The one effect, which keeps the chain of pure callbacks before it alive.
            callbacks.debug(on_host, packed, values)
            return jnp.int32(0)
        return callbacks.pure(on_host, jax.ShapeDtypeStruct((), jnp.int32), packed, values)

    @send.def_vmap
    def send_lanes(size: int, batched: list, *args: Any) -> tuple[Array, bool]:
        def spread(x: Array, has_lanes: bool) -> Array:
            return x if has_lanes else lax.broadcast(x, (size,))

        packed, values = jax.tree.map(spread, list(args[:2]), list(batched[:2]))
        return send(packed, values, args[2]), False

    packed = jnp.stack([jnp.asarray(field).astype(int) for field in header])
    return send(*lax.stop_gradient((packed, values, results)))


_lock = threading.RLock()
_tickets = itertools.count(1)
_runs: dict[int, tuple[Hashable, Display]] = {}


def _open(setup: _Setup, ticket: int, fields: _Header, values: list[np.ndarray]) -> int:
    device = int(fields.device.max())
    owner = setup.site, device, threading.get_ident()
    # An exception or Ctrl-C ends a run with no last report. The thread's next run of that loop tidies up.
    for stale in [number for number, run in _runs.items() if run[0] == owner]:
        _runs.pop(stale)[1].close()
    ticket = next(_tickets)
    total = np.where(fields.live > 0, fields.total, 0) if setup.bounded else None
    _runs[ticket] = owner, Display(setup.style, total, f"device {device}" if device >= 0 else "")
    return ticket


def _update(setup: _Setup, ticket: int, fields: _Header, values: list[np.ndarray]) -> int:
    if ticket not in _runs:
        # XLA may move `_open` out of an enclosing loop, and then one ticket has to serve many runs.
        ticket = _open(setup, ticket, fields, values)
    caption = setup.caption
    _runs[ticket][1].update(
        fields.live > 0,
        fields.done,
        fields.more > 0,
        None if caption is None else lambda lane: caption.fill([value[lane] for value in values]),
    )
    return ticket


def _close(setup: _Setup, ticket: int, fields: _Header, values: list[np.ndarray]) -> int:
    if ticket in _runs:
        _runs.pop(ticket)[1].close()
    return ticket
