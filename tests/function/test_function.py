import gc
import weakref

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tf2jax_ctrl import DynamicShapeError, as_jax

jax_only = pytest.mark.jax_only


@jax_only
def test_retraces_for_shapes_dtypes_and_python_values_only(tf):
    @tf.function
    def scale(x, k=2):
        return x * k

    x, counts = tf.constant([1.0, 2.0]), []
    calls = [((x,), {}), ((x + 1,), {"k": 2}), ((np.float32([3, 4]), 2), {}), ((x, 3), {}), ((x[:1],), {})]
    for args, kwargs in [*calls, ((x, x), {}), ((), {"k": -x, "x": x}), ((x, 0.0), {}), ((x, -0.0), {})]:
        scale(*args, **kwargs)
        counts.append(scale.experimental_get_tracing_count())
    assert counts == [1, 1, 1, 2, 3, 4, 4, 5, 6]


def test_results_become_tensors(tf):
    v = tf.Variable(1.0)
    found = tf.function(lambda: {"v": v, "k": 2, "none": None, "pair": (0.5, True)})()
    v.assign(2.0)
    assert (found["v"].numpy(), found["k"].dtype, found["none"]) == (1, tf.int32, None)
    assert [t.dtype for t in found["pair"]] == [tf.float32, tf.bool]


def test_variables_are_live_as_captures_and_as_arguments(tf):
    scale, a, b = tf.Variable(3), tf.Variable(0), tf.Variable(0)
    bump = tf.function(lambda v: v.assign_add(scale))
    bump(a), scale.assign(5), bump(a), bump(b)
    assert (a.numpy(), b.numpy()) == (8, 5)


def test_each_object_makes_its_variables_on_its_first_call(tf):
    class Average(tf.Module):
        value = None

        @tf.function(input_signature=[tf.TensorSpec([None])])
        def __call__(self, x):
            if self.value is None:
                self.value = tf.Variable(tf.zeros([2]))
            return self.value.assign_add(0.5 * (x - self.value))

    one, other = Average(), Average()
    assert [m([4, 8]).numpy().tolist() for m in (one, one, other)] == [[2, 4], [3, 6], [2, 4]]
    assert Average()([2, 2]).numpy().tolist() == [1, 1]
    gone = weakref.ref(one)
    del one
    gc.collect()
    assert gone() is None


def test_a_variable_may_start_from_an_argument(tf):
    made = []

    @tf.function
    def remember(x):
        if not made:
            made.append(tf.Variable(2.0 * x))
        return made[0] + x

    assert [remember(tf.constant(x)).numpy() for x in (1.0, 5.0)] == [3, 7]


@jax_only
def test_a_variable_on_every_call_is_refused(tf):
    with pytest.raises(ValueError, match="singleton"):
        tf.function(lambda: tf.Variable(1.0) + 1)()


def test_init_scope_and_eager_switch(tf):
    seen = []

    @tf.function
    def fn(x):
        with tf.init_scope():
            seen.append((tf.executing_eagerly(), (tf.constant(2.0) * 3).numpy()))
        seen.append(tf.executing_eagerly())
        return x

    fn(1)
    tf.config.run_functions_eagerly(True)
    try:
        fn(1)
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen == [(True, 6), False, (True, 6), True]


def test_input_signature_converts_and_refuses(tf):
    mean = tf.function(lambda x, k: k * tf.reduce_mean(x), [tf.TensorSpec([None]), tf.TensorSpec([])])
    assert [mean([1, 3], 2).numpy(), mean(k=1, x=tf.ones([5])).numpy()] == [4, 1]
    for bad in (tf.ones([2, 2]), tf.ones([2], tf.int32)):
        with pytest.raises(TypeError, match=r"input signature.*args\[0\]"):
            mean(bad, 1)
    with pytest.raises(TypeError, match="TensorSpec"):
        tf.function(abs, input_signature=[tf.float32])


def test_concrete_function(tf):
    @tf.function
    def power(x, k):
        return x**k

    square = power.get_concrete_function(tf.TensorSpec([2]), 2)
    assert square.structured_outputs.shape == [2] and square.output_dtypes == tf.float32
    assert_array_equal(square(tf.constant([2.0, 3.0])), [4, 9])
    assert_array_equal(square(k=2, x=[1.0, 4.0]), [1, 16])
    for args in [(tf.ones([3]),), (tf.ones([2]), 3)]:
        with pytest.raises(TypeError):
            square(*args)
    assert_array_equal(power.get_concrete_function(tf.TensorSpec([None]), 3)(tf.fill([3], 2.0)), [8] * 3)


def test_an_inner_function_may_use_the_callers_tensors_and_constants(tf):
    zeros, box = tf.function(lambda n: tf.zeros([n])), {}
    inner, dims = tf.function(lambda y: y + box["x"]), tf.function(tf.shape)

    @tf.function(jit_compile=True)
    def outer(x):
        box["x"] = x
        return inner(1.0) + zeros(dims(x)[0]) + tf.ones(dims(x))

    assert_array_equal(outer(tf.ones([2])), [3, 3])
    assert_array_equal(outer(tf.zeros([3])), [2, 2, 2])


