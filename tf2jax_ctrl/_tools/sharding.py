"""A picture of which device holds which block of an array."""

import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _extras

Block = tuple[tuple[int, int], ...]  # a start and a stop for each dimension

_BACKGROUNDS = ("#393b79", "#637939", "#8c6d31", "#843c39", "#7b4173", "#31688e", "#2a7f62")
_NARROWEST_CELL = 12


def show_sharding(x: Any, *, color: bool | None = None) -> None:
    """Draws on standard output which device holds which block of the array, Tensor or Variable `x`.

    Inside `jit` it draws once, when the function compiles. With more than two sharded dimensions, or
    more blocks than fit the terminal's width, it lists devices and slices instead.

    Args:
        x: What to show.
        color: Whether to colour the blocks. By default, only on a terminal.
    """
    _extras.require("rich", "display", "show_sharding")
    array, jax = _array_of(x), sys.modules.get("jax")
    shape, title = array.shape, f"{array.dtype}{list(array.shape)}"

    def draw(sharding: Any) -> None:
        _draw(title, shape, _holders(sharding, shape), color)

    if jax is None or not isinstance(array, jax.Array):
        _draw(title, shape, {tuple((0, size) for size in shape): "host (NumPy)"}, color)
    elif not isinstance(array, jax.core.Tracer):
        draw(array.sharding)
    else:
        jax.debug.inspect_array_sharding(jax.lax.stop_gradient(array), callback=draw)


def _array_of(x: Any) -> Any:
    jax = sys.modules.get("jax")
    if isinstance(x, np.ndarray | np.generic) or (jax and isinstance(x, jax.Array)):
        return x
    for protocol in ("__jax_array__", "__array__") if jax else ("__array__",):
        if hasattr(type(x), protocol):
            return getattr(x, protocol)()
    raise TypeError(
        f"show_sharding takes one array, Tensor or Variable, not a {type(x).__name__}. For a nest, call it "
        "on each leaf."
    )


def _holders(sharding: Any, shape: tuple[int, ...]) -> dict[Block, str]:
    """The names of the devices that hold each block, in the order of the blocks."""
    devices: dict[Block, list[Any]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        block = tuple(part.indices(size)[:2] for part, size in zip(index, shape))
        devices.setdefault(block, []).append(device)
    return {
        block: f"{group[0].platform.upper()} {_runs(device.id for device in group)}"
        for block, group in sorted(devices.items())
    }


def _runs(ids: Iterable[int]) -> str:
    """Such as `0-3, 6, 7`."""
    groups = itertools.groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])
    runs = [[str(number) for _, number in group] for _, group in groups]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)


def _draw(title: str, shape: tuple[int, ...], holders: dict[Block, str], color: bool | None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    wishes: dict[bool | None, Any] = {
        None: {},
        False: {"color_system": None},
        True: {"color_system": "256", "force_terminal": True, "no_color": False},
    }
    console = Console(markup=False, highlight=False, **wishes[color])
    cuts = [sorted({block[dim] for block in holders}) for dim in range(len(shape))]
    split = [dim for dim, parts in enumerate(cuts) if len(parts) > 1]
    whole = [dim for dim in range(len(shape)) if dim not in split]
    shown = sorted((split + whole)[:2])
    styles = dict(zip(holders, itertools.cycle(f"white on {shade}" for shade in _BACKGROUNDS)))
    table = Table(box=box.SQUARE)

    if not shape or len(split) > 2 or (len(cuts[shown[-1]]) + 1) * _NARROWEST_CELL > console.width:
        table.add_column("devices")
        table.add_column("slice")
        for block, names in holders.items():
            table.add_row(Text(names, styles[block]), f"[{', '.join(map(_span, block)) or '()'}]")
        legend = f"split along {_dimensions(split)}" if split else "not split"
    else:
        down, across = shown[0] if len(shown) == 2 else None, shown[-1]
        table.show_lines = True
        if down is not None:
            table.add_column("", justify="right")
        for part in cuts[across]:
            table.add_column(_span(part), justify="center")
        # Blocks are sorted, so they come row by row.
        for row, blocks in itertools.groupby(holders, lambda block: None if down is None else block[down]):
            cells = [Text(holders[block], styles[block]) for block in blocks]
            table.add_row(*([] if row is None else [_span(row)]), *cells)
        legend = ("" if down is None else f"dimension {down} down, ") + f"dimension {across} across"
        if hidden := [dim for dim in whole if dim not in shown]:
            legend += f"; {_dimensions(hidden)} not split"
    console.print(f"{title}: {legend}", soft_wrap=True)
    console.print(table)


def _span(part: tuple[int, int]) -> str:
    return f"{part[0]}:{part[1]}"


def _dimensions(dims: list[int]) -> str:
    return f"dimension{'s' * (len(dims) > 1)} {', '.join(map(str, dims))}"
