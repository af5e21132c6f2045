"""What `tf`'s loops become under JAX's own transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from tf2jax_ctrl import as_jax, runtime_checks

pytestmark = pytest.mark.jax_only


def loops_in(fn, *args):
    def walk(jaxpr):
        for eqn in jaxpr.eqns:
            if eqn.primitive.name in ("while", "scan", "cond"):
                yield eqn.primitive.name, eqn.params.get("length")
            for inner in jax.extend.core.jaxprs_in_params(eqn.params):
                yield from walk(inner)

    return list(walk(jax.make_jaxpr(as_jax(fn))(*args).jaxpr))


def grow(tf, x, **options):
    return tf.while_loop(lambda v: v < 10.0, lambda v: [v * 1.5 + tf.sin(v)], [x], **options)[0]


@pytest.mark.parametrize("options", [{}, {"maximum_iterations": 1000}])
def test_a_loop_on_data_is_one_while(tf, options):
    assert loops_in(lambda x: grow(tf, x, **options), np.float32(1)) == [("while", None)]


def test_counter_loops_are_scans(tf):
    @tf.function
    def with_for(xs):
        total = 0.0
        for i in tf.range(1, tf.shape(xs)[0], 2):
            total += xs[i]
        return total

    def with_while(xs):
        return tf.while_loop(lambda i, s: i < tf.shape(xs)[0], lambda i, s: (i + 1, s + xs[i]), (0, 0.0))[1]

    xs = np.ones(50, np.float32)
    assert loops_in(with_for, xs) == [("scan", 25)]
    assert loops_in(with_while, xs) == [("scan", 50)]


def test_scan_folds_and_map_are_one_scan_and_lanes_are_none(tf):
    xs = np.ones(50, np.float32)
    for op in (tf.scan, tf.foldl, tf.foldr):
        assert loops_in(lambda xs, op=op: op(tf.add, xs, 0.0), xs) == [("scan", 50)]
    assert loops_in(lambda xs: tf.map_fn(tf.sin, xs), xs) == [("scan", 50)]
    assert loops_in(lambda xs: tf.vectorized_map(tf.sin, xs), xs) == []
    assert loops_in(lambda x: tf.cond(x > 0, lambda: x, lambda: -x), np.float32(1)) == [("cond", None)]


@pytest.mark.parametrize("options", [{}, {"maximum_iterations": 10**6}])
def test_every_derivative_matches_finite_differences(tf, options):
    fn = as_jax(lambda x: grow(tf, x, **options))
    check_grads(jax.jit(fn), (np.float64(1.1),), order=2)
    xs = jnp.array([1.1, 4.0, 20.0])
    one_by_one = [jax.grad(fn)(x) for x in xs]
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(fn)))(xs), one_by_one)
    np.testing.assert_allclose(jax.jit(jax.grad(lambda xs: jax.vmap(fn)(xs).sum()))(xs), one_by_one)


def test_under_jax_jit_a_check_that_is_dropped_changes_nothing(tf):
    def count(limit):
        def body(i):
            tf.debugging.assert_less(i, limit)
            return [i + 1]

        return tf.while_loop(lambda i: i < 2 * limit, body, [0])[0]

    with runtime_checks(False):
        assert jax.jit(as_jax(count))(np.int32(3)) == 6
        assert jax.jit(as_jax(tf.function(count)))(np.int32(3)) == 6
    with runtime_checks(), pytest.raises(Exception, match="x < y"):
        jax.block_until_ready(jax.jit(as_jax(count))(np.int32(3)))
        jax.effects_barrier()
