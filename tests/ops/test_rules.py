"""The rules' other modes and orders, on the op table's rows. `test_table` has their first gradients."""

import numpy as np
import pytest

import tf2jax_ctrl
from tests.ops import table
from tf2jax_ctrl import tf

# Inputs that put an op at a kink or a pole.
EDGES = {"e", "e1", "e2", "kinks", "ties", "holes", "zeros", "probs", "singular"}
# Rows that work in float32 inside, that mask a NaN, and whose gradient is by design not the derivative.
SINGLE = ("image.adjust_", "random_contrast", "compute_average_loss")
MASKED = ("tf.sqrt(x), x)",)
PARTIAL = ("linalg.cholesky(", "igamma", "polygamma")
STEP = 1e-6


@pytest.fixture(autouse=True)
def on_numpy():
    with tf2jax_ctrl.use_backend("numpy"):
        yield


def widened(row):
    wide = {"f": np.float64, "c": np.complex128, "V": np.float64}
    return [x.astype(wide.get(x.dtype.kind, x.dtype)) for x in row.inputs.values()]


def smooth_rows(family):
    """The rows that have a gradient, away from any edge, and still run in double precision."""
    answers = table.answers(family)
    for row in table.rows(family):
        answer = answers[row.text]
        if answer[0].startswith("!") or answer[1] == table.NO_GRADIENT or "jax" in row.options:
            continue
        if any(text in row.text for text in SINGLE + MASKED + PARTIAL):
            continue
        if any(name.partition("_")[0] in EDGES or name.startswith("n") for name in row.inputs):
            continue
        try:
            values, gradients = row.values_and_gradients(tf, [tf.constant(x) for x in widened(row)])
        except (tf.errors.InvalidArgumentError, TypeError, ValueError):
            continue
        results = [x for x in [*values, *gradients] if table._inexact(tf, x)]
        if all(x.dtype.real_dtype == tf.float64 and np.isfinite(x).all() for x in results):
            yield row


def directions(arrays, seed):
    return [
        table._weights(x.shape, x.dtype, seed + i) if x.dtype.kind in "fc" else 0
        for i, x in enumerate(arrays)
    ]


def inner(xs, ys):
    return sum(np.vdot(x, y).real for x, y in zip(xs, ys, strict=True) if x is not None)


def floats(values):
    return [x for x in values if table._inexact(tf, x)]


def forward_agrees_with_reverse(row):
    tensors = [tf.constant(x) for x in widened(row)]
    tangents = directions([x.numpy() for x in floats(tensors)], 5)
    with tf.autodiff.ForwardAccumulator(floats(tensors), tangents) as accumulator:
        targets = floats(row.values(tf, tensors))
    seeds = directions([y.numpy() for y in targets], 0)
    gradients = row.values_and_gradients(tf, tensors)[1]
    return np.isclose(inner(accumulator.jvp(targets), seeds), inner(gradients, tangents), 1e-7, 1e-9)


def second_order_agrees_with_differences(row):
    arrays = widened(row)
    tensors, steps = [tf.constant(x) for x in arrays], directions(arrays, 3)
    with tf.GradientTape() as tape:
        tape.watch(floats(tensors))
        first = floats(row.values_and_gradients(tf, tensors)[1])
    seeds = directions([g.numpy() for g in first], 7)
    second = tape.gradient(first, floats(tensors), seeds)

    def moved(by):
        near = [tf.constant(x + by * step if x.dtype.kind in "fc" else x) for x, step in zip(arrays, steps)]
        return inner(floats(row.values_and_gradients(tf, near)[1]), seeds)

    found = inner(second, [step for x, step in zip(arrays, steps) if x.dtype.kind in "fc"])
    near, far = ((moved(step) - moved(-step)) / (2 * step) for step in (STEP, 2 * STEP))
    jumps = abs(near) > 1e3 and np.isclose(near, 2 * far, 1e-2)  # the row lies on a kink
    return jumps or np.isclose(found, near, 1e-4, 1e-5)


def test_second_gradient_through_cholesky_is_that_of_the_log_determinant():
    a, scale = tf.constant([[4.0, 1.0], [1.0, 3.0]], tf.float64), tf.Variable(2.0, dtype=tf.float64)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            factor = tf.linalg.cholesky(a + scale * tf.eye(2, dtype=tf.float64))
            logdet = 2 * tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))
        slope = inner.gradient(logdet, scale)

    np.testing.assert_allclose(outer.gradient(slope, scale), -np.sum((np.linalg.eigvalsh(a) + 2) ** -2.0))


@pytest.mark.parametrize("family", table.FAMILIES)
@pytest.mark.parametrize("holds", [forward_agrees_with_reverse, second_order_agrees_with_differences])
def test_rules_agree_with_themselves(family, holds):
    faults = []
    for row in smooth_rows(family):
        try:
            if not holds(row):
                faults.append(row.text)
        except Exception as error:
            faults.append(f"{row.text}\n    raised {error!r}")
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
