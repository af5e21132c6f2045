"""The rows for `tf.raw_ops`, which have names of their own besides those of the op table."""

import inspect
import re
from pathlib import Path

from tests.ops import table
from tests.ops.texts import example

HERE = Path(__file__).parent
ANSWERS, SIGNATURES = HERE / "recorded" / "raw_answers.tsv", HERE / "recorded" / "raw_signatures.tsv"
EXAMPLES = [example(size=[1.0, 2.0], tags=[b"a", b"b"]), example(size=[3.0, 4.0], count=[5])]


class Positional:
    """`tf.raw_ops`, with inputs by position."""

    def __init__(self, tf):
        self._tf = tf

    def __getattr__(self, name):
        op = getattr(self._tf.raw_ops, name)
        return lambda *args, **kwargs: op(**dict(zip(inspect.signature(op).parameters, args)), **kwargs)


class Row(table.Row):
    def values(self, tf, tensors):
        def changed(value, change, dtype=None):
            variable = tf.Variable(value, dtype=dtype)
            return [x for x in tf.nest.flatten([change(variable.handle), variable]) if x is not None]

        names = {"raw": Positional(tf), "changed": changed, "EXAMPLES": EXAMPLES}
        results = eval(self.code, {**table.modules(tf), **names, **dict(zip(self.inputs, tensors))})
        return [tf.convert_to_tensor(x) for x in tf.nest.flatten(results)]

    @property
    def ops(self):
        return re.findall(r"raw\.(\w+)", self.source)


def rows():
    parsed = table.parse((HERE / "raw_rows.txt").read_text("utf-8"))
    for row in parsed:
        row.__class__ = Row
    return parsed


def answers():
    return {text: rest for text, *rest in (x.split("\t") for x in ANSWERS.read_text("utf-8").splitlines())}


def parameters(op):
    """Their names, with a mark for those that have a default."""
    return " ".join(
        p.name + "=" * (p.default is not p.empty) for p in inspect.signature(op).parameters.values()
    )
