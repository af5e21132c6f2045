"""Philox 4x32-10 (Salmon et al., 2011), and TensorFlow's ways of turning its words into numbers.

A stream is six uint32 words: a 128-bit counter, lowest word first, and then a 64-bit key. Block `i` of
a stream is the four words that the cipher makes of `counter + i`.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.xp import Array, Namespace, lax, per_backend

Words = Sequence[Array]
Maker = Callable[[Words], Sequence[Array]]

# A stateful op moves its counter on by this much for each element, so that any of them can be retried.
BLOCKS_PER_ELEMENT = 256

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_SEED_KEY = np.array([0x3EC8F720, 0x02461E29], np.uint32)
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23}
_u32 = np.uint32
_ZERO = _u32(0)


def _product(x: Array, factor: int) -> tuple[Array, Array]:
    """The high and low words of `x * factor`."""
    from tf2jax_ctrl.backend._jax import products

    high_word = products.high_word if dtypes.X64 else products.by_halves
    return high_word(runtime().jnp.asarray(x), factor=factor), runtime().jnp.multiply(x, _u32(factor))


def _rounds(a: Array, b: Array, c: Array, d: Array, k0: int, k1: int) -> Words:
    """The cipher in half as many steps, on 64-bit words or Python's integers."""
    low = 0xFFFFFFFF
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = second >> 32 ^ b ^ k0, second & low, first >> 32 ^ d ^ k1, first & low
        k0, k1 = k0 + _KEY_STEPS[0] & low, k1 + _KEY_STEPS[1] & low
    return a, b, c, d


def _cipher_on_host(counter: Words, key: Array) -> Words:
    shape = np.broadcast(*counter).shape
    a, b, c, d = (word.item() if math.prod(shape) == 1 else word.astype(np.uint64) for word in counter)
    return [np.asarray(word, _u32).reshape(shape) for word in _rounds(a, b, c, d, *key.tolist())]


def _round(words: Words, key: Array) -> Words:
    a, b, c, d = words
    (high0, low0), (high1, low1) = _product(a, _MULTIPLIERS[0]), _product(c, _MULTIPLIERS[1])
    return high1 ^ b ^ key[0], low1, high0 ^ d ^ key[1], low0


def _cipher(counter: Words, key: Array, in_a_loop: bool = False) -> Words:
    if all(isinstance(word, np.ndarray | np.generic) for word in (*counter, key)):
        return _cipher_on_host(counter, key)
    steps = np.array([[turn * step % 2**32 for step in _KEY_STEPS] for turn in range(10)], _u32)
    if in_a_loop and runtime().jax.default_backend() == "cpu":
        words = tuple(runtime().jnp.broadcast_arrays(*counter))
        return lax().scan(lambda words, step: (_round(words, key + step), None), words, steps)[0]
    for step in steps:
        counter = _round(counter, key + step)
    return counter


def add(counter: Words, low: Array, high: Array = _ZERO) -> list[Array]:
    """The words of `counter` plus a 64-bit number."""
    total, carry = [], _ZERO
    for word, term in zip(counter, (low, high, _ZERO, _ZERO)):
        part = word + term
        total.append(part + carry)
        carry = ((part < word) | (total[-1] < part)).astype(_u32)
    return total


def blocks(
    stream: Array, index: Array, offset: Array = _ZERO, stride: int = 1, in_a_loop: bool = False
) -> Words:
    """Blocks `index * stride + offset`, for a stride that is a power of two above every offset.

    `in_a_loop` is for words that have many uses. On a CPU, XLA would compile the cipher again for each.
    """
    shift = stride.bit_length() - 1
    high = index >> (32 - shift) if shift else _ZERO
    return _cipher(add([stream[i] for i in range(4)], index << shift | offset, high), stream[4:], in_a_loop)


def _pairs(xp: Namespace, integers: Array) -> Array:
    """Two words for each integer, as if it had 64 bits."""
    if integers.dtype.itemsize == 8:
        return xp.stack([integers, integers >> 32], -1).astype(_u32).ravel()
    return xp.stack([integers, integers >> 31], -1).astype(_u32).ravel()


def from_seed(xp: Namespace, seed: Array) -> Array:
    """The stream that TensorFlow's stateless ops make from their two integers."""
    words = _pairs(xp, seed)
    a, b, c, d = _cipher([words[i] for i in range(4)], _SEED_KEY)
    return xp.stack([xp.zeros_like(a), xp.zeros_like(a), c, d, a, b])


def group_size(dtype: DType) -> int:
    """How many numbers one block gives."""
    return 2 if dtype.size == 8 else 4


def _laid_out(xp: Namespace, group: Sequence[Array], shape: tuple[int, ...], dtype: DType) -> Array:
    return xp.stack(group, -1).ravel()[: math.prod(shape)].reshape(shape).astype(dtype._numpy)


