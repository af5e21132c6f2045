"""The hashes of TensorFlow, which are the same on every machine and in every release."""

import functools
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.strings.common import computed, items, on_each_element, one_string, strings

Hash = Callable[[bytes], int]
Hashes = Callable[[np.ndarray], np.ndarray]  # from a vector of strings to one of uint64
_WORTH_AN_ARRAY = 16  # strings
_ALL_BITS = 2**64 - 1
_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE


@functools.cache
def farmhash() -> Hash:
    """Fingerprint64, from the distribution `cityhash`. `pyfarmhash` installs a module of the same name."""
    module = _extras.require("farmhash", "io", "Hashing strings")
    return getattr(module, "Fingerprint64", None) or module.fingerprint64


def _murmur(length: Any, words: Iterable[Any], rest: Any) -> Any:
    """MurmurHash64A, on integers or on arrays of uint64. The libraries that have it lack a 64-bit seed."""

    def scaled(word: Any) -> Any:
        return word * _MURMUR_FACTOR & _ALL_BITS

    def mixed(word: Any) -> Any:
        return word ^ word >> 47

    state = _MURMUR_SEED ^ scaled(length)
    for word in words:
        state = scaled(state ^ scaled(mixed(scaled(word))))
    has_rest = length % 8 != 0
    state = scaled(state ^ rest) * has_rest | state * (has_rest ^ True)
    return mixed(scaled(mixed(state)))


def murmur(item: bytes) -> int:
    whole = len(item) // 8
    return _murmur(
        len(item), struct.unpack_from(f"<{whole}Q", item), int.from_bytes(item[whole * 8 :], "little")
    )


def _one_by_one(hash_of: Hash) -> Hashes:
    return lambda texts: np.fromiter(map(hash_of, texts.tolist()), np.uint64, len(texts))


def _murmur_of_many(texts: np.ndarray) -> np.ndarray:
    """Strings with the same number of whole words are hashed together, if there are enough of them."""
    if len(texts) < _WORTH_AN_ARRAY:
        return _one_by_one(murmur)(texts)
    lengths, hashes = _one_by_one(len)(texts), np.empty(len(texts), np.uint64)
    order = np.argsort(lengths)
    for group in np.split(order, np.flatnonzero(np.diff(lengths[order] // 8)) + 1):
        if len(group) < _WORTH_AN_ARRAY:
            hashes[group] = _one_by_one(murmur)(texts[group])
        else:
            padded = texts[group].astype(f"S{lengths[group[0]] // 8 * 8 + 8}")
            *words, rest = padded.view("<u8").reshape(len(group), -1).T
            hashes[group] = _murmur(lengths[group], words, rest)
    return hashes


def _buckets(op: str, hashes_of: Hashes, input: TensorLike, num_buckets: int) -> Tensor:
    x, count = strings(op, input), operator.index(num_buckets)
    if count < 1:
        raise invalid_argument(f"{op}: num_buckets must be at least 1, not {count}.")

    def run(array: np.ndarray) -> np.ndarray:
        return (hashes_of(array.ravel()) % count).astype(np.int64).reshape(array.shape)

    return computed(op, run, x, shape=x.shape, dtype=dtypes.int64)


@on_each_element
def to_hash_bucket(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's bucket, by TensorFlow's oldest hash."""
    return _buckets("to_hash_bucket", _murmur_of_many, input, num_buckets)


@on_each_element
def to_hash_bucket_fast(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's bucket, by FarmHash's Fingerprint64."""
    return _buckets("to_hash_bucket_fast", _one_by_one(farmhash()), input, num_buckets)


@on_each_element
def to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Tensor:
    """Each string's bucket, by SipHash-2-4 under a key of two integers."""
    op = "to_hash_bucket_strong"
    if len(key) != 2:
        raise invalid_argument(f"{op}: key must be two integers, not {key}.")
    siphash = _extras.require("siphash24", "io", "Hashing strings with a key").siphash24
    secret = struct.pack("<2Q", *(operator.index(half) & _ALL_BITS for half in key))
    hashes_of = _one_by_one(lambda item: siphash(item, key=secret).intdigest() & _ALL_BITS)
    return _buckets(op, hashes_of, input, num_buckets)


def _row_fingerprint(row: np.ndarray) -> int:
    if not row.dtype.hasobject:
        return farmhash()(row.tobytes())
    each_string = [*map(farmhash(), items(row))]
    return each_string[0] if row.size == 1 else farmhash()(np.array(each_string, "<u8").tobytes())


def _check_method(method: np.ndarray | None) -> None:
    if method is not None and method.item() != b"farmhash64":
        raise invalid_argument(f'fingerprint: method must be "farmhash64", not {method.item()!r}.')


def _fingerprints(data: np.ndarray, method: np.ndarray) -> np.ndarray:
    _check_method(method)
    found = np.array([_row_fingerprint(data[i, ...]) for i in range(len(data))], "<u8")
    return found.view(np.uint8).reshape(-1, 8)


def fingerprint(data: TensorLike, method: TensorLike = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes for each slice along the first axis."""
    x, method = convert_to_tensor(data), one_string("fingerprint", "method", method)
    _check_method(static_value(method))
    if x.shape.rank == 0:
        raise invalid_argument("fingerprint: data must have an axis. Add one with data[None].")
    return computed("fingerprint", _fingerprints, x, method, shape=[x.shape[0], 8], dtype=dtypes.uint8)
