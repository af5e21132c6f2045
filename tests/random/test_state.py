"""New numbers on every step, lane and call, and the same ones again after `set_seed`."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import tf2jax_ctrl


def distinct(*tensors):
    values = np.concatenate([np.ravel(tensor) for tensor in tensors])
    return len(set(values)) == len(values)


@pytest.fixture(params=["global", "op seed", "generator"])
def draw(request, tf):
    tf.random.set_seed(1)
    if request.param == "generator":
        rng = tf.random.Generator.from_seed(1)
        return lambda *_: rng.uniform([], dtype=tf.float64)
    return lambda *_: tf.random.uniform([], dtype=tf.float64, seed=3 if request.param == "op seed" else None)


def test_each_step_and_call_draws_anew(tf, draw):
    steps = tf.function(lambda: tf.scan(draw, tf.range(5), tf.zeros([], tf.float64)), jit_compile=True)
    assert distinct(steps(), steps())


def test_each_lane_draws_anew_and_so_does_the_code_after(tf, draw):
    @tf.function(jit_compile=True)
    def lanes():
        return tf.pfor(lambda _: tf.pfor(draw, 3), 4), draw()

    assert distinct(*lanes(), *lanes())


def test_lanes_may_draw_different_amounts(tf, draw):
    def last_of(n):
        return tf.while_loop(lambda i, x: i < n, lambda i, x: (i + 1, draw()), (0, draw()))[1]

    lanes = tf.function(lambda counts: tf.vectorized_map(last_of, counts))
    assert distinct(*(lanes(tf.constant([1, 4, 0])) for _ in range(3)))


def test_an_eager_vectorized_map_is_a_new_function_so_an_op_seed_starts_again(tf):
    def lanes():
        return tf.vectorized_map(lambda _: tf.random.uniform([], seed=3), tf.range(3)).numpy()

    first = lanes()
    assert distinct(first) and (first == lanes()).all()


def test_set_seed_restarts_a_function_that_is_traced_already(tf):
    draws = tf.function(lambda: (tf.random.normal([2]), tf.random.normal([2], seed=4)))
    found = []
    for seed in (1, 2, 1):
        tf.random.set_seed(seed)
        found.append([draws(), draws()])
    np.testing.assert_array_equal(found[0], found[2])
    assert distinct(found[0], found[1])


def test_one_seed_gives_the_same_numbers_compiled_or_not_on_both_backends():
    tf = tf2jax_ctrl.tf

    def program():
        steps = tf.map_fn(lambda x: x + tf.random.uniform([]), tf.zeros([260]))
        return tf.concat([steps, tf.vectorized_map(lambda x: x + tf.random.uniform([]), tf.zeros([3]))], 0)

    found = []
    for backend in ("jax", "numpy"):
        for fn in (program, tf.function(program)):
            with tf2jax_ctrl.use_backend(backend):
                tf.random.set_seed(9)
                found.append(fn().numpy())
    assert distinct(found[0])
    np.testing.assert_array_equal(found, [found[0]] * 4)


def test_two_ops_with_one_seed_shuffle_alike_in_a_function(tf):
    both = tf.function(lambda x: (tf.random.shuffle(x, seed=2), tf.random.shuffle(x * 10, seed=2)))
    tf.random.set_seed(0)
    (first, tens), (second, _) = both(tf.range(20)), both(tf.range(20))
    np.testing.assert_array_equal(first * 10, tens)
    assert first.numpy().tolist() != second.numpy().tolist()


def test_the_gradient_of_a_loop_sees_the_same_draws(tf):
    @tf.function
    def product_and_slope(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            _, y = tf.while_loop(
                lambda i, y: i < n, lambda i, y: (i + 1, y * tf.random.uniform([], 1, 2)), (0, x)
            )
        return y, tape.gradient(y, x)

    np.testing.assert_allclose(*product_and_slope(tf.constant(1.0), tf.constant(20)), rtol=1e-5)


def test_variables_made_in_a_function_start_from_different_draws(tf):
    made = []

    @tf.function
    def build():
        if not made:
            made.extend(tf.Variable(tf.random.normal([3])) for _ in range(2))
        return tf.random.normal([3])

    assert distinct(build(), *made)


@pytest.mark.jax_only
def test_a_stateful_draw_under_jax_jit_points_to_extract(tf):
    for seed in (None, 11):
        with pytest.raises(RuntimeError, match=r"extract.*key="):
            jax.jit(lambda: tf.random.normal([2], seed=seed))()  # noqa: B023


@pytest.mark.jax_only
def test_a_stateless_draw_works_under_jax_jit_and_vmap(tf):
    seeds = np.int32([[1, 2], [3, 4]])
    found = jax.jit(jax.vmap(lambda seed: tf.random.stateless_uniform([3], seed)))(seeds)
    np.testing.assert_array_equal(found, [tf.random.stateless_uniform([3], seed) for seed in seeds])


@pytest.mark.jax_only
def test_a_key_decides_every_hidden_stream(tf):
    apply, state = tf2jax_ctrl.extract(lambda: [tf.random.normal([2]), tf.random.normal([2], seed=1)], [])
    first, again, other = (jax.jit(apply)(state, key=jax.random.key(seed))[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert distinct(first, other)


def test_a_copied_generator_goes_its_own_way(tf):
    rng = tf.random.Generator.from_seed(2)
    copies = [tf.random.Generator(rng), copy.deepcopy(rng)]
    expected = rng.normal([2])
    for each in copies:
        np.testing.assert_array_equal(each.normal([2]), expected)
    assert distinct(tf.pfor(lambda _: copies[1].normal([]), 4))


def test_the_global_generator_can_be_reset_and_replaced(tf):
    original, other = tf.random.get_global_generator(), tf.random.Generator.from_seed(6)
    original.reset_from_seed(6)
    tf.random.set_global_generator(other)
    assert tf.random.get_global_generator() is other
    tf.random.set_global_generator(original)
    np.testing.assert_array_equal(original.normal([2]), other.normal([2]))


def test_the_numbers_are_the_same_with_64_bit_types_off(capsys):
    program = (
        "from tf2jax_ctrl import tf; rng = tf.random.Generator.from_seed(2**40); tf.random.set_seed(3);"
        "tf.print(tf.random.stateless_uniform([300], [1, -2]), rng.uniform([2]), rng.uniform([2]),"
        "tf.random.uniform([2]))"
    )
    options = {
        "capture_output": True,
        "text": True,
        "check": True,
        "cwd": Path(tf2jax_ctrl.__file__).parents[1],
    }
    narrow = subprocess.run(
        [sys.executable, "-c", program], env={**os.environ, "JAX_ENABLE_X64": "0"}, **options
    )
    exec(program)
    assert narrow.stderr.endswith(capsys.readouterr().err)
