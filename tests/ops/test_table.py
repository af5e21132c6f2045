"""Every row of the op table gives TensorFlow's recorded answer."""

import builtins
import functools
import warnings

import jax
import pytest

from tests.ops import table
from tf2jax_ctrl import explain
from tf2jax_ctrl._base import _config

BATCH = 40  # rows in one compiled function


@pytest.fixture(scope="module", autouse=True)
def full_precision_and_no_leftovers():
    """The answers come from a CPU. Later tests need not keep the table's thousands of programs in memory."""
    with jax.default_matmul_precision("highest"):
        yield
    jax.clear_caches()


def differences(row, answer, values, gradients=None):
    """A line for each part of the answer that is missed."""
    parts = [("value", values, answer[0]), ("gradient", gradients, answer[1])]
    return [
        f"{row.text}\n    {what} {table.describe(found)}\n    wants {' ' * (len(what) - 6)}{recorded}"
        for what, found, recorded in parts
        if found is not None and not table.agrees(row, found, recorded, what == "gradient")
    ]


def evaluate(tf, row, answer, tensors, differentiate):
    if differentiate and answer[1] != table.NO_GRADIENT:
        return row.values_and_gradients(tf, tensors)
    return row.values(tf, tensors), None


def check_alone(tf, row, answer, differentiate, wrap=None):
    """Runs one row, eagerly or through `wrap`."""
    fn = functools.partial(evaluate, tf, row, answer, differentiate=differentiate)
    error = answer[0].startswith("!") and answer[wrap is not None][1:]
    try:
        found = (wrap(fn) if wrap else fn)(row.tensors(tf))
    except Exception as raised:
        if error and isinstance(raised, getattr(builtins, error, None) or getattr(tf.errors, error)):
            return []
        return [f"{row.text}\n    raised {type(raised).__name__}: {raised}\n    wants {error or answer[0]}"]
    return (
        [f"{row.text}\n    raised nothing\n    wants {error}"] if error else differences(row, answer, *found)
    )


def cuts_alone(tf, row, answer, differentiate):
    fn = tf.function(lambda tensors: evaluate(tf, row, answer, tensors, differentiate), autograph=False)
    return [
        f"{row.text}\n    is not marked dynamic, but {cut}" for cut in explain(fn, row.tensors(tf)).fallbacks
    ]


def check_compiled(tf, batch, differentiate, jit_compile=True):
    compiled = functools.partial(tf.function, jit_compile=jit_compile, autograph=False)

    def every_row(tensors):
        return [evaluate(tf, *case, xs, differentiate) for case, xs in zip(batch, tensors)]

    function, tensors = compiled(every_row), [row.tensors(tf) for row, _ in batch]
    try:
        results = function(tensors)
    except Exception as error:
        alone = [line for case in batch for line in check_alone(tf, *case, differentiate, compiled)]
        return alone or [f"Only together, the rows from {batch[0][0].text} raise {error!r}"]
    faults = [line for case, found in zip(batch, results) for line in differences(*case, *found)]
    if jit_compile and _config.on_jax() and explain(function, tensors).fallbacks:
        faults += [line for case in batch for line in cuts_alone(tf, *case, differentiate)]
        return faults or [f"Only together, the rows from {batch[0][0].text} are cut"]
    return faults


def check_staged(tf, cases, differentiate):
    """Rows that raise run under a `tf.function` each. The others run in batches, cut only if `dynamic`."""
    staged = functools.partial(tf.function, autograph=False)
    together, faults = {True: [], False: []}, []
    for row, answer in cases:
        if "eager" in row.options or (answer[0].startswith("!") and not answer[1].startswith("!")):
            continue
        if answer[0].startswith("!"):
            with warnings.catch_warnings(action="ignore"):
                faults += check_alone(tf, row, answer, differentiate, staged)
        else:
            together["dynamic" not in row.options].append((row, answer))
    for is_static, batch in together.items():
        for start in range(0, len(batch), BATCH):
            faults += check_compiled(tf, batch[start : start + BATCH], differentiate, is_static or None)
    return faults


def recorded(family, backend_name):
    rows, answers = table.rows(family), table.answers(family)
    assert {row.text for row in rows} == set(answers), "Record the answers again; see docs/ops.md."
    return [(row, answers[row.text]) for row in rows if backend_name == "jax" or "jax" not in row.options]


@pytest.mark.parametrize("family", table.FAMILIES)
def test_rows_give_tensorflows_answers_eagerly(tf, backend_name, family):
    cases = recorded(family, backend_name)
    faults = [line for case in cases for line in check_alone(tf, *case, differentiate=True)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("family", table.FAMILIES)
def test_rows_give_tensorflows_answers_under_tf_function(tf, backend_name, family):
    if faults := check_staged(tf, recorded(family, backend_name), differentiate=True):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.jax_only
def test_row_that_is_cut_must_be_marked_dynamic(tf):
    case = next(case for case in recorded("arrays", "jax") if case[0].text.startswith("tf.unique("))
    (fault,) = check_compiled(tf, [case], differentiate=False)
    assert "is not marked dynamic" in fault
