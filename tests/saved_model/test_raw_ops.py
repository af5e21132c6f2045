"""Each op of the table gives what TensorFlow's `tf.raw_ops` gave, and so does what is written for it."""

import re

import numpy as np
import pytest

import tf2jax_ctrl
from tests.ops import table
from tests.saved_model import raw_table
from tf2jax_ctrl._library.raw_ops.rules import RULES

ROWS, ANSWERS = raw_table.rows(), raw_table.answers()
# These need a file or a graph, and are in the recorded models.
IN_MODELS = """
    Assign AssignAdd AssignSub Const DisableCopyOnRead InitializeTableFromTextFileV2 ReadFile RestoreV2
    VarHandleOp TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3 TensorArrayV3
    TensorArrayWriteV3 VariableV2"""


@pytest.fixture
def tf():
    with tf2jax_ctrl.use_backend("numpy"):
        yield tf2jax_ctrl.tf


def test_every_op_has_a_row():
    assert set(RULES) - {name for row in ROWS for name in row.ops} == set(IN_MODELS.split())


def test_parameters_are_tensorflows(tf):
    recorded = dict(line.split("\t") for line in raw_table.SIGNATURES.read_text().splitlines())
    assert {name: raw_table.parameters(getattr(tf.raw_ops, name)) for name in recorded} == recorded


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.text)
def test_values_and_gradients(tf, row):
    values, gradients = ANSWERS[row.text]
    tf.random.set_seed(None)
    if values.startswith("!"):
        with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError, ValueError)):
            row.values(tf, row.tensors(tf))
    elif gradients == table.NO_GRADIENT:
        results = row.values(tf, row.tensors(tf))
        assert table.agrees(row, results, values), table.describe(results)
    else:
        results, slopes = row.values_and_gradients(tf, row.tensors(tf))
        assert table.agrees(row, results, values), table.describe(results)
        assert table.agrees(row, slopes, gradients, gradients=True), table.describe(slopes)


def is_written(row):
    """A GraphDef has no state, a list grows only eagerly or in a saved graph, and some ops run in Python."""
    others = r"changed\(|table|3, y, resize|\.encode_|SparseFillEmptyRows"
    return not (re.search(others, row.text) or ANSWERS[row.text][0].startswith("!"))


@pytest.mark.parametrize("row", list(filter(is_written, ROWS)), ids=lambda row: row.text)
def test_a_graph_def_of_it_gives_the_same(tf, row):
    tensors = row.tensors(tf)
    specs = [tf.TensorSpec(x.shape, x.dtype, f"in_{k}") for k, x in enumerate(tensors)]
    graph = tf.function(lambda *xs: row.values(tf, xs), autograph=False).get_concrete_function(*specs).graph
    proto = tf.compat.v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    names = [f"Identity_{k}:0" if k else "Identity:0" for k in range(len(graph.outputs))]
    tf.random.set_seed(None)

    results = tf.import_graph_def(proto, {spec.name: x for spec, x in zip(specs, tensors)}, names)

    assert table.agrees(row, results, ANSWERS[row.text][0]), table.describe(results)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda raw: raw.Cast(x=1.5, DstT="float16", Truncate=True), "Cast with Truncate=True"),
        (
            lambda raw: raw.Real(input=tf2jax_ctrl.tf.constant(np.complex128(1)), Tout="float32"),
            "Real with Tout=float32",
        ),
    ],
)
def test_an_attribute_that_is_not_honoured_is_named(tf, call, words):
    with pytest.raises(NotImplementedError, match=words):
        call(tf.raw_ops)
