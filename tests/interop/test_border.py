"""Under the user's own JAX code, a failed check is never silent and 64-bit types stay 64-bit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tf2jax_ctrl import as_jax, backend, extract, runtime_checks, tf, use_backend

TABLE = np.float32([10, 20, 30])


@pytest.fixture(autouse=True)
def on_jax():
    with use_backend("jax"):
        yield


def lookup(k):
    return tf.gather(TABLE, k)


@pytest.mark.parametrize(
    "wrap", [as_jax, lambda f: as_jax(tf.function(f)), lambda f: lambda k: f(tf.constant(k))]
)
def test_a_bad_index_raises_under_jit(wrap):
    compiled = jax.jit(wrap(lookup))

    assert float(compiled(np.int32(2))) == 30
    with pytest.raises(Exception, match="index 7 is not in"):
        float(compiled(np.int32(7)))
        jax.effects_barrier()


def test_under_vmap_only_the_failing_lanes_are_spoiled():
    both = as_jax(lambda k: (lookup(k), tf.gather([1, 2, 3], k)))

    floats, integers = jax.jit(jax.vmap(both))(np.int32([1, 7]))

    assert_array_equal(floats, [20, np.nan])
    assert_array_equal(integers, [2, np.iinfo(np.int32).min])


def test_under_vmap_a_result_that_cannot_be_spoiled_warns():
    with pytest.warns(RuntimeWarning, match="index 7"):
        jax.jit(jax.vmap(as_jax(lambda k: lookup(k) > 0)))(np.int32([1, 7])).block_until_ready()
        jax.effects_barrier()


def test_an_export_gives_nan_for_the_value_and_the_gradient():
    table = tf.Variable(TABLE)
    apply, state = extract(lambda k: tf.gather(table, k), [table])
    exported = jax.export.export(jax.jit(jax.value_and_grad(lambda s, k: apply(s, k)[0])))(state, np.int32(0))

    assert exported.call(state, np.int32(1))[0] == 20
    value, (gradient,) = exported.call(state, np.int32(7))
    assert np.isnan(value) and np.isnan(gradient).any()


def test_the_checks_can_be_dropped():
    with runtime_checks(False):
        assert jax.jit(as_jax(lookup))(np.int32(7)) == 30


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_grad_fn_keeps_its_checks(in_a_loop):
    @tf.custom_gradient
    def weighted(x, k):
        return x * 1.0, lambda dy: (dy * lookup(k), None)

    function = tf.function(
        lambda x, k: tf.map_fn(lambda y: weighted(y, k), x) if in_a_loop else weighted(x, k)
    )
    x = tf.ones([2])

    def gradient(k):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, tf.constant(k))
        return tape.gradient(y, x).numpy()

    assert_array_equal(gradient(1), [20, 20])
    with pytest.raises(Exception if in_a_loop else tf.errors.InvalidArgumentError, match="index 5"):
        gradient(5)


def test_a_second_derivative_past_the_limit_names_it(monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl.backend._jax.backward.CEILING", 8)

    def total(a, steps):
        return backend.while_loop(lambda k, _: k < steps, lambda k, x: (k + 1, x + 3 * a * a), (0, 0 * a))[1]

    curvature = jax.jit(jax.grad(jax.grad(total)))

    assert curvature(1.0, 8) == 48
    with pytest.raises(Exception, match="at most 8 iterations"):
        float(curvature(1.0, 9))


@pytest.fixture
def narrowed():
    jax.config.update("jax_enable_x64", False)
    yield
    jax.config.update("jax_enable_x64", True)


@pytest.mark.filterwarnings("error")
def test_calls_stay_wide_when_the_mode_is_turned_off(narrowed, capsys):
    x, v = tf.constant(np.full(100_000, 1 + 2**-40)), tf.Variable(np.float64(1))

    @tf.function
    def step(x):
        tf.print(tf.cast(x[0], tf.int64) + 2**40)
        with tf.GradientTape() as tape:
            y = tf.scan(lambda a, b: a * b * v, x[:4])[-1]
        return v.assign_add(tape.gradient(y, v) - 3) - 1, tf.math.special.dawsn(x[:2])

    for result in (tf.exp(x), tf.vectorized_map(tf.square, x), *step(x), as_jax(tf.sqrt)(x)):
        assert np.asarray(result).dtype == np.float64
    assert_allclose(v.numpy() - 1, 12 * 2**-40, rtol=1e-3)
    assert str(2**40 + 1) in capsys.readouterr().err


def test_under_a_narrow_trace_it_is_an_error(narrowed):
    with pytest.raises(RuntimeError, match="enable_x64"):
        jax.jit(as_jax(tf.exp))(np.float32(1))


def test_functions_run_and_differentiate_under_shard_map():
    mesh = jax.make_mesh((jax.device_count(),), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    weight, calls = tf.Variable(0.5), tf.Variable(0)

    @tf.function
    def model(x):
        calls.assign_add(1)
        y = tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: [y * weight + x * 4], [tf.ones([1])])[0]
        return tf.gather(y + 1.0, tf.cast(x < 0, tf.int32))

    apply, state = extract(model, [weight, calls])
    xs = jnp.linspace(2, 3, jax.device_count(), dtype=np.float32)
    sharded = jax.shard_map(apply, mesh=mesh, in_specs=(jax.P(), jax.P("d")), out_specs=(jax.P("d"), jax.P()))

    def each(w):
        return sum(apply([w, state[1]], x[None])[0][0] for x in xs)

    def together(w):
        return jax.shard_map(
            lambda s, x: apply(s, x)[0], mesh=mesh, in_specs=(jax.P(), jax.P("d")), out_specs=jax.P("d")
        )([w, state[1]], xs).sum()

    assert jax.jit(sharded)(state, xs)[1][1] == 1
    assert_allclose(
        jax.jit(jax.value_and_grad(together))(state[0]), jax.value_and_grad(each)(state[0]), rtol=1e-6
    )
