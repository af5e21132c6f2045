"""Where TensorFlow's DenseHashTable keeps a key: open addressing, with quadratic probing."""

from collections.abc import Sequence

from tf2jax_ctrl._ops.strings.hashes import murmur

_ALL_BITS, _MIX = 2**64 - 1, 0x9E3779B97F4A7800
_MOST_LOAD = 0.8


def _hash(key: Sequence[int | bytes]) -> int:
    parts = [murmur(part) if isinstance(part, bytes) else part & _ALL_BITS for part in key]
    if len(parts) == 1:
        return parts[0]
    state = 0
    for part in parts:
        state ^= (part + _MIX + (state << 10) + (state >> 4)) & _ALL_BITS
    return state


def bucket_count(entries: int, least: int) -> int:
    count = least
    while entries > _MOST_LOAD * count:
        count *= 2
    return count


def places(keys: Sequence[Sequence[int | bytes]], count: int) -> list[int]:
    """The bucket of each key, when they are put into `count` empty buckets in this order."""
    taken: dict[int, None] = {}
    # Keys that start at one bucket follow one path, so each goes on from where the last one stopped.
    reached: dict[int, tuple[int, int]] = {}
    for key in keys:
        start = _hash(key) % count
        bucket, probes = reached.get(start, (start, 0))
        while bucket in taken:
            probes += 1
            bucket = (bucket + probes) % count
        taken[bucket], reached[start] = None, (bucket, probes)
    return list(taken)
