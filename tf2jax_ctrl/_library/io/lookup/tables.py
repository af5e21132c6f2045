"""Tables. Each use of one runs on the host, so a graph sees what the table holds when the graph runs."""

import itertools
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._graph.host import Handle, on_host
from tf2jax_ctrl._library.io.lookup import probing
from tf2jax_ctrl._library.io.lookup.initializers import fixed
from tf2jax_ctrl._ops.strings.common import bad_value, computed, items, shaped
from tf2jax_ctrl._ops.strings.hashes import farmhash

_KEY_DTYPES = (dtypes.int32, dtypes.int64, dtypes.string)
# Held while a table's entries are read or changed, so that each op acts at one moment. One lock serves all
# tables: the work under it is Python's, which takes turns anyway, and tables can still be pickled.
_LOCK = threading.RLock()


def _typed(what: str, value: TensorLike, dtype: DType) -> Tensor:
    tensor = convert_to_tensor(value, dtype_hint=dtype)
    if tensor.dtype is not (dtype if dtypes.X64 else dtypes.narrowed(dtype)):
        raise TypeError(
            f"The dtype of this table's {what} is {dtype.name}, not {tensor.dtype.name}. Use tf.cast."
        )
    return tensor


class LookupInterface(Trackable):
    """What all tables share."""

    def __init__(self, key_dtype: Any, value_dtype: Any, name: str | None = None) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        if self.key_dtype not in _KEY_DTYPES:
            raise TypeError(f"A table's keys must be int32, int64 or string, not {self.key_dtype.name}.")
        self.name = name
        self._entries: dict[Any, Any] = {}

    @property
    def resource_handle(self) -> Tensor:
        return Handle(self)

    def lookup(self, keys: TensorLike) -> Any:
        raise NotImplementedError

    def __getitem__(self, keys: TensorLike) -> Any:
        return self.lookup(keys)

    def _count(self) -> int:
        with _LOCK:
            return len(self._entries)

    @operation("lookup.size", shape=FROM_PARTS, tf="LookupTableSizeV2")
    def size(self, name: str | None = None) -> Tensor:
        return computed("size", self._count, shape=[], dtype=dtypes.int64, stateful=True)

    def _arrays(self, key_shape: tuple[int, ...], value_shape: tuple[int, ...]) -> list[np.ndarray]:
        with _LOCK:
            keys, values = [*self._entries], [*self._entries.values()]
        return [
            np.array(keys, self.key_dtype._numpy).reshape(len(keys), *key_shape),
            np.array(values, self.value_dtype._numpy).reshape(len(keys), *value_shape),
        ]

    @operation("lookup.export", shape=FROM_PARTS, tf="LookupTableExportV2")
    def _exported(self, key_shape: tuple[int, ...], value_shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        specs = [
            TensorSpec([None, *key_shape], self.key_dtype),
            TensorSpec([None, *value_shape], self.value_dtype),
        ]
        keys, values = on_host(
            "export", lambda: self._arrays(key_shape, value_shape), [], specs, stateful=True
        )
        return keys, values


class _StaticTable(LookupInterface):
    def _fill(self, keys: np.ndarray, values: np.ndarray) -> None:
        if keys.ndim != 1 or keys.shape != values.shape:
            raise invalid_argument(
                f"A table needs two vectors of one length, not shapes {keys.shape} and {values.shape}."
            )
        entries = dict(self._entries)
        for key, value in zip(items(keys), items(values)):
            if (earlier := entries.setdefault(key, value)) is not value and earlier != value:
                message = f"The table is given the key {key!r} twice, with values {earlier!r} and {value!r}."
                raise _errors.FailedPreconditionError(None, None, message)
        self._entries = entries

    def _values_of(self, keys: list[Any], default: Any) -> list[Any]:
        raise NotImplementedError

    def lookup(self, keys: TensorLike, name: str | None = None) -> Any:
        """The value of each key. Keys may be dense, sparse or ragged."""
        if hasattr(keys, "with_values"):
            return keys.with_values(self.lookup(keys.values))
        return find(self, _typed("keys", keys, self.key_dtype), self._fallback())

    def _fallback(self) -> Tensor:
        raise NotImplementedError

    def _find(self, keys: Tensor, default: Tensor) -> Tensor:
        def values(array: np.ndarray, default: np.ndarray) -> np.ndarray:
            return shaped(self._values_of(items(array), default.item()), array.shape, self.value_dtype)

        return computed("lookup", values, keys, default, shape=keys.shape, dtype=self.value_dtype)


@operation("lookup.find", shape=FROM_PARTS, tf="LookupTableFindV2")
def find(table: Any, keys: Tensor, default: Tensor) -> Tensor:
    """What every lookup comes to."""
    return table._find(keys, default)  # type: ignore[no-any-return]


class StaticHashTable(_StaticTable):
    """A table that never changes. `experimental_is_anonymous` is a hint with no effect."""

    def __init__(
        self,
        initializer: Any,
        default_value: TensorLike,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, name or "hash_table")
        self.default_value = fixed("StaticHashTable", "the default", default_value, self.value_dtype)
        if self.default_value.ndim:
            raise ValueError(f"default_value must be a scalar, not of shape {self.default_value.shape}.")
        self._initializer = self._track_trackable(initializer, "_initializer")
        initializer.initialize(self)

    def _fallback(self) -> Tensor:
        return self.default_value

    def _values_of(self, keys: list[Any], default: Any) -> list[Any]:
        return [*map(self._entries.get, keys, itertools.repeat(default))]

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        return self._exported((), ())


class StaticVocabularyTable(_StaticTable):
    """Gives a key its id, or else hashes it into one of `num_oov_buckets` ids that follow the others."""

    _no_id = -1  # a key that has this id is hashed too

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}.")
        held = dtypes.as_dtype(initializer.key_dtype if initializer else lookup_key_dtype or dtypes.string)
        asked = dtypes.as_dtype(lookup_key_dtype or held)
        ids = (dtypes.int64,) if dtypes.X64 else (dtypes.int32, dtypes.int64)
        if initializer and (held not in (*ids, dtypes.string) or initializer.value_dtype not in ids):
            raise TypeError("StaticVocabularyTable needs an initializer from int64 or string to int64.")
        if asked.is_integer != held.is_integer:
            raise TypeError(f"lookup_key_dtype is {asked.name}, but the initializer's keys are {held.name}.")
        super().__init__(asked, dtypes.int64, name or "string_to_id")
        self._buckets = num_oov_buckets
        if initializer:
            self._fill(*initializer._entries())

    def _count(self) -> int:
        return len(self._entries) + self._buckets

    def _fallback(self) -> Tensor:
        return convert_to_tensor(self._no_id, self.value_dtype)

    def _values_of(self, keys: list[Any], none: Any) -> list[Any]:
        def bucket(key: Any) -> int:
            return (
                len(self._entries)
                + farmhash()(key if isinstance(key, bytes) else b"%d" % key) % self._buckets
            )

        return [bucket(key) if (found := self._entries.get(key, none)) == none else found for key in keys]


