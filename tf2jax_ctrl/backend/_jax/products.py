"""The high word of a 32-bit product, in the form that suits the platform that it is lowered for."""

from collections.abc import Callable

import numpy as np
from jax.extend import core
from jax.interpreters import batching, mlir

from tf2jax_ctrl.backend._protocol import Array


def by_halves(x: Array, *, factor: int) -> Array:
    """With no 64-bit arithmetic, which a TPU must emulate."""
    (x1, x0), (f1, f0) = (x >> 16, x & 0xFFFF), map(np.uint32, divmod(factor, 1 << 16))
    middle = x1 * f0 + (x0 * f0 >> 16)
    return x1 * f1 + (middle >> 16) + (x0 * f1 + (middle & 0xFFFF) >> 16)


def _widened(x: Array, *, factor: int) -> Array:
    return (x.astype(np.uint64) * np.uint64(factor) >> np.uint64(32)).astype(np.uint32)


_high_word = core.Primitive("high_word")
high_word: Callable[..., Array] = _high_word.bind
_high_word.def_impl(by_halves)
_high_word.def_abstract_eval(lambda x, *, factor: x)
batching.defvectorized(_high_word)
mlir.register_lowering(_high_word, mlir.lower_fun(_widened, multiple_results=False))
mlir.register_lowering(_high_word, mlir.lower_fun(by_halves, multiple_results=False), platform="tpu")
