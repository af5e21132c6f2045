"""Tries to refute each op's shape rule: the static shapes of a graph must hold for every input.

Each row of the op table is traced under unknown sizes, ranks and integer arguments, and then run eagerly on
other inputs. Set SHAPE_RULES_SEED to try other data, and other literals.
"""

import os
import re
import zlib

import numpy as np
import pytest

from tests.ops import exports, static_shapes, table, trials
from tf2jax_ctrl import tf, use_backend
from tf2jax_ctrl._core.registry import REGISTRY, _by_function

RECORDED = static_shapes.recorded()
SEED = int(os.environ.get("SHAPE_RULES_SEED", "0"))
ANY_RANK = ["arrays", "assertions", "elementwise", "indexing", "linalg", "reductions", "special", "utilities"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def on_numpy():
    with use_backend("numpy"):
        yield


def kinds_for(family):
    return [kind for kind in static_shapes.KINDS if kind != "rank" or family in ANY_RANK]


def draws_for(row):
    return np.random.default_rng([SEED, zlib.crc32(row.text.encode())])


def tensors_among(values):
    return [x for x in values if isinstance(x, tf.Tensor)]


def eager_runs(row, inputs):
    """For each list of arrays that the row accepts, the arrays and its results."""
    runs = []
    for arrays in inputs:
        try:
            runs.append((arrays, tensors_among(row.values(tf, [tf.constant(x) for x in arrays]))))
        except Exception:
            continue
    if re.fullmatch(r"\w+ [=!]= \w+", row.text):
        # Sizes that turn out not to broadcast are an error in a graph; see docs/differences.md.
        return [(arrays, results) for arrays, results in runs if all(x.ndim for x in results)]
    return runs


def within(specs, runs):
    return [run for run in runs if all(s.shape.is_compatible_with(x.shape) for s, x in zip(specs, run[0]))]


def refutation(shapes, runs, dtypes=None):
    """Words for the first run whose results do not have these shapes and dtypes."""
    for arrays, results in runs:
        fits = len(shapes) == len(results) and all(
            map(tf.TensorShape.is_compatible_with, shapes, (x.shape for x in results))
        )
        if not fits or dtypes not in (None, [x.dtype for x in results]):
            given = [x.tolist() if x.dtype.kind == "i" and x.size < 9 else x.shape for x in arrays]
            claim = f"{static_shapes.written(shapes)} {[dtype.name for dtype in dtypes or ()]}"
            return f"shows {claim}, but for {given} gives {[(x.dtype.name, tuple(x.shape)) for x in results]}"
    return None


def faults_under(kind, row, answer, runs):
    theirs, specs = RECORDED[row.text][kind], static_shapes.specs(tf, row, kind)
    try:
        concrete, results = static_shapes.traced(tf, row, specs)
        assert concrete.graph.name
        values = concrete(*row.tensors(tf))
    except Exception as error:
        yield f"raised {type(error).__name__}: {error.__cause__ or error}"
        return
    eager = row.values(tf, row.tensors(tf))
    # A constant of the graph is a static size of a ragged result, which may be vaguer than the real one.
    made = (x if tf.get_static_value(y) is None else None for x, y in zip(values, concrete.outputs))
    mixed = [(y if (y := next(made)) is not None else x) if isinstance(x, tf.Tensor) else x for x in eager]
    if table.agrees(row, eager, answer) and not table.agrees(row, mixed, answer):
        yield f"gives {table.describe(values)}"
    shapes, runs = [x.shape for x in results], within(specs, runs)
    if fault := refutation(shapes, runs, [x.dtype for x in results]):
        yield fault
    wanted = [tf.TensorShape(shape) for shape in static_shapes.read(theirs, len(shapes))]
    # A few of TensorFlow's own static shapes are false, or hold only since it refuses what works here.
    is_vaguer = not all(map(tf.TensorShape.is_subtype_of, shapes, wanted))
    if is_vaguer and "vague" not in row.options and not refutation(wanted, runs):
        yield f"has the shapes {static_shapes.written(shapes)}, but TensorFlow's are {theirs}"


def gradient_faults(row, recorded):
    """Whether each gradient is None must not depend on what is known of the sizes."""
    if recorded in (table.NO_GRADIENT, "") or "extra" in row.options:
        return
    missing = []

    def differentiate(*tensors):
        sources = [x for x in tensors if x.dtype.is_floating or x.dtype.is_complex]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            values = tensors_among(row.values(tf, tensors))
        targets = [x for x in values if x.dtype.is_floating or x.dtype.is_complex]
        missing[:] = [gradient is None for gradient in tape.gradient(targets, sources)]

    function = tf.function(differentiate, autograph=False)
    assert function.get_concrete_function(*static_shapes.specs(tf, row, "sizes")).graph.name
    if missing != (wanted := [part == "None" for part in recorded.split("; ")]):
        yield f"has None for the gradients {missing}, and not {wanted}"


def faults_of(row, answer, family):
    kinds = [kind for kind, shapes in RECORDED[row.text].items() if shapes != static_shapes.REFUSED]
    arrays = [np.asarray(x) for x in row.inputs.values()]
    runs = eager_runs(row, [arrays, *trials.other_inputs(arrays, draws_for(row))])
    for kind in kinds:
        if kind in kinds_for(family):
            faults = [f"[{kind}] {fault}" for fault in faults_under(kind, row, answer[0], runs)]
            yield from faults or (gradient_faults(row, answer[1]) if kind == "sizes" else ())


def report(faults):
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("family", table.FAMILIES)
def test_rows_under_unknown_sizes(family):
    answers = table.answers(family)
    rows = [row for row, _ in static_shapes.rows(family) if not {"jax", "sized"} & set(row.options)]
    assert {row.text for row in rows} <= set(RECORDED), "Record the shapes again; see docs/ops.md."
    report([f"{row.text}: {fault}" for row in rows for fault in faults_of(row, answers[row.text], family)])


def is_a_refusal(error):
    """Whether an op has asked for a Python number, as many of TensorFlow's do, and has not crashed."""
    return isinstance(error, TypeError | ValueError | NotImplementedError) and "NoneType" not in str(error)


def faults_with_an_unknown(row, family):
    *arrays, value = (np.asarray(x) for x in row.inputs.values())
    if not (runs := eager_runs(row, [[*arrays, value]])):
        return
    specs = [*map(tf.TensorSpec.from_tensor, row.tensors(tf))]
    if kind := draws_for(row).choice([None, *kinds_for(family)]):
        specs[:-1] = static_shapes.specs(tf, row, kind)[:-1]
    try:
        concrete, results = static_shapes.traced(tf, row, specs)
        assert concrete.graph.name
    except Exception as error:
        if not is_a_refusal(error):
            yield f"raised {type(error).__name__}: {error}"
        return
    runs += eager_runs(row, ([*arrays, other] for other in trials.other_integers(value)))
    # The number of results is fixed by the graph, so a run that gives another number is an error there.
    runs = [run for run in runs if len(run[1]) == len(runs[0][1])]
    if fault := refutation([x.shape for x in results], runs, [x.dtype for x in results]):
        yield fault


@pytest.mark.parametrize("family", table.FAMILIES)
def test_rows_with_an_integer_argument_that_is_unknown(family):
    answers = table.answers(family)
    usable = [row for row in table.rows(family) if not {"jax", "sized", "eager"} & set(row.options)]
    rows = [
        trials.with_unknown_literal(row, draws_for(row)) for row in usable if answers[row.text][0][:1] != "!"
    ]
    report([f"{row.text}: {fault}" for row in rows if row for fault in faults_with_an_unknown(row, family)])


def is_traced(row):
    try:
        return bool(static_shapes.traced(tf, row, static_shapes.specs(tf, row, "sizes"))[0].graph.name)
    except (TypeError, ValueError):
        return False


@pytest.mark.parametrize("family", table.FAMILIES)
def test_wrong_dtype_is_refused_while_tracing_whatever_the_sizes(family):
    answers = table.answers(family)
    rows = [row for row in table.rows(family) if row.inputs and answers[row.text][1] == "!TypeError"]
    report([f"{row.text}: raised nothing" for row in rows if "eager" not in row.options and is_traced(row)])


@pytest.mark.parametrize(
    ("expression", "length"),
    [
        ("tf.signal.frame(x, 44100, 44100)", 100_000),
        ("tf.signal.stft(x, 4096, 4096)", 10_000),
        ("tf.nn.max_pool1d(x[None, :, None], 3000, 3000, 'VALID')", 10_000),
        ("tf.math.bincount(tf.cast(x, tf.int32), minlength=1000)", 2000),
        ("tf.math.bincount(tf.cast(x, tf.int32), maxlength=1000)", 2000),
        ("tf.linalg.diag_part(tf.tile(x[:, None], [1, 300]))", 400),
        ("x[:5000]", 6000),
        ("x[::5000]", 6000),
        ("x[5000:]", 6000),
    ],
)
def test_large_constant_does_not_pass_for_a_static_size(expression, length):
    def fn(x):
        return eval(expression, {"tf": tf, "x": x})

    static = tf.function(fn, autograph=False).get_concrete_function(tf.TensorSpec([None])).output_shapes
    for size in (1, length):
        try:
            result = fn(tf.range(size, dtype=tf.float32))
        except tf.errors.InvalidArgumentError:
            assert size == 1
        else:
            assert static.is_compatible_with(result.shape)


def test_every_op_has_a_shape_rule():
    assert exports.functions()  # this imports the modules that load on first use
    assert {"linalg.matmul", "experimental.numpy.kron"} <= set(REGISTRY)
    # A node that no public function stands for, such as a loop, is given its types by whoever records it.
    assert [op.name for op in _by_function.values() if op.shape is None] == []
