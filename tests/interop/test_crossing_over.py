import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tf2jax_ctrl import DynamicShapeError, as_jax, extract, from_jax

jax_only = pytest.mark.jax_only


@pytest.fixture
def model(tf):
    class Recurrence(tf.Module):
        def __init__(self):
            self.rate, self.steps = tf.Variable(0.1), tf.Variable(0, trainable=False)

        def predict(self, xs):
            return tf.foldl(lambda h, x: self.rate * h + x, xs)

        def __call__(self, xs):
            for _ in xs:
                self.steps.assign_add(1)
            return self.predict(xs)

    return Recurrence()


def test_as_jax_takes_and_gives_arrays(tf):
    found = as_jax(lambda pair, k: {"sum": tf.add(*pair) * k, "k": k})((np.float32(1), np.float32(2)), 2)
    assert found == {"sum": 6, "k": 2} and not tf.is_tensor(np.asarray(found["sum"]))
    assert not isinstance(found["sum"], tf.Tensor)


@jax_only
def test_tensors_pass_through_jax_jit(tf):
    doubled = jax.jit(lambda x: x * 2.0)(tf.constant([1.0]))
    assert isinstance(doubled, tf.Tensor) and doubled.numpy() == 2
    assert jnp.sum(doubled) == 2


@jax_only
def test_from_jax_is_seen_by_the_tape(tf, run):
    cube = from_jax(lambda x, scale: {"y": scale * jax.lax.integer_pow(x, 3), "note": None})

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.foldl(lambda a, _: cube(a, scale=2)["y"], tf.range(1), x)
        return tape.gradient(y, x)

    assert run(slope, 2.0).numpy() == 24


@jax_only
@pytest.mark.parametrize("escape", [jax.jit(lambda x: x * x), jnp.square], ids=["jit", "jnp"])
def test_a_tape_around_plain_jax_says_why_there_is_no_gradient(tf, escape):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.convert_to_tensor(escape(x))
    with pytest.warns(UserWarning, match="from_jax"):
        assert tape.gradient(y, x) is None


@jax_only
def test_state_under_jax_jit_is_refused(tf):
    v = tf.Variable(1.0)
    for fn in (v.assign_add, tf.function(v.assign_add)):
        with pytest.raises(RuntimeError, match="extract"):
            jax.jit(as_jax(fn))(np.float32(1))
    assert v.numpy() == 1
    with pytest.warns(UserWarning, match="freezes"):
        jax.jit(as_jax(lambda x: x * v))(np.float32(1))
    with pytest.warns(UserWarning, match="freezes"):
        jax.jit(as_jax(tf.function(lambda x: x * v)))(np.float32(1))
    with pytest.raises(DynamicShapeError, match="test_crossing_over.py"):
        jax.jit(as_jax(tf.function(lambda n: tf.zeros([n]))))(np.int32(1))


def test_extract_is_pure(model):
    apply, state = extract(model)
    result, new_state = apply((np.float32(2), np.int32(10)), np.float32([1, 1, 1]))
    assert (result, *new_state) == (7, 2, 13)
    assert [v.numpy() for v in model.variables] == list(state) == [np.float32(0.1), 0]


@jax_only
def test_a_module_trains_with_optax_and_is_written_back(tf, model):
    apply, params = extract(model.predict, {"rate": model.rate})
    optimizer, xs = optax.adam(0.05), np.float32([1, 0, 0])

    @jax.jit
    def step(params, opt_state):
        grads = jax.grad(lambda p: (apply(p, xs)[0] - 0.25) ** 2)(params)
        updates, opt_state = optimizer.update(grads, opt_state)
        return optax.apply_updates(params, updates), opt_state

    opt_state = optimizer.init(params)
    for _ in range(200):
        params, opt_state = step(params, opt_state)
    model.rate.assign(params["rate"])
    assert_allclose(model.predict(tf.constant(xs)), 0.25, atol=1e-3)


def test_extract_refuses_what_it_would_lose(tf, model):
    xs = np.float32([1])
    apply, state = extract(model, model.trainable_variables)
    with pytest.raises(ValueError, match="Add it to `variables`"):
        apply(state, xs)
    with pytest.raises(ValueError, match=r"state\[0\] is float32\(1,\)"):
        apply((xs,), xs)
    with pytest.raises(TypeError, match="variables="):
        extract(tf.sin)
    with pytest.raises(ValueError, match="key="):
        extract(lambda: tf.random.normal([]), [])[0]([])
    assert model.steps.numpy() == 0


@jax_only
def test_random_state_goes_in_by_key(tf):
    apply, state = extract(lambda: tf.map_fn(lambda _: tf.random.normal([]), tf.zeros([3])), [])
    draw = jax.jit(lambda key: apply(state, key=key)[0])
    first = draw(jax.random.key(0))
    assert len({*first.tolist(), *draw(jax.random.key(1)).tolist()}) == 6
    assert_array_equal(first, apply(state, key=jax.random.PRNGKey(0))[0])


@jax_only
@pytest.mark.filterwarnings("ignore:.*op by op")
def test_without_jit_a_transformation_keeps_checks(tf):
    pick = as_jax(tf.function(lambda x, i: tf.gather(x, i)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 5"):
        jax.grad(pick)(np.float32([1, 2]), np.int32(5))
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 5"):
        jax.vmap(pick, (None, 0))(np.float32([1, 2]), np.int32([0, 5]))
    window = as_jax(tf.function(lambda x, i: tf.reduce_sum(x[i : i + 2])))
    assert_array_equal(jax.grad(window)(np.float32([1, 2]), np.int32(1)), [0, 1])


@jax_only
def test_a_variable_that_jax_code_closes_over_gets_its_gradient(tf):
    w = tf.Variable(5.0)
    slope = tf.function(from_jax(jax.grad(as_jax(lambda x: w * x * x))))
    with tf.GradientTape() as tape:
        y = slope(tf.constant(3.0))
    assert (y.numpy(), tape.gradient(y, w).numpy()) == (30, 6)


@jax_only
def test_export_with_a_symbolic_length(tf):
    def fn(xs):
        return tf.scan(tf.add, tf.vectorized_map(tf.square, xs) + tf.zeros_like(xs), 0.0)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    assert_array_equal(jax.export.export(jax.jit(as_jax(fn)))(spec).call(np.float32([1, 2, 3])), [1, 5, 14])


@jax_only
def test_loops_and_checks_survive_jax_export(tf):
    @tf.function
    def grow(x, rates):
        i = 0
        while x < 10.0:
            x *= rates[i % 2]
            i += 1
        return x

    args = np.float32(1), np.float32([2, 3])
    exported = jax.export.export(jax.jit(jax.value_and_grad(as_jax(grow))))(*args)
    assert exported.call(*args) == (12, 12)
    assert exported.call(np.float32(6), args[1]) == (12, 2)