def test_a_failed_call_keeps_the_writes_before_the_failure(tf):
    total = tf.Variable(0)

    @tf.function
    def add(xs):
        for x in xs:
            total.assign_add(x)
            tf.debugging.assert_positive(x)

    add(tf.constant([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        add(tf.constant([5, -1, 100]))
    assert total.numpy() == 7


@jax_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_selection_is_a_cut_that_runs_no_python_again(tf, jit_compile):
    calls, traces = tf.Variable(0), []

    @tf.function(jit_compile=jit_compile)
    def positives(x):
        traces.append(x.shape)
        calls.assign_add(1)
        return tf.boolean_mask(x, x > 0)

    found = [positives(tf.constant(x)).numpy().tolist() for x in ([1, -2], [3, 4], [5, -6, 7])]
    assert found == [[1], [3, 4], [5, 7]] and calls.numpy() == 3 and traces == [[2], [3]]


@jax_only
def test_a_cut_is_an_error_under_jax_jit_and_a_python_call_under_jit_compile(tf):
    positives = tf.function(lambda x: tf.boolean_mask(x, x > 0))
    line = positives.python_function.__code__.co_firstlineno
    with pytest.raises(DynamicShapeError, match=f"test_function.py:{line}"):
        jax.jit(as_jax(positives))(np.int32([1]))
    with pytest.raises(DynamicShapeError, match="numpy_function") as refused:
        tf.function(lambda x: tf.numpy_function(abs, [x], x.dtype), jit_compile=True)(tf.constant(1))
    assert isinstance(refused.value, tf.errors.InvalidArgumentError)


@jax_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("prints", [False, True])
def test_a_window_that_runs_off_the_end_is_cut_at_run_time(tf, capsys, prints):
    calls = tf.Variable(0)

    @tf.function
    def window(x, i):
        calls.assign_add(1)
        if prints:
            tf.print(i)
        return x[i : i + 2]

    assert_array_equal(window(tf.range(3), tf.constant(0)), [0, 1])
    assert_array_equal(window(tf.range(3), tf.constant(2)), [2])
    assert calls.numpy() == 2 and capsys.readouterr().err.split() == ["0", "2"] * prints


@jax_only
def test_python_cannot_ask_for_a_value(tf):
    with pytest.raises(TypeError, match="tf.cond"):
        tf.function(lambda x: x if x > 0 else -x, autograph=False)(tf.constant(1))
    with pytest.raises(AttributeError, match="being traced"):
        tf.function(lambda x: x.numpy())(tf.constant(1))


@jax_only
def test_print_runs_once_per_step_and_not_in_the_backward_pass(tf, capsys):
    @tf.function
    def loop(x):
        while x < 5.0:
            tf.print(x)
            x *= 2.0
        return x

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x)
        return tape.gradient(y, x)

    for call in (slope, tf.function(slope)):
        assert call(tf.constant(1.0)).numpy() == 8
        assert capsys.readouterr().err.split() == ["1", "2", "4"]


def test_warm_calls_tell_their_arguments_apart(tf):
    @tf.function
    def mix(pair, b=None, a=None, sign=1):
        return sign * (pair["x"] + 10 * pair["y"] + 100 * b + 1000 * a)

    one, two, three, four = (tf.constant(n) for n in (1, 2, 3, 4))
    for _ in range(4):
        assert mix({"y": one, "x": one}, a=one, b=one) == 1111

    for _ in range(4):
        assert mix({"y": two, "x": one}, a=four, b=three) == 4321
        assert mix({"x": one, "y": two}, three, four, -1) == -4321
        assert mix({"x": one, "y": two}, three, four, 2) == 8642


def test_a_concrete_function_takes_other_sizes_only_if_its_graph_is_the_same(tf):
    doubled = tf.function(lambda v: v * 2).get_concrete_function(tf.ones([2]))
    averaged = tf.function(lambda v: v / v.shape[0]).get_concrete_function(tf.ones([2]))

    assert_array_equal(doubled(tf.ones([3])), [2, 2, 2])
    with pytest.raises(TypeError, match="input signature wants"):
        averaged(tf.ones([3]))


def test_a_later_spec_names_the_keywords(tf):
    gap = tf.function(lambda pair: pair[0] - pair[1])
    gap.get_concrete_function((tf.TensorSpec([]), tf.TensorSpec([])))
    named = gap.get_concrete_function((tf.TensorSpec([], name="high"), tf.TensorSpec([], name="low")))

    assert named(low=tf.constant(1.0), high=tf.constant(3.0)) == 2


def test_an_input_signature_must_cover_the_required_parameters(tf):
    with pytest.raises(TypeError, match="no spec for .'k'."):
        tf.function(lambda v, k: v * k, input_signature=[tf.TensorSpec([])])(1.0, 3.0)


def test_a_converted_print_shows_values_on_every_call(tf, capsys):
    @tf.function(experimental_autograph_options=tf.autograph.experimental.Feature.BUILTIN_FUNCTIONS)
    def show(v):
        print("got", v)

    show(tf.constant(7)), show(tf.constant(8))

    assert capsys.readouterr().out == "got 7\ngot 8\n"
