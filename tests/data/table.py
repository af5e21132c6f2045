"""Expressions that use tf.data, and a description of what each gives that TensorFlow and we can share.

Each line of `rows/*.txt` is an expression, and `answers/` has what TensorFlow 2.22 gave for it. To record
them, run `python -m tests.data.table [FAMILY...]` in an environment with TensorFlow.
"""

import collections
import json
import linecache
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.data import helpers

HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in (HERE / "rows").glob("*.txt"))
MOST = 40  # elements of a pass


def rows(family):
    lines = (HERE / "rows" / f"{family}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def answers(family):
    return dict(zip(rows(family), (HERE / "answers" / f"{family}.txt").read_text().splitlines(), strict=True))


def _one_pass(tf, dataset):
    """Its elements, with the class of each error in its place."""
    found = []
    try:
        iterator = iter(dataset)
    except tf.errors.OpError as error:
        return [f"!{_name(error)}"]
    while len(found) < MOST and sum(isinstance(x, str) and x[0] == "!" for x in found) < 3:
        try:
            found.append(describe(tf, next(iterator)))
        except StopIteration:
            break
        except tf.errors.OpError as error:
            found.append(f"!{_name(error)}")
    return found


def _name(error):
    return next(cls.__name__ for cls in type(error).__mro__ if not cls.__name__.startswith("_"))


def describe(tf, value):
    if isinstance(value, tf.data.Dataset):
        first, second = _one_pass(tf, value), _one_pass(tf, value)
        passes = [first] if first == second else [first, second]
        return {"spec": describe(tf, value.element_spec), "size": int(value.cardinality()), "passes": passes}
    if isinstance(value, tf.TensorSpec):
        return f"{value.dtype.name}{value.shape}"
    if isinstance(value, tf.data.DatasetSpec):
        return {"of": describe(tf, value.element_spec)}
    if isinstance(value, tf.TypeSpec):
        return repr(value)
    if isinstance(value, dict):
        return {str(key): describe(tf, value[key]) for key in sorted(value)}
    if isinstance(value, tuple | list):
        return [type(value).__name__, *(describe(tf, item) for item in value)]
    if isinstance(value, tf.RaggedTensor):
        return f"ragged {value.shape} {value.to_list()}"
    if isinstance(value, tf.SparseTensor):
        return "sparse " + " ".join(describe(tf, x) for x in (value.indices, value.values, value.dense_shape))
    if isinstance(value, tf.Tensor | tf.Variable):
        value = np.asarray(value.numpy(), value.dtype.as_numpy_dtype)
    if isinstance(value, np.ndarray | np.generic):
        items = value.astype(float).round(4) if value.dtype.kind == "f" else value
        return f"{value.dtype.char}{value.shape if not value.size else ''}{items.tolist()}"
    return repr(value)


def outcome(tf, row, folder):
    """What the row gives, as a line of text."""
    names = {
        **vars(helpers.Names(tf, Path(folder))),
        **{"tf": tf, "np": np, "D": tf.data.Dataset, "X": tf.data.experimental, "R": tf.data.Dataset.range},
        **{"Pair": collections.namedtuple("Pair", "a b"), "Path": Path},
    }
    tf.random.set_seed(None)
    linecache.cache[row] = (len(row), None, [row], row)  # for AutoGraph, which reads the source
    try:
        value = eval(compile(row, row, "eval"), names)
        return json.dumps(describe(tf, value), separators=(",", ":")).replace('"', "")
    finally:
        tf.random.set_seed(None)


def record(family):
    import tensorflow as tf

    def answer(row):
        with tempfile.TemporaryDirectory() as folder:
            try:
                return outcome(tf, row, folder)
            except Exception as error:
                return f"!{_name(error)}"

    (HERE / "answers" / f"{family}.txt").write_text("".join(f"{answer(row)}\n" for row in rows(family)))


if __name__ == "__main__":
    for name in sys.argv[1:] or FAMILIES:
        record(name)
