"""Combinations of a graph's features. Each expected value is TensorFlow's."""

import contextlib

import pytest
from numpy.testing import assert_allclose

from tests.programs.runner import compiling_at_once

pytestmark = [pytest.mark.jax_only, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture(autouse=True, params=["op by op", "compiled"])
def tier(request):
    with compiling_at_once() if request.param == "compiled" else contextlib.nullcontext():
        yield


def positives(tf, x):
    return tf.boolean_mask(x, x > 0)


def slope(tf, fn, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = fn(x)
    return tape.gradient(y, x)


def for_any_length(tf, fn):
    return tf.function(fn, [tf.TensorSpec([None])])


def test_a_nested_function_tells_apart_two_arguments_that_are_one_tensor(tf):
    partial = tf.function(lambda a, b: slope(tf, lambda a: a * a * b, a))

    assert_allclose(for_any_length(tf, lambda x: partial(x, x))([1.0, -2.0]), [2, 8])


def test_a_nested_function_tells_its_argument_from_the_tensor_that_it_closes_over(tf):
    @tf.function
    def outer(x):
        return tf.function(lambda a: slope(tf, lambda a: a * a * x, a))(x)

    assert_allclose(outer(tf.constant([1.0, -2.0])), [2, 8])


@pytest.mark.parametrize("nested", [False, True])
def test_no_result_of_a_call_is_the_source_of_another(tf, nested):
    @tf.function
    def chain(x):
        doubled = positives(tf, x) * 2
        return doubled, doubled * 3, doubled

    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            first, second, third = chain(x)
            total = first + second + 10 * third
        return tape.gradient(total, [first, third, x])

    assert_allclose((tf.function(slopes) if nested else slopes)(tf.constant([1.0])), [[1], [10], [28]])


def test_an_argument_that_a_branch_hands_back_is_a_new_tensor(tf):
    x = tf.constant([3.0])
    y = tf.function(lambda x: tf.cond(tf.size(positives(tf, x)) > 0, lambda: x, lambda: -x))(x)

    assert_allclose(slope(tf, lambda x: x * y, x), [3])


def test_an_outer_tape_gets_zeros_for_what_only_an_untaken_branch_uses(tf):
    weight = tf.Variable(2.0)

    @tf.function
    def first_positive(x):
        found = positives(tf, x)
        return found[0] * weight if tf.size(found) > 0 else -1.0

    for value, wanted in [(-3.0, [0, 0]), (3.0, [2, 3])]:
        x = tf.constant([value])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = first_positive(x)
        assert [g.numpy().item() for g in tape.gradient(y, [x, weight])] == wanted


def test_an_outer_tape_gets_zeros_through_a_loop_of_no_steps(tf):
    @tf.function
    def total(x):
        result = 0.0
        for item in positives(tf, x):
            result += item
        return result

    assert_allclose(slope(tf, total, tf.constant([-1.0, -2.0])), [0, 0])


@pytest.mark.parametrize("kind", ["branch", "loop"])
def test_code_that_does_not_suit_a_size_fails_only_if_it_runs(tf, kind):
    def guarded(x):
        def corner():
            return tf.reshape(x, [2, 2])[1, 1]

        if kind == "branch":
            return tf.cond(x[0] > 0, corner, lambda: 0.0)
        return tf.while_loop(lambda s: s < x[0], lambda s: [s + corner()], [0.0])[0]

    fn = for_any_length(tf, guarded)

    assert [fn(x).numpy() for x in ([-1.0, 2.0, 3.0], [1.0, 2.0, 3.0, 4.0])] == [0, 4]
    with pytest.raises(tf.errors.InvalidArgumentError, match="reshape"):
        fn([1.0, 2.0, 3.0])


@pytest.mark.parametrize("cut", [False, True])
def test_a_nested_call_gives_zeros_for_a_source_of_only_its_unused_result(tf, cut):
    weight = tf.Variable(2.0)
    pair = tf.function(lambda a, b: (positives(tf, a) * 2 if cut else a * 2, b * weight))

    def slopes(x):
        other = x + 1
        with tf.GradientTape() as tape:
            tape.watch([x, other])
            y = pair(x, other)[0]
        return tape.gradient(y, [x, other, weight])

    for fn in [for_any_length(tf, slopes), tf.function(lambda x: for_any_length(tf, slopes)(x))]:
        assert [g.numpy().item() for g in fn(tf.constant([1.0]))] == [2, 0, 0]
