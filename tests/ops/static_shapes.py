"""The op table's rows under None sizes. `python -m tests.ops.static_shapes` records TensorFlow's shapes."""

import os

from tests.ops import table

FILE = table.HERE / "answers" / "static_shapes.tsv"
# What a graph is told of each input's shape.
KINDS = {
    "rows": lambda shape: [None, *shape[1:]][: len(shape)],
    "sizes": lambda shape: [None] * len(shape),
    "rank": lambda shape: None,
}
REFUSED = "!"


def rows(family):
    """Those that take tensors and give an answer in a graph."""
    answers = table.answers(family)
    usable = (
        row for row in table.rows(family) if row.inputs and row.text in answers and "eager" not in row.options
    )
    return [(row, answers[row.text][0]) for row in usable if not answers[row.text][0].startswith("!")]


def specs(tf, row, kind):
    return [tf.TensorSpec(KINDS[kind](t.shape.as_list()), t.dtype) for t in row.tensors(tf)]


def traced(tf, row, specs):
    """The row as a concrete function, and the spec of each of its tensors."""
    results = []

    def fn(*tensors):
        values = [x for x in row.values(tf, tensors) if isinstance(x, tf.Tensor)]
        results[:] = [tf.TensorSpec(x.shape, x.dtype) for x in values]
        return values

    return tf.function(fn, autograph=False).get_concrete_function(*specs), results


def written(shapes):
    return ";".join(
        "*" if s.rank is None else ",".join("?" if n is None else str(n) for n in s) for s in shapes
    )


def read(text, count):
    parts = text.split(";") if count else []
    return [None if p == "*" else [None if n == "?" else int(n) for n in p.split(",") if n] for p in parts]


def recorded():
    lines = (line.split("\t") for line in FILE.read_text().splitlines())
    return {text: dict(zip(KINDS, shapes)) for text, *shapes in lines}


def main():
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="")
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")

    def answer(row, kind):
        try:
            return written(x.shape for x in traced(tf, row, specs(tf, row, kind))[1])
        except Exception:
            return REFUSED

    known = recorded() if FILE.exists() else {}
    every = {row.text: row for family in table.FAMILIES for row, _ in rows(family)}
    found = {
        text: known.get(text) or {kind: answer(row, kind) for kind in KINDS} for text, row in every.items()
    }
    FILE.write_text("".join("\t".join([text, *shapes.values()]) + "\n" for text, shapes in found.items()))


if __name__ == "__main__":
    main()
