"""Which lane of `pfor` is running, so that each lane draws its own random numbers."""

import threading

import numpy as np

from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.xp import Array, Namespace

_OUTSIDE = np.zeros((), np.uint32)


class _LaneCell(Cell):
    """A uint32 scalar, zero outside `pfor`. Each thread has its own, and only `pfor` sets it."""

    is_gated = False
    _local = threading.local()

    @property
    def value(self) -> Array:
        return getattr(self._local, "value", _OUTSIDE)

    @value.setter
    def value(self, value: Array) -> None:
        self._local.value = value


LANE = _LaneCell(_OUTSIDE, "the lane")


def lane_within(xp: Namespace, outer: Array, index: Array) -> Array:
    """The id of lane `index` inside lane `outer`. Lanes of one `pfor` never share an id."""
    mixed = (outer ^ (outer >> np.uint32(15))) * np.uint32(0x9E3779B1)
    return mixed + index.astype(np.uint32) + np.uint32(1)
