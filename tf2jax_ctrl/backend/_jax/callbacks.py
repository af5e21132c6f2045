"""JAX's callbacks, for 64-bit values too.

A callback runs on another thread, where JAX would narrow them if its 64-bit mode has been turned off. So they
travel as 32-bit words.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax_ctrl.backend._protocol import Array

_WIDE = frozenset(map(np.dtype, ["int64", "uint64", "float64", "complex128"]))


def _as_words(x: Array) -> Array:
    if getattr(x, "dtype", None) not in _WIDE:
        return x
    parts = jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    return lax.bitcast_convert_type(parts, np.uint32).reshape(*x.shape, x.dtype.itemsize // 4)


def _taking_words(fn: Callable[..., Any], args: Any) -> Callable[..., Any]:
    dtypes = [getattr(x, "dtype", None) for x in jax.tree.leaves(args)]

    def on_host(*given: Any) -> Any:
        leaves, tree = jax.tree.flatten(given)
        whole = [np.array(x, order="C").view(t)[..., 0] if t in _WIDE else x for x, t in zip(leaves, dtypes)]
        return fn(*jax.tree.unflatten(tree, whole))

    return on_host


def debug(fn: Callable[..., Any], *args: Any, ordered: bool = False) -> None:
    """`jax.debug.callback`."""
    jax.debug.callback(_taking_words(fn, args), *jax.tree.map(_as_words, args), ordered=ordered)


def pure(fn: Callable[..., Any], like: Any, *args: Any, **options: Any) -> Array:
    """`jax.pure_callback`, for one result with the shape and dtype of `like`."""
    on_host, words = _taking_words(fn, args), jax.tree.map(_as_words, args)
    if like.dtype not in _WIDE:
        return jax.pure_callback(on_host, jax.ShapeDtypeStruct(like.shape, like.dtype), *words, **options)
    dtype, spec = like.dtype, jax.ShapeDtypeStruct((*like.shape, like.dtype.itemsize // 4), np.uint32)

    def giving_words(*given: Any) -> np.ndarray:
        return np.array(np.asarray(on_host(*given), dtype)[..., None], order="C").view(np.uint32)

    result = jax.pure_callback(giving_words, spec, *words, **options)
    if dtype.kind != "c":
        return lax.bitcast_convert_type(result, dtype)
    parts = lax.bitcast_convert_type(result.reshape(*like.shape, 2, 2), np.float64)
    return lax.complex(parts[..., 0], parts[..., 1])
