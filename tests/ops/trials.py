"""Other inputs for a row of the op table, with which to refute what a graph claims about its shapes."""

import ast
import copy

import numpy as np

UNKNOWN = "unknown_"  # the name that takes the place of a literal


def _resized(array, size_for):
    """`array`, cut or repeated to `size_for(axis, size)` along each axis."""
    for axis, size in enumerate(array.shape):
        if size:
            array = array.take(np.arange(size_for(axis, size)) % size, axis)
    return array


def _other_data(array, draw):
    if array.dtype.kind in "iu":
        return np.asarray(array + draw.integers(0, 3, array.shape), array.dtype)
    return draw.choice(array.ravel(), array.shape) if array.size and array.ndim else array


def other_inputs(arrays, draw):
    """Lists like `arrays`, with other sizes, ranks and data. An op will refuse many of them."""
    sizes = sorted({size for array in arrays for size in array.shape})
    large = 40 if max(array.ndim for array in arrays) < 3 else 9
    changes = [
        lambda axis, size: 3 * size,
        lambda axis, size: size + 1,
        lambda axis, size: 1,
        *(lambda axis, size, new=new: size if axis else new for new in (0, 1, 2 * large)),
        # Sizes that are equal often have to stay so.
        *(lambda axis, size, old=old: large if size == old else size for old in sizes),
    ]
    for change in changes:
        yield [_resized(array, change) for array in arrays]
    yield [_other_data(array, draw) for array in arrays]
    yield [np.stack([array] * 2) for array in arrays]
    yield [array[0, ...] if array.ndim and len(array) else array for array in arrays]
    for i, array in enumerate(arrays if len(arrays) > 1 else ()):
        for other in (_resized(array, lambda axis, size: size if axis else 1), np.stack([array] * 2)):
            yield [*arrays[:i], other, *arrays[i + 1 :]]


def _integers(node):
    """The value of a literal that is an integer or a list of them, or else None."""
    try:
        value = np.array(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None
    return value.astype(np.int32) if value.dtype.kind == "i" and np.abs(value).max() < 1 << 20 else None


def _places(tree):
    """Where a call has an argument, a list an item or a slice a bound: a container, and a key into it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.List | ast.Tuple):
            items = node.args if isinstance(node, ast.Call) else node.elts
            yield from ((items, i) for i in range(len(items)))
        elif isinstance(node, ast.keyword):
            yield vars(node), "value"
        elif isinstance(node, ast.Slice):
            yield from ((vars(node), key) for key in ("lower", "upper", "step") if getattr(node, key))


def with_unknown_literal(row, draw):
    """The row with one of its integer literals as a last input, or None if it has none."""
    tree = ast.parse(row.source, mode="eval")
    places = [(holder, key) for holder, key in _places(tree) if _integers(holder[key]) is not None]
    if not places:
        return None
    holder, key = places[draw.integers(len(places))]
    changed = copy.copy(row)
    changed.inputs = {**row.inputs, UNKNOWN: _integers(holder[key])}
    holder[key] = ast.Name(UNKNOWN, ast.Load())
    changed.text = changed.source = ast.unparse(tree)
    changed.code = compile(changed.source, "<row>", "eval")
    return changed


def other_integers(value):
    """Arrays like `value`, with other entries."""
    others = [value + 1, value - 1, value * 0, value * 0 + 1, value * 0 - 1, value * 5, np.flip(value)]
    return [np.asarray(other) for other in others]
