"""The hashes of TensorFlow, which are the same on every machine and in every release."""

import functools
import operator
import struct
from collections.abc import Callable, Sequence

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.strings.common import computed, each, items, on_each_element, one_string

Hash = Callable[[bytes], int]
_ALL_BITS = 2**64 - 1
_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE


@functools.cache
def farmhash() -> Hash:
    """Fingerprint64, from the distribution `cityhash`. `pyfarmhash` installs a module of the same name."""
    module = _extras.require("farmhash", "io", "Hashing strings")
    return getattr(module, "Fingerprint64", None) or module.fingerprint64


def murmur(item: bytes) -> int:
    """MurmurHash64A. The libraries that have it take no seed of more than 32 bits."""

    def scaled(word: int) -> int:
        return word * _MURMUR_FACTOR & _ALL_BITS

    def mixed(word: int) -> int:
        return word ^ word >> 47

    state, whole = _MURMUR_SEED ^ scaled(len(item)), len(item) // 8
    for word in struct.unpack_from(f"<{whole}Q", item):
        state = scaled(state ^ scaled(mixed(scaled(word))))
    if rest := item[whole * 8 :]:
        state = scaled(state ^ int.from_bytes(rest, "little"))
    return mixed(scaled(mixed(state)))


def _buckets(op: str, hash_of: Hash, input: TensorLike, num_buckets: int) -> Tensor:
    count = operator.index(num_buckets)
    if count < 1:
        raise invalid_argument(f"{op}: num_buckets must be at least 1, not {count}.")
    return each(op, lambda item: hash_of(item) % count, input, dtypes.int64)


@on_each_element
def to_hash_bucket(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's bucket, by TensorFlow's oldest hash."""
    return _buckets("to_hash_bucket", murmur, input, num_buckets)


@on_each_element
def to_hash_bucket_fast(input: TensorLike, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's bucket, by FarmHash's Fingerprint64."""
    return _buckets("to_hash_bucket_fast", farmhash(), input, num_buckets)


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
    return _buckets(op, lambda item: siphash(item, key=secret).intdigest() & _ALL_BITS, input, num_buckets)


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