class HasherSpec(NamedTuple):
    hasher: str
    key: Any


FAST_HASH = HasherSpec("fasthash", None)


def table_of(
    initializer: Any, buckets: int, default: TensorLike, hasher: Any, key_dtype: Any, name: str | None
) -> LookupInterface:
    """A table that hashes an unknown key into one of `buckets`, or with none gives it `default`."""
    if buckets < 0:
        raise ValueError(f"num_oov_buckets must not be negative, as {buckets} is.")
    if not buckets:
        return StaticHashTable(initializer, default, name)
    if hasher != FAST_HASH:
        raise NotImplementedError("A table has only the default hasher_spec. Hash the keys with tf.strings.")
    table = StaticVocabularyTable(initializer, buckets, key_dtype, name)
    table._no_id = int(default)
    return table


class MutableHashTable(LookupInterface):
    """A table that changes. Its values have the shape of `default_value`.

    A checkpoint that reaches it holds them: `checkpoint`, which is about v1 graphs, has no effect.
    """

    _saveable_name = "table"
    _key_shape: tuple[int, ...] = ()

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, name)
        self._default_value = fixed(type(self).__name__, "the default", default_value, self.value_dtype)
        self._value_shape = tuple(self._default_value.shape)

    def _keys(self, array: np.ndarray) -> tuple[list[Any], tuple[int, ...]]:
        """The keys as a dictionary holds them, and the shape that their values have together."""
        batch = array.shape[: array.ndim - len(self._key_shape)]
        if array.shape[len(batch) :] != self._key_shape:
            raise bad_value(f"Keys of shape {array.shape} must end with the shape {self._key_shape}.")
        keys = (
            [*map(tuple, array.reshape(-1, *self._key_shape).tolist())] if self._key_shape else items(array)
        )
        return keys, (*batch, *self._value_shape)

    def _rows(self, values: np.ndarray) -> list[Any]:
        return values.reshape(-1, *self._value_shape).tolist()

    def lookup(
        self, keys: TensorLike, dynamic_default_values: TensorLike = None, name: str | None = None
    ) -> Tensor:
        """The value of each key. `dynamic_default_values` is one default, or one for each key."""
        default = self._default_value if dynamic_default_values is None else dynamic_default_values
        return find(
            self, convert_to_tensor(keys, self.key_dtype), _typed("values", default, self.value_dtype)
        )

    def _find(self, keys: Tensor, default: Tensor) -> Tensor:
        def values(array: np.ndarray, default: np.ndarray) -> np.ndarray:
            keys, shape = self._keys(array)
            if default.shape not in (self._value_shape, shape):
                raise bad_value(
                    f"The default must have shape {self._value_shape} or {shape}, not {default.shape}."
                )
            defaults = self._rows(np.broadcast_to(default, shape))
            with _LOCK:
                found = [*map(self._entries.get, keys, defaults)]
            return np.array(found, default.dtype).reshape(shape)

        batch = keys.shape[: -len(self._key_shape)] if self._key_shape and keys.shape.rank else keys.shape
        shape = batch + TensorShape(self._value_shape)
        return computed("lookup", values, keys, default, shape=shape, dtype=self.value_dtype, stateful=True)

    def _pairs(self, array: np.ndarray, values: np.ndarray) -> dict[Any, Any]:
        keys, shape = self._keys(array)
        if values.shape != shape:
            raise bad_value(
                f"For keys of shape {array.shape}, values must have shape {shape}, not {values.shape}."
            )
        return dict(zip(keys, self._rows(values)))

    @operation("lookup.insert", shape=FROM_PARTS, tf="LookupTableInsertV2")
    def insert(self, keys: TensorLike, values: TensorLike, name: str | None = None) -> None:
        """Sets each key's value."""

        def update(*arrays: np.ndarray) -> list[Any]:
            pairs = self._pairs(*arrays)
            with _LOCK:
                self._entries.update(pairs)
            return []

        inputs = [convert_to_tensor(keys, self.key_dtype), convert_to_tensor(values, self.value_dtype)]
        on_host("insert", update, inputs, [], stateful=True)

    @operation("lookup.remove", shape=FROM_PARTS, tf="LookupTableRemoveV2")
    def remove(self, keys: TensorLike, name: str | None = None) -> None:
        """Removes those of the keys that the table has."""

        def drop(array: np.ndarray) -> list[Any]:
            keys = self._keys(array)[0]
            with _LOCK:
                for key in keys:
                    self._entries.pop(key, None)
            return []

        on_host("remove", drop, [_typed("keys", keys, self.key_dtype)], [], stateful=True)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        return self._exported(self._key_shape, self._value_shape)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return dict(zip(("-keys", "-values"), self.export()))

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        self._entries = self._pairs(*(np.asarray(restored_tensors[name]) for name in ("-keys", "-values")))


