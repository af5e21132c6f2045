"""Checks a function's gradient against finite differences."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._program.autodiff.tape import GradientTape
from tf2jax_ctrl._tools.diagnose.observer import Observer, rehearsal, results_by_path

# By the bytes of a float. Several steps are tried, since a long one may change a trip count.
_TOLERANCE = {4: 2e-2, 8: 1e-5}
_STEPS = {4: (1e-2, 3e-3, 1e-3, 1e-4), 8: (1e-4, 1e-5, 1e-6, 1e-8)}


def _is_checked(value: Any) -> bool:
    return isinstance(value, Tensor | Variable) and value.dtype.is_floating and value.dtype.size in _STEPS


class _Assignments(Observer):
    """Notes what is assigned to float Variables, or makes a run assign what an earlier one did.

    No gradient passes through an assignment, so finite differences must not either. A Variable's
    gradient is the sum over its reads, so a shift of it stays through its assignments.
    """

    op_by_op = True

    def __init__(self, earlier: "_Assignments | None" = None, shifts: dict[Cell, Any] | None = None) -> None:
        self.values: dict[Cell, list[Any]] = collections.defaultdict(list)
        self._earlier, self._shifts = earlier.values if earlier else {}, shifts or {}

    def assigning(self, cell: Cell, value: Any) -> Any:
        earlier, turn = self._earlier.get(cell, ()), len(self.values[cell])
        if cell.dtype.is_floating and turn < len(earlier):
            value = np.asarray(earlier[turn] + self._shifts.get(cell, 0), value.dtype)
        self.values[cell].append(value)
        return value


def _taped(function: Any, args: Any) -> tuple[GradientTape, dict[str, Any], dict[str, Tensor]]:
    """A tape of one call, and its sources and outputs by name."""
    leaves, structure = _nest.flatten(args)
    with rehearsal(), GradientTape(persistent=True) as tape:
        tape.watch([leaf for leaf in leaves if _is_checked(leaf)])
        outputs = {path: y for path, y in results_by_path(function(*args)).items() if _is_checked(y)}
    sources = dict(zip(structure.paths("args"), leaves))
    sources |= {f"Variable {v.name!r} (number {k})": v for k, v in enumerate(tape.watched_variables())}
    return tape, {name: source for name, source in sources.items() if _is_checked(source)}, outputs


def gradients_of(function: Any, args: Any) -> dict[Any, tuple[str, np.ndarray]]:
    """The name and value of the gradient of a fixed mix of each output, for each source."""
    tape, sources, outputs = _taped(function, args)
    found = {}
    for path, y in outputs.items():
        value = np.asarray(y)
        weights = np.random.default_rng(0).uniform(0.5, 1.5, value.shape) * np.isfinite(value)
        with rehearsal():
            gradients = tape.gradient(y, list(sources.values()), np.asarray(weights, value.dtype), "zero")
        for (name, source), gradient in zip(sources.items(), map(convert_to_tensor, gradients)):
            found[path, id(source)] = f"the gradient of {path} for {name}", np.asarray(gradient)
    return found


def check_gradients(function: Any, args: Any, assigns: bool) -> None:
    """Compares the slopes of a random mix of each output along a random direction in each input."""
    leaves, structure = _nest.flatten(args)
    tape, sources, outputs = _taped(function, args)
    random = np.random.default_rng(0)

    def check(name: str, source: Any, path: str, y: Tensor) -> None:
        def output_at(value: np.ndarray, earlier: _Assignments | None = None) -> np.ndarray:
            is_variable = isinstance(source, Variable)
            observer = earlier and _Assignments(earlier, {source._cell: value - x} if is_variable else {})
            with rehearsal():
                moved = source.assign(value) if is_variable else convert_to_tensor(value)
                with rehearsal(observer):
                    result = function(*structure.unflatten(moved if a is source else a for a in leaves))
                    return np.asarray(results_by_path(result)[path], np.float64)

        x, value = np.asarray(source), np.asarray(y)
        direction = random.standard_normal(x.shape) * np.isfinite(x) * np.fmax(np.nan_to_num(abs(x)), 0.1)
        weights = random.standard_normal(value.shape).astype(value.dtype) * np.isfinite(value)
        gradient = np.asarray(tape.gradient(y, source, weights, "zero"), np.float64)
        found = _disagreement(output_at, x, direction, gradient, weights)
        if found and assigns:
            with rehearsal(earlier := _Assignments()):
                function(*args)
            found = _disagreement(lambda value: output_at(value, earlier), x, direction, gradient, weights)
        if found:
            raise AssertionError(
                f"verify: the gradient of {path} for {name} gives the slope "
                f"{np.sum(gradient * direction):.6g}, but finite differences give {found}. If the function "
                "jumps here, or stops or replaces a gradient on purpose, pass gradients=False."
            )

    for name, source in sources.items():
        for path, y in outputs.items():
            check(name, source, path, y)


def _disagreement(
    output_at: Callable[[np.ndarray], np.ndarray], x: np.ndarray, direction: Any, gradient: Any, weights: Any
) -> str | None:
    """The slopes that finite differences give, if none of them is the gradient's."""
    size, slopes, used = min(x.itemsize, weights.itemsize), [], weights != 0
    for step in _STEPS[size]:
        high, low = (np.asarray(x + sign * step * direction, x.dtype) for sign in (1, -1))
        above, below = output_at(high), output_at(low)
        if above.shape != weights.shape or below.shape != weights.shape:
            continue
        with np.errstate(invalid="ignore"):
            claimed = np.sum(gradient * (high.astype(np.float64) - low), where=np.isfinite(x)) / (2 * step)
            slope = np.sum((above - below) * weights, where=used) / (2 * step)
            rounding = 4 * np.finfo(f"f{size}").eps * np.linalg.norm((above * weights)[used]) / step
        allowed = _TOLERANCE[size] * max(abs(claimed), abs(slope)) + rounding
        if np.isfinite(allowed) and abs(claimed - slope) <= allowed:
            return None
        slopes.append(f"{slope:.6g}")
    return ", ".join(slopes) or "another shape"
