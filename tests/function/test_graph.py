"""The graph of a tf.function: the Python runs as often as on TensorFlow, however the graph must be run."""

import dataclasses
import gc
import itertools
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.programs.runner import compiling_at_once
from tf2jax_ctrl import explain, from_jax

pytestmark = [pytest.mark.jax_only, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture(params=["op by op", "compiled"])
def tier(request):
    """Both ways in which the segments of a graph run."""
    if request.param == "op by op":
        yield
    else:
        with compiling_at_once():
            yield


def rows(tf, *rest, dtype=None):
    return [tf.TensorSpec([None, *rest], dtype or tf.float32)]


def test_unknown_sizes_show_as_none_and_share_one_trace(tf, tier):
    seen = []

    @tf.function(input_signature=rows(tf, 3))
    def fn(x):
        batch = tf.shape(x)[0]
        made = [x @ tf.ones([3, 4]), x[1:], x[:, :2], tf.reshape(x, [batch, 1, 3]), tf.zeros(tf.shape(x))]
        made += [tf.concat([x, x], 1), tf.boolean_mask(x, x[:, 0] > 0), tf.reduce_sum(x, 0), tf.range(batch)]
        seen.append([t.shape.as_list() for t in made] + [tf.get_static_value(tf.shape(x)[1])])
        return sum(tf.cast(tf.size(t), tf.float32) for t in made)

    assert [fn(tf.ones([n, 3])).numpy() for n in (1, 2, 5)] == [25, 50, 125]
    n = None
    assert seen == [[[n, 4], [n, 3], [n, 2], [n, 1, 3], [n, 3], [n, 6], [n, 3], [3], [n], 3]]


def test_bodies_and_branches_are_traced_once_and_in_order(tf):
    seen = []

    def level(depth, x):
        if not depth:
            if x > 0:
                seen.append("if")
            else:
                seen.append("else")
            return x + 1
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(2):
            array = array.write(i, level(depth - 1, x))
        return tf.reduce_sum(array.stack())

    assert tf.function(level)(3, tf.constant(1.0)).numpy() == 16 and seen == ["if", "else"]


def test_a_name_first_set_in_a_loop_traces_the_body_twice(tf):
    seen = []

    @tf.function
    def last_double(xs):
        for x in xs:
            seen.append(1)
            last = 2 * x
        return last

    assert last_double(tf.constant([1, 5])).numpy() == 10 and len(seen) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least one step"):
        last_double(tf.zeros([0], tf.int32))


def test_an_inner_function_is_traced_once_for_all_its_callers(tf):
    seen = []
    inner = tf.function(lambda x: seen.append(1) or 2 * x)
    x = tf.constant(1.0)
    assert [tf.function(lambda x: inner(inner(x)))(x).numpy(), inner(x).numpy(), len(seen)] == [4, 2, 1]


def test_reduce_retracing_widens_the_signature(tf):
    seen = []
    total = tf.function(lambda x: seen.append(x.shape.as_list()) or tf.reduce_sum(x), reduce_retracing=True)
    assert [total(tf.ones([n, 2])).numpy() for n in (1, 2, 3, 4)] == [2, 4, 6, 8]
    assert seen == [[1, 2], [None, 2]]


def test_variables_that_are_passed_share_a_trace(tf):
    a, b, c = (tf.Variable(x) for x in (1.0, 2.0, 3.0))

    @tf.function
    def move(to, source):
        to.assign_add(source + a)
        return to * 1.0

    calls = [(b, c), (c, b), (a, b), (b, a), (c, c)]
    assert [move(*pair).numpy() for pair in calls] == [6, 10, 8, 22, 28]
    assert [v.numpy() for v in (a, b, c)] == [8, 22, 28]
    # One for `b` and `c` in either order, one for `c` twice, and one for each place of the named `a`.
    assert move.experimental_get_tracing_count() == 4
    with tf.GradientTape() as tape:
        y = tf.function(lambda v: v * v)
        y(a)
        square = y(b)
    assert tape.gradient(square, [a, b])[1].numpy() == 44


def test_python_that_asks_which_variable_it_has_gets_a_trace_for_each(tf):
    a, b = tf.Variable(1.0, name="a"), tf.Variable(1.0, name="b")
    rates = {a.ref(): 2.0, b.ref(): 3.0}
    scaled, named = tf.function(lambda v: v * rates[v.ref()]), tf.function(lambda v: v * ord(v.name[0]))
    assert [fn(v).numpy() for fn in (scaled, named) for v in (a, b, a)] == [2, 3, 2, 97, 98, 97]


def test_a_handler_in_the_users_code_sees_no_graph_break(tf):
    @tf.function
    def total(x):
        try:
            return tf.reduce_sum(tf.boolean_mask(x, x > 0))
        except Exception:
            return tf.constant(-1.0)

    assert total(tf.constant([1.0, -2.0, 3.0])).numpy() == 4


def test_gradients_cross_graph_breaks_and_no_call_runs_twice(tf, tier):
    w, calls = tf.Variable([2.0, 3.0]), []

    @tf.function(input_signature=rows(tf, 2))
    def slopes(x):
        before = 2.0 * w
        with tf.GradientTape(persistent=True) as tape:
            h = tf.sin(x * w) + tf.cos(x) * before
            with tape.stop_recording():
                hidden = h * 5.0
            kept = tf.boolean_mask(h * hidden + h * h, x > 0)
            doubled = tf.py_function(lambda t: calls.append(1) or 2.0 * t, [kept], tf.float32)
            y = tf.reduce_sum(doubled * doubled + doubled)
        return tape.gradient(y, w), tape.gradient(y, h)

    x = tf.constant([[0.5, -1.0], [0.25, 2.0]])
    found = slopes(x)
    assert len(calls) == 1
    for one, other in zip(found, slopes.python_function(x)):
        assert_allclose(one, other, rtol=1e-5)


def test_second_derivatives_jacobians_and_tangents_under_unknown_sizes(tf, tier):
    @tf.function(input_signature=rows(tf))
    def derivatives(x):
        with tf.GradientTape() as outer, tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.reduce_sum(tf.boolean_mask(x, x > 0) ** 3)
            slope = inner.gradient(y, x)
        return slope, outer.jacobian(slope, x), forward.jvp(y), forward.jvp(slope), tf.gradients(y, x)[0]

    slope, hessian, tangent, curve, symbolic = derivatives(tf.constant([1.0, -1.0, 2.0]))
    assert_allclose([slope, symbolic, curve], [[3, 0, 12], [3, 0, 12], [6, 0, 12]], rtol=1e-6)
    assert_allclose(hessian, np.diag([6, 0, 12]), rtol=1e-6)
    assert_allclose(tangent, 15, rtol=1e-6)


def test_one_tensor_passed_twice_has_two_gradients(tf, tier):
    @tf.function(input_signature=rows(tf) * 2)
    def slopes(a, b):
        with tf.GradientTape() as tape:
            tape.watch([a, b])
            y = 2.0 * a + 3.0 * b
        return tape.gradient(y, [a, b])

    x = tf.ones([1])
    assert [g.numpy() for g in slopes(x, x)] == [2, 3]


def test_a_derivative_in_a_body_reaches_sources_outside_it(tf, tier):
    @tf.function
    def grow(rate, steps):
        factor, total = 2.0 * rate * rate, 1.0
        for _ in tf.range(steps):
            total += tf.gradients(factor * total, rate)[0]
        return total

    assert grow(tf.constant(0.5), tf.constant(3)).numpy() == 27


def test_a_tape_may_be_opened_again_in_a_lane(tf):
    points, tape = tf.constant([1.0, 2.0]), tf.GradientTape(persistent=True)
    with tape:
        tape.watch(points)

    def slope(n):
        with tape:
            point = points[n]
            cube = point**3
        return tape.gradient(cube, point)

    assert_allclose(tf.vectorized_map(slope, tf.range(2)), [3, 12], rtol=1e-6)


def test_a_lookup_has_a_sparse_gradient_inside_and_outside(tf, tier):
    table, ids = tf.Variable([[1.0], [2.0], [3.0]]), tf.constant([2, 0, 2])
    loss = tf.function(lambda ids: tf.reduce_sum(tf.gather(table, ids) ** 2), rows(tf, dtype=tf.int32))

    def slope(ids):
        with tf.GradientTape() as tape:
            y = loss(ids)
        return tape.gradient(y, table)

    for fn in (slope, tf.function(slope, rows(tf, dtype=tf.int32))):
        found = fn(ids)
        assert found.indices.numpy().tolist() == [2, 0, 2] and found.values.numpy().tolist() == [
            [6],
            [2],
            [6],
        ]


def test_a_source_that_reaches_only_an_unused_result_gets_zeros(tf):
    x, k, unused = tf.constant(1.0), tf.constant(2.0), tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch([x, k, unused])
        y = tf.function(lambda x, k, _: (x * 2, k * 3))(x, k, unused)[0]
    dx, dk, none = tape.gradient(y, [x, k, unused])
    assert (dx.numpy(), dk.numpy(), none) == (2, 0, None)


def test_a_custom_gradient_runs_when_the_gradient_is_taken(tf):
    strength, x = tf.Variable(1.0, trainable=False), tf.ones([3])
    scaled = tf.custom_gradient(lambda x: (tf.identity(x), lambda g: strength * g))
    noisy = tf.custom_gradient(lambda x: (tf.identity(x), lambda g: g + tf.random.normal([])))
    hosted = tf.custom_gradient(
        lambda x: (x + 0, lambda g: tf.reshape(tf.numpy_function(np.negative, [g], g.dtype), []))
    )

    def slopes(wrap):
        strength.assign(1.0)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            ys = [wrap(lambda x, fn=fn: tf.map_fn(fn, x))(x) for fn in (scaled, noisy, hosted)]
        strength.assign(5.0)
        return [tape.gradient(y, x) for y in ys]

    for late, noise, negated in (slopes(tf.function), tf.function(slopes)(lambda fn: fn)):
        assert_array_equal([late, negated], [[5] * 3, [-1] * 3])
        assert len(set(noise.numpy())) == 3


@pytest.mark.parametrize("where", ["loop", "branch"])
def test_a_constant_cannot_leave_a_body(tf, where):
    @tf.function
    def fn(x):
        if where == "loop":
            while x < 3.0:
                x += 1.0
                box.append(tf.constant(100.0))
        elif x > 5:
            box.append(tf.constant(100.0))
        return x + box[0]

    box = []
    with pytest.raises(ValueError, match="made inside"):
        fn(tf.constant(1.0))


def test_a_branch_that_cannot_run_must_still_make_sense(tf):
    for other, error in [
        (lambda x: x.no_such_name, AttributeError),
        (lambda x: tf.cast(x, tf.int32), TypeError),
    ]:
        with pytest.raises(error):
            tf.function(lambda x, other: tf.cond(tf.constant(True), lambda: x, lambda: other(x)))(
                tf.ones([]), other
            )


def test_an_unused_op_is_dropped_but_an_assertion_is_not(tf):
    def fn(ids, checks):
        tf.gather(tf.range(3.0), ids)
        if checks:
            tf.debugging.check_numerics(1.0 / tf.cast(ids, tf.float32), "unused")
        return ids

    assert tf.function(fn)(tf.constant([0, 7]), False).numpy().tolist() == [0, 7]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Inf"):
        tf.function(fn)(tf.constant([0, 1]), True)


def test_each_seeded_op_has_its_own_stream_and_set_seed_acts_once(tf):
    class Noise:
        @tf.function
        def draw(self):
            return tf.random.normal([2], seed=1)

    tf.random.set_seed(3)
    one, other = Noise(), Noise()
    first = one.draw()
    assert_array_equal(first, other.draw())
    assert (first != one.draw()).numpy().all()
    fresh = tf.function(lambda: tf.random.set_seed(7) or tf.random.normal([]))
    assert fresh() != fresh()


def test_a_failure_after_a_break_keeps_the_assignments_before_it(tf, tier):
    total = tf.Variable(0)

    @tf.function
    def add(xs):
        total.assign_add(tf.reduce_sum(xs))
        tf.debugging.assert_positive(tf.size(tf.boolean_mask(xs, xs > 0)))

    add(tf.constant([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        add(tf.constant([-5, -1]))
    assert total.numpy() == -3


def test_python_may_wait_for_a_thread_that_assigns_and_draws(tf):
    steps, others = tf.Variable(0), tf.Variable(0)

    def wait():
        worker = threading.Thread(target=lambda: (tf.random.normal([]), others.assign_add(1)))
        worker.start()
        worker.join(20)
        return not worker.is_alive()

    assert tf.function(lambda: (steps.assign_add(1), tf.numpy_function(wait, [], tf.bool))[1])().numpy()


def test_a_long_loop_under_an_unknown_size_goes_on_compiled(tf):
    steps = tf.Variable(0)

    @tf.function(input_signature=rows(tf))
    def count(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.zeros_like(x)
            for _ in tf.range(20_000):
                total += x
                steps.assign_add(1)
        return total, tape.gradient(total, x)

    assert_array_equal(count(tf.ones([2])), np.full([2, 2], 20_000))
    assert steps.numpy() == 20_000


def test_new_sizes_compile_nothing_until_one_repeats(tf):
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        listener := lambda name, *_, **__: compiles.append(name)
    )
    fn = tf.function(lambda x: tf.reduce_sum(tf.tanh(x * 2.0 + 1.0) * x), rows(tf))
    try:
        for n in range(1, 30):
            fn(np.ones(n, np.float32))
        assert not any("backend_compile" in name for name in compiles)
        for _ in range(1000):
            fn(np.ones(3, np.float32))
        assert sum("backend_compile" in name for name in compiles) == 1
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def test_plain_jax_calls_are_recorded(tf, capsys):
    seen, noise = [], jax.random.normal(jax.random.key(0), [2])

    @tf.function
    def fn(x):
        seen.append(1)
        key, scale = jax.random.key(0), jnp.sum(jnp.asarray(x))
        jax.debug.print("scale {}", scale)
        y = tf.convert_to_tensor(jnp.sin(jnp.asarray(x))) + jax.vmap(tf.square)(x)
        for _ in tf.range(2):
            y += tf.convert_to_tensor(scale * jax.random.normal(key, [2]).astype("float32"))
        return y + from_jax(lambda a: a * scale)(x)

    x = np.float32([1, 2])
    for _ in range(2):
        assert_allclose(fn(x), np.sin(x) + x**2 + 6 * noise + 3 * x, rtol=1e-5)
    jax.effects_barrier()
    assert seen == [1] and capsys.readouterr().out == "scale 3.0\n" * 2 and explain(fn, x).fallbacks == ()


def test_from_jax_calls_its_function_once(tf):
    x, factors = tf.constant(1.0), itertools.count(1)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x
        for _ in range(3):
            y = from_jax(lambda a: a * next(factors))(y)
        y = from_jax(lambda a: a * 2.0 if a > 0 else a)(y)
    assert (y.numpy(), tape.gradient(y, x).numpy()) == (12, 12)


def test_loop_state_that_changes_its_shape_is_found_as_the_graph_runs(tf):
    @tf.function(input_signature=rows(tf))
    def grow(x):
        state = tf.zeros([1])
        for _ in tf.range(2):
            state = tf.concat([state, x], 0)
        return tf.size(state)

    with pytest.raises(ValueError, match="shape_invariants"):
        grow(tf.ones([2]))


def test_explain_lists_each_graph_break(tf):
    def fn(x):
        kept = tf.boolean_mask(x, x > 0)
        return tf.numpy_function(np.sin, [kept], x.dtype), tf.unique(x)[0]

    first = fn.__code__.co_firstlineno
    graph_breaks = sorted(
        explain(fn, tf.ones([3])).fallbacks, key=lambda graph_break: graph_break.rpartition(":")[2]
    )
    assert [
        f":{first + line})" in graph_break for graph_break, line in zip(graph_breaks, (1, 2, 2), strict=True)
    ] == [True] * 3
    assert all(
        any(op in graph_break for graph_break in graph_breaks)
        for op in ("boolean_mask", "numpy_function", "unique")
    )


def test_arguments_are_not_kept_alive_nor_stale(tf):
    scaled, model = tf.function(lambda m, x: m.rate * x), tf.Module()
    model.rate = tf.Variable(2.0)
    assert scaled(model, 1.0).numpy() == 2
    model = weakref.ref(model)
    gc.collect()
    assert model() is None
    config = dataclasses.make_dataclass("Config", ["rate"])(1.0)
    scaled(config, tf.constant(1.0))
    config.rate = 2.0
    assert scaled(config, tf.constant(1.0)).numpy() == 2
    assert tf.function(lambda **parts: tf.stack(list(parts.values())))(b=1, a=2).numpy().tolist() == [2, 1]


def test_a_concrete_function_has_tensorflows_members_and_ways_of_being_called(tf):
    w = tf.Variable(tf.ones([3, 5]))
    project = tf.function(lambda d: d["a"] @ w - d["b"])
    specs = {"a": tf.TensorSpec([None, 3], name="left"), "b": tf.TensorSpec([], name="right")}
    concrete, x = project.get_concrete_function(specs), tf.ones([2, 3])
    assert concrete is project.get_concrete_function(specs) and concrete.output_shapes.as_list() == [None, 5]
    assert [v.ref() for v in concrete.trainable_variables] == [w.ref()] and len(concrete.outputs) == 1
    one = tf.constant(1.0)
    calls = [
        concrete({"a": x, "b": one}),
        concrete(x, one),
        concrete(right=one, left=x),
        project({"a": x, "b": one}),
    ]
    assert_array_equal(calls, np.full([4, 2, 5], 2))
    assert project.experimental_get_tracing_count() == 1
    double = tf.function(lambda v: v * 2).get_concrete_function(tf.Variable(2.0))
    assert double(tf.Variable(4.0)).numpy() == 8
