"""`verify`: compiled JAX against the NumPy reference, and its gradient against finite differences."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl import _config
from tf2jax_ctrl._diagnose import steps
from tf2jax_ctrl._diagnose.observer import Observer, as_function, rehearsal, results_by_path
from tf2jax_ctrl._diagnose.slopes import check_gradients
from tf2jax_ctrl._interop.functions import with_tensors

_TOLERANCE = {2: 2e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of a real number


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
            found = {path: np.asarray(t) for path, t in results_by_path(function(*args)).items()}
            return {**found, **{cell: np.asarray(cell.value) for cell in journal if cell.owner is not None}}

    found, wanted = outcome("jax"), outcome("numpy")
    for key in {**wanted, **found}:
        # A Variable that one side did not assign has the value that it has now.
        pair = (
            side.get(key, None if isinstance(key, str) else np.asarray(key.value)) for side in (found, wanted)
        )
        if how := differ(*pair):
            on_jax, on_numpy = steps.Steps(), steps.Steps()
            outcome("jax", on_jax), outcome("numpy", on_numpy)
            cause = steps.first_difference(on_jax, on_numpy, differ) or "No loop differs."
            raise AssertionError(f"verify: {getattr(key, 'label', key)} {how}. {cause}")
    if gradients:
        with _config.use_backend("jax"):
            check_gradients(function, args)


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
