"""Under unknown sizes every row is recorded, gives TensorFlow's answer, and has no false static shape."""

import re

import numpy as np
import pytest

from tests.ops import static_shapes, table
from tf2jax_ctrl import tf, use_backend

RECORDED = static_shapes.recorded()
ANY_RANK = ["arrays", "assertions", "elementwise", "indexing", "linalg", "reductions", "special", "utilities"]
CASES = [(f, kind) for f in table.FAMILIES for kind in static_shapes.KINDS if kind != "rank" or f in ANY_RANK]


def resized(row, kind, change):
    """The inputs, with `change` made to each axis whose size the graph does not know."""

    def one(array):
        for axis in range(array.ndim)[: 1 if kind == "rows" else None]:
            array = change(array, axis)
        return tf.constant(array)

    return [one(np.asarray(array)) for array in row.inputs.values()]


def fits(shape, value):
    """A few of TensorFlow's own static shapes are false."""
    return value.shape.is_compatible_with(shape)


def faults_of(row, answer, kind):
    theirs = RECORDED[row.text][kind]
    if theirs == static_shapes.REFUSED:
        return
    try:
        concrete, shapes = static_shapes.traced(tf, row, kind)
        assert concrete.graph.name
        values = concrete(*row.tensors(tf))
    except Exception as error:
        yield f"raised {type(error).__name__}: {error.__cause__ or error}"
        return
    eager = row.values(tf, row.tensors(tf))
    # A constant of the graph is a static size of a ragged result, which may be vaguer than the real one.
    results = (x if tf.get_static_value(y) is None else None for x, y in zip(values, concrete.outputs))
    found = [(y if (y := next(results)) is not None else x) if isinstance(x, tf.Tensor) else x for x in eager]
    if table.agrees(row, eager, answer) and not table.agrees(row, found, answer):
        yield f"gives {table.describe(values)}"
    wanted = static_shapes.read(theirs, len(shapes))
    if (
        len(wanted) == len(shapes)
        and all(map(fits, wanted, values))
        and not all(a.is_compatible_with(b) for a, b in zip(shapes, wanted))
    ):
        yield f"has the shapes {static_shapes.written(shapes)}, but TensorFlow's are {theirs}"
    if static_shapes.written(shapes) == theirs:
        return
    # Where we claim to know more or less than TensorFlow, other sizes must bear us out.
    for change in (
        lambda x, axis: np.concatenate([x] * 3, axis),
        lambda x, axis: x[(slice(None),) * axis + (slice(1),)],
    ):
        try:
            inputs = resized(row, kind, change)
            others = [x for x in row.values(tf, inputs) if isinstance(x, tf.Tensor)]
        except Exception:
            continue
        if re.fullmatch(r"\w+ [=!]= \w+", row.text) and not others[0].ndim:
            continue  # sizes that turn out not to broadcast are an error in a graph; see docs/differences.md
        if not all(shape.is_compatible_with(x.shape) for shape, x in zip(shapes, others)):
            yield f"shows {static_shapes.written(shapes)}, but gives {[tuple(x.shape) for x in others]}"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("family", "kind"), CASES)
def test_rows_under_unknown_sizes(family, kind):
    rows = [
        (row, answer) for row, answer in static_shapes.rows(family) if not {"jax", "sized"} & set(row.options)
    ]
    assert {row.text for row, _ in rows} <= set(RECORDED), "Record the shapes again; see docs/ops.md."
    with use_backend("numpy"):
        faults = [f"{row.text}: {fault}" for row, answer in rows for fault in faults_of(row, answer, kind)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
