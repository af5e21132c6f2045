import pytest

from tf2jax_ctrl import explain

pytestmark = pytest.mark.jax_only


def test_reports_each_loop_with_its_line_and_lowering(tf):
    calls = tf.Variable(0)

    def model(xs):
        calls.assign_add(1)
        h = tf.foldl(tf.add, xs)
        for _ in tf.range(7):
            h = tf.tanh(h)
        (h,) = tf.while_loop(lambda v: v[0] < 9.0, lambda v: [v + 1.0], [h], maximum_iterations=1000)
        return tf.while_loop(lambda v: v[0] > 0.0, lambda v: [v - 1.0], [h], back_prop=False)

    report = explain(model, tf.ones([5, 100]))
    first = model.__code__.co_firstlineno
    assert [(r.file, r.line - first, r.op, r.forward, r.bound) for r in report.loops] == [
        (__file__, 2, "foldl", "lax.scan of 4 steps", "4 steps"),
        (__file__, 3, "for", "lax.scan of 7 steps", "7 steps"),
        (__file__, 5, "while_loop", "counted lax.while_loop", "1000 steps"),
        (__file__, 6, "while_loop", "lax.while_loop", "none"),
    ]
    assert report.loops[1].gradient_bytes >= 7 * 400 and report.loops[3].gradient_bytes == 0
    assert f"{__file__}:{first + 5}: while_loop" in str(report) and "back_prop=False" in str(report)
    assert not report.fallbacks and calls.numpy() == 0


@pytest.mark.filterwarnings("error")
def test_reports_a_fallback_with_its_cause_and_undoes_the_run(tf):
    calls = tf.Variable(0)

    @tf.function
    def triangle(n):
        total = 0.0
        for i in tf.range(n):
            calls.assign_add(1)
            total += tf.reduce_sum(tf.ones([i]))
        return tf.scan(tf.add, tf.fill([3], total))

    report = explain(triangle, tf.constant(3))
    line = triangle.python_function.__code__.co_firstlineno + 5
    assert len(report.fallbacks) == 1 and f"depends on data ({__file__}:{line})" in report.fallbacks[0]
    assert [r.forward.split(",")[0] for r in report.loops] == ["a Python loop", "lax.scan of 2 steps"]
    assert calls.numpy() == 0


def test_sees_into_functions_that_are_compiled_already(tf):
    inner = tf.function(lambda xs: tf.vectorized_map(tf.sin, xs))
    inner(tf.ones([4]))
    assert [r.forward for r in explain(lambda xs: inner(xs), tf.ones([4])).loops] == ["jax.vmap over 4 lanes"]
