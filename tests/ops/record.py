"""Records real TensorFlow's answers and signatures: `python -m tests.ops.record [family ...]`."""

import os
import sys

from tests.ops import exports, table


def _error_class(tf, error):
    """The name of the nearest class that is Python's own or in `tf.errors`."""
    public = (c for c in type(error).__mro__ if c.__module__ == "builtins" or hasattr(tf.errors, c.__name__))
    return next(public).__name__


def answer(tf, row):
    """The results and the gradients, or `!` and the error's class, eagerly and under `tf.function`."""
    tensors = row.tensors(tf)
    try:
        values = row.values(tf, tensors)
    except Exception as eager:
        try:
            tf.function(lambda *xs: row.values(tf, xs), autograph=False)(*tensors)
        except Exception as staged:
            return f"!{_error_class(tf, eager)}", f"!{_error_class(tf, staged)}"
        return f"!{_error_class(tf, eager)}", table.NO_GRADIENT
    try:
        gradients = [] if "nograd" in row.options else row.values_and_gradients(tf, tensors)[1]
    except Exception:  # TensorFlow has no gradient for this op, or none for these arguments.
        gradients = []
    return table.describe(values), table.describe(gradients) or table.NO_GRADIENT


def main(families):
    # The plain kernels are the specification. Of the product, only the list of names is needed.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="", JAX_MODE="0")
    import tensorflow as tf

    for family in families:
        lines = ["\t".join([row.text, *answer(tf, row)]) + "\n" for row in table.rows(family)]
        (table.HERE / "answers" / f"{family}.tsv").write_text("".join(lines))
    found = {name: exports.resolve(tf, name) for name in exports.functions()}
    lines = [f"{name}\t{exports.parameters(fn)}\n" for name, fn in found.items() if fn is not None]
    exports.SIGNATURES.write_text("".join(lines))


if __name__ == "__main__":
    main(sys.argv[1:] or table.FAMILIES)
