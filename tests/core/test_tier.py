"""On a CPU, eager ops run on NumPy until compiling them would repay itself."""

import jax
import numpy as np
import pytest

from tf2jax_ctrl._core import op, tier

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator runs every op")


@pytest.fixture(autouse=True)
def unpinned(monkeypatch):
    monkeypatch.setattr(tier, "_pinned", False)


def on_host(tensor):
    return type(tensor._value) is np.ndarray


@pytest.mark.jax_only
def test_new_shapes_compile_nothing(tf):
    before = op._program.cache_info().misses
    rows = tf.constant(jax.device_put(np.ones((1, 300), np.float32)))
    for _ in range(5):
        rows = tf.nn.softmax(tf.concat([rows, tf.random.normal([1, 300])], 0))

    assert on_host(rows) and op._program.cache_info().misses == before


@pytest.mark.jax_only
def test_a_large_op_goes_to_xla_once_it_has_cost_a_compile(tf):
    x = tf.constant(np.ones(2**19 + 1, np.float32))

    assert [on_host(tf.sin(x)) for _ in range(9)] == [True] * 7 + [False] * 2


@pytest.mark.jax_only
def test_op_determinism_lets_the_shape_alone_decide(tf):
    tf.config.experimental.enable_op_determinism()
    large, small = tf.constant(np.ones(2**19 + 2, np.float32)), tf.ones([2**10])

    assert {(on_host(tf.sin(large)), on_host(tf.sin(small))) for _ in range(9)} == {(False, True)}


@pytest.mark.jax_only
def test_a_large_result_of_small_inputs_counts_as_large(tf):
    assert not on_host(tf.random.stateless_uniform([2**22 + 1], [1, 2]))


@pytest.mark.jax_only
def test_constants_are_staged_under_the_users_jit(tf):
    jaxpr = jax.make_jaxpr(lambda: jax.numpy.asarray(tf.ones([500, 500]) * 2.0))()

    assert sum(np.size(constant) for constant in jaxpr.consts) < 10


def test_results_that_underflow_are_zero_as_in_tensorflow(tf, run):
    found = run(tf.exp, [-100.0, 0.0])

    assert found.numpy().tolist() == [0, 1]