class DenseHashTable(MutableHashTable):
    """A table that changes, and whose keys have the shape of `empty_key`. That and `deleted_key` are no keys.

    `export` gives TensorFlow's buckets, as two matrices. The free ones have the key `empty_key`.
    """

    _least_buckets = 2**17

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        empty_key: TensorLike,
        deleted_key: TensorLike,
        initial_num_buckets: int | None = None,
        name: str | None = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name)
        empty, deleted = (
            np.asarray(fixed("DenseHashTable", "a key", k, key_dtype)) for k in (empty_key, deleted_key)
        )
        if empty.ndim > 1 or empty.shape != deleted.shape or np.array_equal(empty, deleted):
            raise bad_value("empty_key and deleted_key must be different scalars, or vectors of one length.")
        self._key_shape, self._reserved = empty.shape, np.stack([empty, deleted])
        self._least_buckets = count = initial_num_buckets or self._least_buckets
        if count < 4 or count & (count - 1):
            raise bad_value(f"initial_num_buckets must be a power of 2, and at least 4, not {count}.")

    def _keys(self, array: np.ndarray) -> tuple[list[Any], tuple[int, ...]]:
        keys, shape = super()._keys(array)
        if not set(super()._keys(self._reserved)[0]).isdisjoint(keys):
            raise bad_value("Using the empty_key or the deleted_key as a table key is not allowed.")
        return keys, shape

    def lookup(self, keys: TensorLike, name: str | None = None) -> Tensor:  # type: ignore[override]
        return super().lookup(keys)

    insert_or_assign, erase = MutableHashTable.insert, MutableHashTable.remove

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The key and the value in each bucket. TensorFlow finds a restored key only in its own bucket."""
        return self._exported((math.prod(self._key_shape),), (math.prod(self._value_shape),))

    def _arrays(self, key_shape: tuple[int, ...], value_shape: tuple[int, ...]) -> list[np.ndarray]:
        keys, values = super()._arrays(key_shape, value_shape)
        count = probing.bucket_count(len(keys), self._least_buckets)
        all_keys = np.tile(self._reserved[:1].reshape(key_shape), (count, 1))
        all_values = np.full((count, *value_shape), b"" if values.dtype.hasobject else 0, values.dtype)
        places = probing.places(keys.tolist(), count)
        all_keys[places], all_values[places] = keys, values
        return [all_keys, all_values]

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        """TensorFlow saves a matrix of buckets, among which the reserved keys mark the free ones."""
        keys = np.asarray(restored_tensors["-keys"]).reshape(-1, self._reserved[:1].size)
        values = np.asarray(restored_tensors["-values"]).reshape(len(keys), *self._value_shape)
        used = ~(keys[:, None] == self._reserved.reshape(2, -1)).all(-1).any(-1)
        self._entries = self._pairs(keys[used].reshape(-1, *self._key_shape), values[used])
