"""`verify`: compiled JAX against the NumPy reference, and its gradient against finite differences."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl import _config, _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._diagnose import steps
from tf2jax_ctrl._diagnose.observer import Observer, as_function, rehearsal
from tf2jax_ctrl._interop.functions import with_tensors
from tf2jax_ctrl._ops.autodiff.tape import GradientTape
from tf2jax_ctrl._ops.control import packing

_TOLERANCE = {2: 2e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of a real number
_SLOPE_TOLERANCE = {4: 2e-2, 8: 1e-5}
_STEPS = {4: (1e-2, 3e-3, 1e-3, 1e-4), 8: (1e-4, 1e-5, 1e-6, 1e-8)}


def verify(
    fn: Callable[..., Any],
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = True,
) -> None:
    """Raises AssertionError unless `tf.function(fn)(*args)` does the same on JAX and on NumPy.

    It compares the results and the assigned Variables, within tolerances that follow the dtype unless they
    are given. With `gradients`, it checks the gradient for each float32 or float64 argument and trainable
    Variable against finite differences; turn that off if `fn` stops or replaces a gradient on purpose.
    Variables and random state are left as they were.
    """
    function, differ = as_function(fn), functools.partial(_difference, rtol=rtol, atol=atol)
    args = with_tensors(args)

    def outcome(backend: str, observer: Observer | None = None) -> dict[Any, np.ndarray]:
        with _config.use_backend(backend), rehearsal(observer) as journal:
            found: dict[Any, np.ndarray] = {path: np.asarray(t) for path, t in _tensors("result", function(*args))}
            return found | {cell: np.asarray(cell.value) for cell in journal if cell.owner is not None}

    found, wanted = outcome("jax"), outcome("numpy")
    for key in {**wanted, **found}:
        # A Variable that one side did not assign has the value that it has now.
        pair = (side.get(key, None if isinstance(key, str) else np.asarray(key.value)) for side in (found, wanted))
        if how := differ(*pair):
            on_jax, on_numpy = steps.Steps(), steps.Steps()
            outcome("jax", on_jax), outcome("numpy", on_numpy)
            cause = steps.first_difference(on_jax, on_numpy, differ) or "No loop differs."
            raise AssertionError(f"verify: {getattr(key, 'label', key)} {how}. {cause}")
    if gradients:
        with _config.use_backend("jax"):
            _check_gradients(function, args)


def _tensors(name: str, value: Any) -> list[tuple[str, Tensor]]:
    leaves, structure = _nest.flatten(value)
    packed = [(path, packing.pack(leaf)[1]) for path, leaf in zip(structure.paths(name), leaves)]
    return [(path, tensors[0]) for path, tensors in packed if tensors]


def _real_bytes(dtype: Any) -> int:
    return dtype.itemsize // (2 if dtype.kind == "c" else 1)


def _difference(found: Any, wanted: Any, rtol: float | None, atol: float | None) -> str | None:
    if found is None or wanted is None:
        return f"is a tensor only on {'NumPy' if found is None else 'JAX'}"
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return f"is {found.dtype}{list(found.shape)} on JAX but {wanted.dtype}{list(wanted.shape)} on NumPy"
    close = found == wanted
    if found.dtype.kind not in "biu":
        default = _TOLERANCE[_real_bytes(found.dtype)]
        wide = [x.astype(np.complex128) for x in (found, wanted)]
        scale = np.abs(wide[1][np.isfinite(wide[1])]).max(initial=0)
        limits = default if rtol is None else rtol, default * max(scale / 10, 0.01) if atol is None else atol
        close = np.isclose(wide[0], wide[1], *limits, equal_nan=True)
    if close.all():
        return None
    at = tuple(np.argwhere(~np.asarray(close))[0].tolist())
    return f"is {found[at]!s} on JAX but {wanted[at]!s} on NumPy" + (f", at index {list(at)}" if at else "")


def _is_checked(value: Any) -> bool:
    return isinstance(value, Tensor | Variable) and value.dtype.is_floating and value.dtype.size >= 4


def _check_gradients(function: Any, args: Any) -> None:
    """Compares slopes along a random direction in each input, of a random mix of each output."""
    leaves, structure = _nest.flatten(args)
    random = np.random.default_rng(0)
    with rehearsal(), GradientTape(persistent=True) as tape:
        tape.watch([leaf for leaf in leaves if _is_checked(leaf)])
        outputs = [(path, y) for path, y in _tensors("result", function(*args)) if _is_checked(y)]
    sources = {path: x for path, x in zip(structure.paths("args"), leaves) if _is_checked(x)}
    sources |= {f"Variable {v.name!r} (number {k})": v for k, v in enumerate(tape.watched_variables()) if _is_checked(v)}

    def moved(source: Any, value: np.ndarray) -> dict[str, Tensor]:
        with rehearsal():
            tensor = convert_to_tensor(value)
            if isinstance(source, Variable):
                source.assign(tensor)
                return dict(_tensors("result", function(*args)))
            return dict(_tensors("result", function(*structure.unflatten(tensor if x is source else x for x in leaves))))

    for name, source in sources.items():
        x = np.asarray(source)
        direction = random.standard_normal(x.shape) * np.maximum(np.abs(np.nan_to_num(x, posinf=0, neginf=0)), 0.1)
        for path, y in outputs:
            weights = random.standard_normal(y.shape).astype(y.dtype._numpy) * np.isfinite(np.asarray(y))
            gradient = np.asarray(tape.gradient(y, source, convert_to_tensor(weights), "zero"), np.float64)
            size, slopes = min(x.itemsize, y.dtype.size), []
            for step in _STEPS[size]:
                ends = [np.asarray(x + sign * step * direction, x.dtype) for sign in (1, -1)]
                above, below = (np.asarray(moved(source, end)[path], np.float64) for end in ends)
                if above.shape != y.shape or below.shape != y.shape:
                    continue
                with np.errstate(invalid="ignore"):
                    slope = np.sum(gradient * np.where(np.isfinite(x), ends[0].astype(np.float64) - ends[1], 0)) / (2 * step)
                    slopes.append(np.sum((above - below) * weights, where=weights != 0) / (2 * step))
                    noise = np.linalg.norm((above * weights)[weights != 0]) * np.finfo(f"f{size}").eps * 4 / step
                allowed = _SLOPE_TOLERANCE[size] * max(abs(slope), abs(slopes[-1])) + noise
                if np.isfinite(allowed) and abs(slope - slopes[-1]) <= allowed:
                    break
            else:
                raise AssertionError(
                    f"verify: the gradient of {path} for {name} gives the slope {np.sum(gradient * direction):.6g}, "
                    f"but finite differences give {', '.join(f'{s:.6g}' for s in slopes) or 'none'}. If the function "
                    "jumps here, or stops or replaces a gradient on purpose, pass gradients=False."
                )
