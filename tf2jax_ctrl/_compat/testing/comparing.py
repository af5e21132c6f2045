"""Tensors, composites and nests as NumPy values that a test can compare."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.convert import convert_to_tensor, converts_itself
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._ops.array import is_tensor

_SHOWN = 20  # mismatches in a message


def evaluated(value: Any) -> Any:
    """The nest with NumPy values for its tensors. Sparse tensors and slices become named tuples."""

    def leaf_value(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, np.ndarray | np.generic):
            return leaf
        if hasattr(leaf, "numpy") and not hasattr(leaf, "nested_row_splits"):
            return leaf.numpy()
        if hasattr(leaf, "indices") and hasattr(leaf, "dense_shape"):
            return IndexedValue(*evaluated([leaf.indices, leaf.values, leaf.dense_shape]))
        if callable(leaf):
            return evaluated(leaf())
        if hasattr(leaf, "_type_spec"):
            return leaf
        raise ValueError(f"Unsupported type {type(leaf).__name__!r}. evaluate takes tensors and Variables.")

    return nest.map_structure(leaf_value, value)


class IndexedValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if hasattr(value, "nested_row_splits"):
        return value.to_list()
    if isinstance(value, np.ndarray | np.generic | str | bytes | int | float | complex | None):
        return value
    if isinstance(value, Operand) or is_tensor(value) or converts_itself(value):
        return convert_to_tensor(value).numpy()
    return value


def as_array(value: Any) -> np.ndarray:
    """An array, in which text is bytes. Lists that are not rectangular raise ValueError."""
    found = np.asarray(_plain(value))
    if found.dtype.kind in "USO":
        items = [item.encode() if isinstance(item, str) else item for item in found.ravel().tolist()]
        return np.fromiter(items, object, found.size).reshape(found.shape)
    return found


def _fields(value: Any) -> Any:
    return value._asdict() if hasattr(value, "_asdict") else value


def pairs(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The arrays that correspond in two nests, each with words for its place."""
    if not (isinstance(a, list | tuple) and isinstance(b, list | tuple)) or all(
        hasattr(x, "_asdict") for x in (a, b)
    ):
        a, b = _fields(a), _fields(b)
    where = f" at {path}" if path else ""
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        if not (isinstance(a, Mapping) and isinstance(b, Mapping)):
            raise ValueError(f"Can't compare dict to non-dict{where}: {a!r} and {b!r}.")
        if set(a) != set(b):
            raise AssertionError(f"Mismatched keys{where}: {list(a)} and {list(b)}.")
        for key in a:
            yield from pairs(a[key], b[key], f"{path}[{key!r}]")
        return
    a, b = _plain(a), _plain(b)
    try:
        one, other = as_array(a), as_array(b)
        whole = not any(_nest.is_nested(x) for y in (one, other) if y.dtype == object for x in y.flat)
    except ValueError:
        whole = False
    if whole:
        yield where, one, other
        return
    if not all(map(np.iterable, (a, b))) or len(a) != len(b):
        raise AssertionError(f"Lengths differ{where}: {a!r} and {b!r}.")
    for i, (one, other) in enumerate(zip(a, b)):
        yield from pairs(one, other, f"{path}[{i}]")


def mismatches(ok: Any, values: dict[str, np.ndarray]) -> str:
    """How many elements are not `ok`, and the first of them in each array."""
    bad = ~np.atleast_1d(ok)
    lines = [f"{bad.sum()} of {bad.size} elements fail, first at {np.argwhere(bad)[:_SHOWN].tolist()}"]
    lines += [f"{name}: {np.broadcast_to(x, bad.shape)[bad][:_SHOWN]}" for name, x in values.items()]
    return "\n".join(lines)
