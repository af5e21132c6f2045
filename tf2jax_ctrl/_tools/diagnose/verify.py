"""`verify`: compiled JAX against the NumPy reference, and its gradient against finite differences too."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._core.context import NeedsJaxError
from tf2jax_ctrl._tools.diagnose import steps
from tf2jax_ctrl._tools.diagnose.observer import Observer, as_function, rehearsal, results_by_path
from tf2jax_ctrl._tools.diagnose.slopes import check_gradients, gradients_of
from tf2jax_ctrl._tools.interop.functions import with_tensors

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
    Variable against NumPy's, element by element, and against finite differences; turn that off if `fn`
    stops or replaces a gradient on purpose. Variables and random state are left as they were.
    """
    function, args = as_function(fn), with_tensors(args)

    def outcome(
        backend: str, observer: Observer | None = None, op_by_op: bool = False
    ) -> dict[Any, np.ndarray]:
        if op_by_op:
            observer = observer or Observer()
            observer.op_by_op = True
        with _config.use_backend(backend), rehearsal(observer) as journal:
            found = {path: np.asarray(t) for path, t in results_by_path(function(*args)).items()}
            return {**found, **{cell: np.asarray(cell.value) for cell in journal if cell.owner is not None}}

    found, reference, name = outcome("jax"), "numpy", "NumPy"
    try:
        wanted = outcome(reference)
    except NeedsJaxError as error:
        warnings.warn(f"verify: the reference is JAX op by op, since {error}", stacklevel=2)
        reference, name = "jax", "JAX op by op"
        wanted = outcome(reference, op_by_op=True)
    differ = functools.partial(_difference, reference=name, rtol=rtol, atol=atol)
    for key in {**wanted, **found}:
        # A Variable that one side did not assign has the value that it has now.
        now = None if isinstance(key, str) else np.asarray(key.value)
        if how := differ(found.get(key, now), wanted.get(key, now)):
            compiled, stepwise = steps.Steps(), steps.Steps()
            outcome("jax", compiled)
            outcome(reference, stepwise, op_by_op=True)
            cause = steps.first_difference(compiled, stepwise, differ) or "No loop differs."
            raise AssertionError(f"verify: {getattr(key, 'label', key)} {how}. {cause}")
    if gradients:
        if reference == "numpy":
            _compare_gradients(function, args, differ)
        with _config.use_backend("jax"):
            check_gradients(function, args, assigns=not all(isinstance(key, str) for key in found))


def _compare_gradients(function: Any, args: Any, differ: Callable[[Any, Any], str | None]) -> None:
    try:
        with _config.use_backend("numpy"):
            wanted = gradients_of(function, args)
    except NeedsJaxError as error:
        warnings.warn(f"verify: only finite differences check the gradient, since {error}", stacklevel=3)
        return
    with _config.use_backend("jax"):
        found = gradients_of(function, args)
    for key, (name, value) in {**wanted, **found}.items():
        # A Variable that one side did not read has no gradient there.
        one, other = (side[key][1] if key in side else np.zeros_like(value) for side in (found, wanted))
        if how := differ(one, other):
            raise AssertionError(f"verify: {name} {how}.")


def _real_bytes(dtype: Any) -> int:
    return dtype.itemsize // (2 if dtype.kind == "c" else 1)


def _difference(
    found: Any, wanted: Any, reference: str, rtol: float | None, atol: float | None
) -> str | None:
    if found is None or wanted is None:
        return f"is a tensor only on {reference if found is None else 'JAX'}"
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        one, other = (f"{x.dtype}{list(x.shape)}" for x in (found, wanted))
        return f"is {one} on JAX but {other} on {reference}"
    close = found == wanted
    if found.dtype.kind not in "biu":
        default = _TOLERANCE[_real_bytes(found.dtype)]
        wide = [x.astype(np.complex128) for x in (found, wanted)]
        # A small entry may be what is left of larger terms. It is held to the size of a typical entry.
        sizes = np.sort(np.abs(wide[1][np.isfinite(wide[1]) & (wide[1] != 0)]))
        scale = sizes[(sizes.size - 1) // 2] if sizes.size else 0
        limits = default if rtol is None else rtol, default * max(scale / 2, 0.01) if atol is None else atol
        close = np.isclose(wide[0], wide[1], *limits, equal_nan=True)
    if close.all():
        return None
    at = tuple(np.argwhere(~np.asarray(close))[0].tolist())
    return f"is {found[at]!s} on JAX but {wanted[at]!s} on {reference}" + (
        f", at index {list(at)}" if at else ""
    )