@per_backend
def _filled(xp: Namespace, stream: Array, shape: tuple[int, ...], dtype: DType, make: Maker) -> Array:
    """The numbers that `make` gets from the stream's first blocks."""
    count = -(-math.prod(shape) // group_size(dtype))
    if count == 1:  # NumPy's scalars are quicker than its smallest arrays
        numbers = make(list(map(_u32, _rounds(*stream.tolist()))))
        return np.array(numbers[: math.prod(shape)]).astype(dtype._numpy).reshape(shape)
    return _laid_out(xp, make(blocks(stream, np.arange(count, dtype=_u32))), shape, dtype)


@_filled.on_jax
def _(xp: Namespace, stream: Array, shape: tuple[int, ...], dtype: DType, make: Maker) -> Array:
    # Each element works out its own block. That is four times as quick, as XLA does not vectorize a stack.
    index = xp.arange(math.prod(shape), dtype=_u32).reshape(shape)
    words = blocks(stream, index // _u32(group_size(dtype)))
    if dtype.size < 8:
        words = [xp.where(index & 2, words[i + 2], words[i]) for i in range(2)]
    even, odd = make(words)
    return xp.where(index & 1, odd, even).astype(dtype._numpy)


def fractions(words: Words, dtype: DType) -> list[Array]:
    """Numbers in [0, 1) that `dtype` holds exactly, as float32 or float64."""
    if dtype.size == 8:
        return [
            (high & 0xFFFFF).astype(np.float64) * 2.0**-20 + low.astype(np.float64) * 2.0**-52
            for high, low in (words[:2], words[2:])
        ]
    steps = 2 ** _MANTISSA_BITS[dtype.name]
    return [(word & (steps - 1)).astype(np.float32) * (1 / steps) for word in words]


def gaussians(xp: Namespace, words: Words, dtype: DType) -> list[Array]:
    """Standard normal numbers, by the Box-Muller transform, as float32 or float64."""
    found, units = [], fractions(words, dtype if dtype.size == 8 else dtypes.float32)
    for first, second in zip(units[::2], units[1::2]):
        radius, angle = xp.sqrt(-2 * xp.log(xp.maximum(first, 1e-7))), 2 * math.pi * second
        found += [xp.sin(angle) * radius, xp.cos(angle) * radius]
    return found


def uniform(xp: Namespace, stream: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
    return _filled(xp, stream, shape, dtype, lambda words: fractions(words, dtype))


def normal(xp: Namespace, stream: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
    return _filled(xp, stream, shape, dtype, lambda words: gaussians(xp, words, dtype))


@per_backend
def _each(xp: Namespace, fn: Maker, numbers: Array) -> Iterable[Sequence[Array]]:
    return map(fn, numbers)


@_each.on_jax
def _(xp: Namespace, fn: Maker, numbers: Array) -> Iterable[Sequence[Array]]:
    # A loop stores its results. Without one, XLA runs the cipher again for each use, 20 times as slowly.
    return zip(*lax().map(fn, numbers))


def truncated_normal(xp: Namespace, stream: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
    """Each group takes the first of its own candidates that lie within two standard deviations.

    There is a fixed number of them. Less than once in 10**9 groups they run out, and a zero is drawn.
    """
    size = group_size(dtype)
    groups = xp.arange(-(-math.prod(shape) // size), dtype=_u32)

    def candidates(number: Array) -> list[Array]:
        return gaussians(xp, blocks(stream, groups, number, size * BLOCKS_PER_ELEMENT // 4), dtype)

    missing, found = np.arange(size, dtype=np.int8)[:, None], np.float32(0)
    for attempt in _each(xp, candidates, np.arange(1 + 8 // size, dtype=_u32)):
        for candidate in attempt:
            is_kept = xp.abs(candidate) < 2
            found, missing = xp.where(is_kept & (missing == 0), candidate, found), missing - is_kept
    return found.T.ravel()[: math.prod(shape)].reshape(shape).astype(dtype._numpy)


def _joined(words: Words) -> list[Array]:
    return [low.astype(np.uint64) | high.astype(np.uint64) << 32 for low, high in (words[:2], words[2:])]


def bits(xp: Namespace, stream: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
    """Integers over the whole range of a 32-bit or 64-bit dtype."""
    return _filled(xp, stream, shape, dtype, _joined if dtype.size == 8 else list)


def integers(
    xp: Namespace, stream: Array, low: Array, high: Array, *, shape: tuple[int, ...], dtype: DType
) -> Array:
    """Integers in `[low, high)`, with TensorFlow's slight bias where the width is no power of two."""
    unsigned = dtypes.uint64 if dtype.size == 8 else dtypes.uint32
    low, high = low.astype(unsigned._numpy), high.astype(unsigned._numpy)
    drawn = bits(xp, stream, shape=shape, dtype=unsigned) % xp.maximum(high - low, 1)
    return (low + drawn).astype(dtype._numpy)
