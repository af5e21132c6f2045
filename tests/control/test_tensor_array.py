import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tf2jax_ctrl import explain

ROWS = [[1.0, -2.0], [3.0, 0.5], [-1.0, 4.0]]


def test_writes_reads_and_gaps(tf, run):
    def fn(rows, i):
        array = tf.TensorArray(tf.float32, 4, clear_after_read=False).write(2, rows[0]).write(i, rows[1])
        return array.write(2, rows[2]).stack(), array.read(i), array.gather([i, i]), array.size()

    stacked, read, gathered, size = run(fn, ROWS, 0)
    assert_array_equal(stacked, [ROWS[1], [0, 0], ROWS[2], [0, 0]])
    assert_array_equal(read, ROWS[1])
    assert_array_equal(gathered, [ROWS[1]] * 2)
    assert size.numpy() == 4


def test_unstack_scatter_split_and_concat(tf, run):
    def fn(rows):
        scattered = tf.TensorArray(tf.float32, 3).scatter([1, 2, 0], rows)
        pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(rows, [1, 2])
        return scattered.stack(), pieces.read(1), tf.TensorArray(tf.float32, 3).unstack(rows).concat()

    scattered, piece, joined = run(fn, ROWS)
    assert_array_equal(scattered, [ROWS[2], ROWS[0], ROWS[1]])
    assert_array_equal(piece, ROWS[1:])
    assert_array_equal(joined, sum(ROWS, []))


def test_only_an_eager_read_clears(tf):
    def twice():
        array = tf.TensorArray(tf.int32, 1).write(0, 3)
        return array.read(0) + array.read(0)

    assert tf.function(twice)().numpy() == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="clear_after_read"):
        twice()


def test_a_loop_reads_what_it_wrote(tf, run):
    def fibonacci(n):
        array = tf.TensorArray(tf.int32, 6, clear_after_read=False).write(0, 1).write(1, 1)
        body = lambda i, a: (i + 1, a.write(i, a.read(i - 1) + a.read(i - 2)))  # noqa: E731
        return tf.while_loop(lambda i, _: i < n, body, (2, array))[1].stack()

    assert_array_equal(run(fibonacci, 5), [1, 1, 2, 3, 5, 0])


def test_a_branch_may_be_the_first_to_write(tf, run):
    def positives(xs):
        def body(i, used, array):
            return i + 1, *tf.cond(
                xs[i] > 0, lambda: (used + 1, array.write(used, xs[i])), lambda: (used, array)
            )

        return tf.while_loop(lambda i, *_: i < 4, body, (0, 0, tf.TensorArray(tf.int32, 3)))[2].stack()

    assert_array_equal(run(positives, [-1, 3, -2, 4]), [3, 4, 0])


def test_index_out_of_range_in_a_compiled_loop(tf):
    @tf.function
    def fill(n):
        array = tf.TensorArray(tf.int32, 2)
        for i in tf.range(n):
            array = array.write(i, i)
        return array.stack()

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"index 2 is not in \[0, 2\)"):
        fill(tf.constant(3))


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_growth_that_follows_from_constants_compiles(tf, steps):
    @tf.function(jit_compile=True)
    def powers(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, -x)
        for i in tf.range(steps):
            if i % 2 == 0:
                x *= 2.0
            array = array.write(array.size(), x)
        return array.stack()

    assert_array_equal(powers(tf.constant(1.0)), [-1, 2, 2, 4, 4, 8][: steps + 1])


def test_growth_that_depends_on_data_applies_each_assignment_once(tf):
    steps, traces = tf.Variable(0), []

    @tf.function
    def count(n):
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for i in tf.range(n):
            traces.append(i)
            steps.assign_add(1)
            for j in tf.range(2):
                array = array.write(2 * i + j, 2 * i + j)
        return array.stack() + 0

    for n in (3, 300, 1):
        assert_array_equal(count(tf.constant(n)), range(2 * n))
    assert steps.numpy() == 304


@pytest.mark.jax_only
def test_a_growing_loop_is_compiled_whatever_is_done_with_its_stack(tf):
    traces = []

    @tf.function
    def count(n):
        def body(i, array):
            traces.append(i)
            return i + 1, array.write(i, i)

        return (
            tf.while_loop(lambda i, _: i < n, body, (0, tf.TensorArray(tf.int32, 0, dynamic_size=True)))[
                1
            ].stack()
            + 0
        )

    assert len(count(tf.constant(1000))) == 1000 and len(traces) == 1
    assert [loop.forward for loop in explain(count, tf.constant(1000)).loops] == ["lax.while_loop"]


@pytest.mark.jax_only
@pytest.mark.parametrize("dynamic", [False, True])
def test_gradient_through_the_rows(tf, dynamic):
    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            array = tf.TensorArray(tf.float32, 0 if dynamic else 9, dynamic_size=dynamic)
            body = lambda i, v, a: (i + 1, v * x, a.write(i, v))  # noqa: E731
            y = tf.while_loop(lambda i, v, _: v < 9.0, body, (0, x, array))[2].stack()
        return tape.gradient(y, x)

    assert_allclose(slope(tf.constant(2.0)), 1 + 2 * 2 + 3 * 4)


@pytest.mark.jax_only
@pytest.mark.filterwarnings("error")
def test_a_function_that_returns_a_grown_array_stays_compiled(tf):
    steps = tf.Variable(0)

    @tf.function
    def multiples(x, n):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(n):
            steps.assign_add(1)
            array = array.write(i, x * tf.cast(i, tf.float32))
        return array.stack()

    x = tf.constant(2.0)
    for n in (3, 300, 0, 70):
        assert_array_equal(multiples(x, tf.constant(n)), range(0, 2 * n, 2))
    assert steps.numpy() == 373 and multiples.experimental_get_tracing_count() == 1
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = multiples(x, tf.constant(2000))
    assert tape.gradient(y, x).numpy() == sum(range(2000))
    assert len(tf.function(lambda n: multiples(x, n)[1:])(tf.constant(5000))) == 4999
