"""`tf.sets` and `edit_distance`: ops on the sets and sequences that lie along a tensor's last axis."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.sizes import INT64
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, as_sparse, convert_to_tensor_or_sparse_tensor

Rows = dict[tuple[int, ...], list[Any]]  # the elements of each row that has any, by its coordinates
_DTYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "string")


def _rows(op: str, parts: tuple[np.ndarray, ...], validate: bool) -> tuple[Rows, tuple[int, ...]]:
    """The rows of a dense array or of a sparse tensor's three, and the shape of the axes before the last."""
    shape = parts[0].shape if len(parts) == 1 else tuple(parts[2].tolist())
    if len(shape) < 2:
        raise invalid_argument(f"{op}: an input needs at least two axes, but has the shape {list(shape)}.")
    if len(parts) == 1:
        return {place: parts[0][place].tolist() for place in np.ndindex(shape[:-1])}, shape[:-1]
    indices, values = parts[0].tolist(), parts[1].tolist()
    bounded = parts[0] if validate else parts[0][:, :-1]
    if ((bounded < 0) | (bounded >= shape[: bounded.shape[1]])).any():
        raise invalid_argument(f"{op}: an index is out of bounds for the dense shape {list(shape)}.")
    if validate and any(map(operator.ge, indices, indices[1:])):
        raise invalid_argument(f"{op}: indices are repeated or out of order. Use tf.sparse.reorder.")
    rows: Rows = {}
    for index, value in zip(indices, values):
        rows.setdefault(tuple(index[:-1]), []).append(value)
    return rows, shape[:-1]


def _operand(op: str, value: Any) -> Any:
    value = convert_to_tensor_or_sparse_tensor(value)
    if value.dtype.name not in _DTYPES:
        raise TypeError(f"{op} cannot take {value.dtype.name}. Use tf.cast to one of {', '.join(_DTYPES)}.")
    return value


def _combine(op: str, how: Callable[[set[Any], set[Any]], set[Any]], a: Any, b: Any, validate: bool) -> Any:
    a, b = _operand(op, a), _operand(op, b)
    if a.dtype is not b.dtype:
        raise TypeError(f"{op}: cannot mix {a.dtype.name} and {b.dtype.name}. Use tf.cast on one of them.")
    if {a.shape.rank, b.shape.rank} & {0, 1} or not a.shape[:-1].is_compatible_with(b.shape[:-1]):
        raise invalid_argument(
            f"{op}: shapes {a.shape} and {b.shape} need a rank >= 2, and may differ only at the end."
        )
    first, second = (nest.flatten(x, expand_composites=True) for x in (a, b))
    dtype, cut = a.dtype, len(first)

    def combine(*parts: np.ndarray) -> list[Any]:
        (one, shape), (other, other_shape) = (
            _rows(op, parts[:cut], validate),
            _rows(op, parts[cut:], validate),
        )
        if shape != other_shape:
            raise invalid_argument(
                f"{op}: all but the last axes must agree, but are {shape} and {other_shape}."
            )
        places = sorted({*one, *other})
        sets = [sorted(how(set(one.get(place, ())), set(other.get(place, ())))) for place in places]
        indices = [(*place, i) for place, members in zip(places, sets) for i in range(len(members))]
        values = np.array([member for members in sets for member in members], dtype.as_numpy_dtype)
        return [
            np.array(indices, int).reshape(-1, len(shape) + 1),
            values,
            [*shape, max([0, *map(len, sets)])],
        ]

    rank = a.shape.rank or b.shape.rank
    specs = [TensorSpec([None, rank], INT64), TensorSpec([None], dtype), TensorSpec([rank], INT64)]
    return SparseTensor(*on_host(op, combine, [*first, *second], specs))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The elements that each row of `a` shares with that of `b`, in order. Either may be dense or sparse."""
    return _combine("sets.intersection", operator.and_, a, b, validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The elements of each row of `a` or of `b`."""
    return _combine("sets.union", operator.or_, a, b, validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The elements of each row of `a` that are not in that of `b`, or the reverse."""
    return _combine("sets.difference", operator.sub, *((a, b) if aminusb else (b, a)), validate_indices)


def size(a: SparseTensor, validate_indices: bool = True) -> Tensor:
    """The number of distinct elements in each row."""
    sparse = as_sparse(op := "sets.size", _operand("sets.size", a))

    def count(*parts: np.ndarray) -> list[np.ndarray]:
        rows, shape = _rows(op, parts, validate_indices)
        sizes = np.zeros(shape, np.int32)
        for place, members in rows.items():
            sizes[place] = len(set(members))
        return [sizes]

    return on_host(op, count, nest.flatten(sparse, True), [TensorSpec(sparse.shape[:-1], dtypes.int32)])[0]


def _levenshtein(one: list[Any], other: list[Any]) -> int:
    """Myers's method (1999). A column of the usual table is two sets of bits: where it rises and falls."""
    places: dict[Any, int] = {}
    for i, item in enumerate(other):
        places[item] = places.get(item, 0) | 1 << i
    every = (1 << len(other)) - 1
    rises, falls = every, 0
    for item in one:
        matches = places.get(item, 0) | falls
        unchanged = ((matches & rises) + rises ^ rises) | matches  # from the cell above and to the left
        grew, shrank = (falls | ~(unchanged | rises)) << 1 | 1, (unchanged & rises) << 1
        rises, falls = (shrank | ~(unchanged | grew)) & every, unchanged & grew & every
    return len(one) + rises.bit_count() - falls.bit_count()


def edit_distance(
    hypothesis: SparseTensor, truth: SparseTensor, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """The Levenshtein distance between each pair of rows. `normalize` divides by the truth's length."""
    op = "edit_distance"
    pair = [as_sparse(op, hypothesis), as_sparse(op, truth)]

    def distances(*parts: np.ndarray) -> list[np.ndarray]:
        (guesses, shape), (truths, other_shape) = _rows(op, parts[:3], False), _rows(op, parts[3:], False)
        if len(shape) != len(other_shape) or parts[1].dtype != parts[4].dtype:
            raise invalid_argument(f"{op}: hypothesis and truth must have the same rank and dtype.")
        found = np.zeros(np.maximum(shape, other_shape), np.float32)
        for place in {*guesses, *truths}:
            wanted = truths.get(place, [])
            distance = _levenshtein(guesses.get(place, []), wanted)
            found[place] = distance if not normalize else distance / len(wanted) if wanted else np.inf
        return [found]

    shape = pair[0].shape[:-1].most_specific_compatible_shape(pair[1].shape[:-1])
    return on_host(op, distances, nest.flatten(pair, True), [TensorSpec(shape, dtypes.float32)])[0]
