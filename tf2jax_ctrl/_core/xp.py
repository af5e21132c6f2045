"""What kernels need beyond the functions that `numpy` and `jax.numpy` share."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.kernel import Kernel, facts_of

Array = Any
Namespace = Any


def lax() -> Any:
    """`jax.lax`, for the JAX half of a `per_backend` function."""
    return importlib.import_module("jax.lax")


def scipy(xp: Namespace, module: str) -> Any:
    """A module of SciPy or of `jax.scipy`, such as "special" or "linalg"."""
    return importlib.import_module(f"scipy.{module}" if xp is np else f"jax.scipy.{module}")


class per_backend:
    """A building block that the backends spell differently. Decorates NumPy's form.

    Both forms take `xp` first, as a kernel does, so the result can serve as one.
    """

    def __init__(self, on_numpy: Kernel) -> None:
        self._forms = {True: on_numpy}
        self.__name__ = on_numpy.__name__

    def on_jax(self, form: Kernel) -> Kernel:
        self._forms[False] = form
        return form

    def __call__(self, xp: Namespace, *args: Any, **options: Any) -> Any:
        return self._forms[xp is np](xp, *args, **options)


def stop_gradient(xp: Namespace, x: Array) -> Array:
    return x if xp is np else lax().stop_gradient(x)


def no_gradient(kernel: Kernel) -> Kernel:
    """Marks a kernel whose gradient is None in TensorFlow."""

    @functools.wraps(kernel)
    def stopped(xp: Namespace, *arrays: Array, **options: Any) -> Any:
        return kernel(xp, *(stop_gradient(xp, x) for x in arrays), **options)

    facts_of(stopped).differentiable = False
    return stopped


def custom_tangent(rule: Kernel) -> Callable[[Kernel], Kernel]:
    """Gives a kernel the derivative `rule(xp, primals, tangents, result, **options)`.

    The rule must be linear in the tangents. It serves for both modes and every order.
    """

    def decorate(kernel: Kernel) -> Kernel:
        def on_jax(xp: Namespace, *arrays: Array, **options: Any) -> Any:
            fn = importlib.import_module("jax").custom_jvp(lambda *xs: kernel(xp, *xs, **options))

            @fn.defjvp
            def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Any, Any]:
                result = fn(*primals)
                return result, rule(xp, primals, tangents, result, **options)

            return fn(*arrays)

        @functools.wraps(kernel)
        def differentiable(xp: Namespace, *arrays: Array, **options: Any) -> Any:
            if xp is np:
                return kernel(xp, *arrays, **options)
            return traced_once(on_jax, xp, **options)(*arrays)

        return differentiable

    return decorate


@functools.lru_cache(maxsize=1024, typed=True)
def traced_once(kernel: Kernel, xp: Namespace, **options: Any) -> Callable[..., Any]:
    """A JAX kernel as a call of its own, for one that has a custom derivative.

    JAX makes such a rule anew whenever its equation is traced or evaluated, and the cache of compiled loops
    cannot tell that two rules are alike. The equations inside a call stay the same objects.
    """

    def with_rule(*arrays: Array) -> Any:
        return kernel(xp, *arrays, **options)

    return importlib.import_module("jax").jit(with_rule)


def _logaddexp(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.logaddexp(x, y)


def logaddexp(xp: Namespace, x: Array, y: Array) -> Array:
    """JAX's has a custom derivative, so it is traced once."""
    return np.logaddexp(x, y) if xp is np else traced_once(_logaddexp, xp)(x, y)


def _window(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    begins = [min(max(int(start), 0), dim - size) for start, size, dim in zip(starts, sizes, x.shape)]
    return tuple(slice(begin, begin + size) for begin, size in zip(begins, sizes))


def _same_dtype(xp: Namespace, starts: Sequence[Array]) -> list[Array]:
    dtype = xp.result_type(np.int32, *starts)
    return [np.asarray(s, dtype) if isinstance(s, int) else s.astype(dtype) for s in starts]


def dynamic_slice(xp: Namespace, x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
    """A window of `x`, shifted into bounds if need be. Negative starts do not count from the end."""
    if xp is np:
        return x[_window(x, starts, sizes)]
    return lax().dynamic_slice(x, _same_dtype(xp, starts), sizes, allow_negative_indices=False)


def dynamic_update_slice(xp: Namespace, x: Array, update: Array, starts: Sequence[Array]) -> Array:
    """`x` with such a window replaced."""
    if xp is np:
        result = x.copy()
        result[_window(x, starts, update.shape)] = update
        return result
    return lax().dynamic_update_slice(x, update, _same_dtype(xp, starts), allow_negative_indices=False)
