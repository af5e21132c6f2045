import logging
import sys

import jax
import numpy as np
import pytest


@pytest.fixture
def printed(capsys):
    def read():
        jax.effects_barrier()
        return capsys.readouterr().err

    return read


def test_numbers_are_written_as_tensorflow_writes_them(tf, printed):
    thirds = [tf.constant(1 / 3, dtype) for dtype in (tf.float32, tf.float64, tf.float16)]
    tf.print(*thirds, tf.constant([0.1, 1e20, 1234567.0, np.nan]), tf.constant(True), tf.zeros([0, 2]))
    assert printed() == "0.333333343 0.33333333333333331 0.333251953 [0.1 1e+20 1234567 nan] 1 []\n"


def test_nests_and_python_values(run, tf, printed):
    run(lambda x: tf.print("a{}", 1.5, None, {"b": x, "a": (x[0], "c")}, sep="|", end="$"), [1, 2])
    assert printed() == "a{}|1.5|None|{'a': (1, 'c'), 'b': [1 2]}$"


def test_long_dimensions_are_summarized(tf, printed):
    tf.print(tf.reshape(tf.range(12), [3, 4]), summarize=1)
    tf.print(tf.range(7), summarize=-1)
    assert printed() == "[[0 ... 3]\n ...\n [8 ... 11]]\n[0 1 2 3 4 5 6]\n"


def test_other_streams(run, tf, capsys, caplog, tmp_path):
    def write(x):
        for stream in (sys.stdout, logging.warning, f"file://{tmp_path}/log"):
            tf.print(x, output_stream=stream)

    run(write, 3)
    jax.effects_barrier()
    assert (capsys.readouterr().out, caplog.messages, (tmp_path / "log").read_text()) == ("3\n", ["3"], "3\n")


@pytest.mark.parametrize("options", [{"file": sys.stdout}, {"output_stream": 3}])
def test_bad_options(tf, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tf.print(1, **options)


def count_down(tf, n, x=1.0, **options):
    def body(i, x):
        tf.print("a", i)
        tf.cond(i % 2 == 0, lambda: tf.print("even"), lambda: None)
        return i - 1, tf.sin(x)

    return tf.while_loop(lambda i, x: i > 0, body, (n, x), **options)[1]


def test_once_a_step_in_order_on_every_call(tf, printed):
    compiled = tf.function(lambda n: count_down(tf, n), jit_compile=True)
    compiled(tf.constant(3))
    compiled(tf.constant(1))
    assert printed() == "a 3\na 2\neven\na 1\na 1\n"


@pytest.mark.jax_only
@pytest.mark.parametrize("bound", [None, 50])
@pytest.mark.parametrize("tape_inside", [False, True])
def test_not_again_in_the_backward_pass(tf, printed, bound, tape_inside):
    loop = tf.function(lambda n, x: count_down(tf, n, x, maximum_iterations=bound))

    def slope(n, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(n, x)
        return tape.gradient(y, x)

    found = (tf.function(slope) if tape_inside else slope)(tf.constant(2), tf.constant(1.0))
    assert printed() == "a 2\neven\na 1\n"
    np.testing.assert_allclose(found, np.cos(1) * np.cos(np.sin(1)), rtol=1e-6)


@pytest.mark.jax_only
def test_once_under_jax_grad(tf, printed):
    def total(xs):
        return tf.foldl(lambda a, x: (tf.print(x), a * x)[1], tf.constant(xs), 1.0).__jax_array__()

    jax.jit(jax.grad(total))(np.float32([2, 3]))
    assert printed() == "2\n3\n"


def test_not_for_finished_lanes(tf, printed):
    tf.vectorized_map(lambda n: count_down(tf, n), tf.constant([0, 2, 1]))
    assert sorted(printed().splitlines()) == ["a 1", "a 1", "a 2", "even"]


@pytest.mark.jax_only
def test_lanes_share_one_callback_also_on_a_mesh(tf, printed):
    def grid(mesh):
        return tf.pfor(lambda i: tf.pfor(lambda j: (tf.print(i, j), j)[1], 2), 2, mesh=mesh)

    assert str(jax.make_jaxpr(lambda: grid(None))()).count("debug_callback[") == 1
    grid(jax.make_mesh((jax.device_count(),), ("x",)))
    assert sorted(printed().splitlines()) == ["0 0", "0 1", "1 0", "1 1"]


def test_not_after_a_failed_check(tf, printed):
    @tf.function
    def checked(x):
        tf.print("before")
        tf.debugging.assert_positive(x)
        tf.print("after")

    with pytest.raises(tf.errors.InvalidArgumentError):
        checked(tf.constant(-1))
    assert printed() == "before\n"
