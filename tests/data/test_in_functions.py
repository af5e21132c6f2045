"""Functions of elements are traced once, and datasets and iterators work inside `tf.function`."""

import threading

import jax
import numpy as np
import pytest

from tf2jax_ctrl import use_backend


def values(dataset):
    return [element.tolist() for element in dataset.as_numpy_iterator()]


def test_a_mapped_function_is_traced_once_with_autograph_and_unknown_sizes(tf):
    shapes = []

    def collatz_steps(batch):
        shapes.append(batch.shape.as_list())
        n, steps = tf.reduce_sum(batch), 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    data = tf.data.Dataset.range(1, 6).batch(2).map(collatz_steps)

    assert values(data) == values(data) == [7, 16, 5]
    assert shapes == [[None]]


def test_a_long_function_gives_the_same_before_and_after_it_is_compiled(tf):
    def long(x):
        for _ in range(40):
            x = (x * 3 + 1) % 1009
        return x

    assert values(tf.data.Dataset.range(400).map(long)) == long(np.arange(400)).tolist()


def test_a_tape_does_not_see_the_pipeline(tf):
    weight = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        [x] = tf.data.Dataset.from_tensors(3.0).map(lambda x: x * weight)
        loss = x * weight

    assert float(tape.gradient(loss, weight)) == 6


@pytest.mark.parametrize("start", [lambda data: data, iter])
def test_a_loop_gives_every_step_its_own_batch(tf, start):
    seen = tf.Variable(np.int64(0))

    @tf.function
    def digits(source):
        steps = 0
        for batch, other in source:
            seen.assign(seen * 100 + tf.reduce_sum(batch + other["x"]))
            steps += 1
        return steps

    def data(count):
        return start(tf.data.Dataset.range(1, count).batch(2).map(lambda x: (x, {"x": x})))

    assert (int(digits(data(6))), int(digits(data(3))), int(digits(data(1)))) == (3, 1, 0)
    assert int(seen) == 6_14_10_06
    assert digits.experimental_get_tracing_count() <= 1


def test_a_break_leaves_the_rest_in_the_iterator(tf):
    @tf.function
    def up_to_a_multiple(iterator):
        last = np.int64(-1)
        for x in iterator:
            last = x
            if x % 3 == 0:
                break
        return last

    iterator = iter(tf.data.Dataset.range(1, 9))

    assert [int(up_to_a_multiple(iterator)) for _ in range(4)] == [3, 6, 8, -1]


def test_enumerate_zip_iter_and_next_with_a_default(tf):
    data = tf.data.Dataset.range(5, 8)

    @tf.function
    def total():
        result = np.int64(0)
        for index, (a, b) in enumerate(zip(data, data.skip(1)), 1):
            result += index * a * b
        iterator = iter(data.take(1))
        return result, next(iterator, np.int64(-1)), next(iterator, np.int64(-1))

    assert list(map(int, total())) == list(map(int, total())) == [5 * 6 + 2 * 6 * 7, 5, -1]


def test_nested_loops_fill_a_tensor_array(tf):
    @tf.function
    def pairs(count):
        found = tf.TensorArray(tf.int64, 0, dynamic_size=True)
        for a in tf.data.Dataset.range(count):
            for b in tf.data.Dataset.range(a):
                found = found.write(found.size(), 10 * a + b)
        return found.stack()

    assert pairs(tf.constant(4, tf.int64)).numpy().tolist() == [10, 20, 21, 30, 31, 32]


def test_updates_are_kept_when_the_data_runs_out_in_a_call(tf):
    total = tf.Variable(np.int64(0))

    @tf.function
    def three_steps(iterator):
        for _ in tf.range(3):
            total.assign_add(next(iterator))

    iterator = iter(tf.data.Dataset.range(1, 6))
    three_steps(iterator)
    with pytest.raises(tf.errors.OutOfRangeError):
        three_steps(iterator)

    assert int(total) == 15


def test_an_optional_goes_through_a_loop_and_a_branch(tf):
    @tf.function
    def total(iterator):
        def add(found, result):
            return iterator.get_next_as_optional(), result + found.get_value()

        start = iterator.get_next_as_optional(), np.int64(0)
        last, result = tf.while_loop(lambda found, _: found.has_value(), add, start)
        return tf.cond(last.has_value(), lambda: last, lambda: tf.experimental.Optional.from_value(result))

    assert int(total(iter(tf.data.Dataset.range(5))).get_value()) == 10


def test_reduce_and_scan_use_the_arguments_and_variables_of_each_call(tf):
    @tf.function
    def fold(rows, scale, calls):
        def add(total, x):
            calls.assign_add(1)
            return total + x

        data = tf.data.Dataset.from_tensor_slices(rows).scan(0.0, lambda s, x: (s + x, scale * (s + x)))
        before = calls.assign_add(100) + 0
        return data.reduce(0.0, add), calls - before

    first, second = tf.Variable(0), tf.Variable(0)

    assert [x.numpy() for x in fold(tf.constant([1.0, 2.0]), tf.constant(2.0), first)] == [8, 2]
    assert [x.numpy() for x in fold(tf.constant([1.0, 4.0]), tf.constant(3.0), second)] == [18, 2]
    assert (int(first), int(second)) == (102, 102)


def test_the_state_of_a_scan_may_be_a_tensor_array(tf):
    def append(found, x):
        found = found.write(found.size(), x)
        return found, found.stack()

    start = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])

    assert values(tf.data.Dataset.range(3).scan(start, append)) == [[0], [0, 1], [0, 1, 2]]


def test_a_function_returns_a_dataset_that_closes_over_its_arguments(tf):
    @tf.function(
        input_signature=[tf.data.DatasetSpec(tf.TensorSpec([], tf.int64)), tf.TensorSpec([], tf.int64)]
    )
    def shifted(data, by):
        return data.map(lambda x: x + by)

    outer = tf.function(lambda by: shifted(tf.data.Dataset.range(2), by * 2))
    first, second = (outer(tf.constant(by, tf.int64)) for by in (1, 10))

    assert (values(first), values(second)) == ([2, 3], [20, 21])


def test_a_gradient_goes_through_a_loop_over_a_dataset(tf):
    weight = tf.Variable(2.0)

    @tf.function
    def slope(data):
        with tf.GradientTape() as tape:
            product = 1.0
            for x in data:
                product *= x * weight
        return tape.gradient(product, weight)

    assert float(slope(tf.data.Dataset.from_tensor_slices([3.0, 5.0]))) == 2 * 2 * 15


def test_a_thread_may_write_a_variable_while_a_function_that_has_written_one_waits_for_it(tf, backend_name):
    made, total = tf.Variable(np.int64(0)), tf.Variable(np.int64(0))
    data = tf.data.Dataset.range(50).map(lambda _: made.assign_add(1) + 0).prefetch(1)

    @tf.function
    def add_up():
        for x in data:
            total.assign_add(x)

    def run():
        with use_backend(backend_name):
            add_up()

    caller = threading.Thread(target=run, daemon=True)
    caller.start()
    caller.join(60)

    assert int(total) == 50 * 51 // 2


@pytest.mark.jax_only
def test_an_iterator_is_refused_under_jit_where_it_would_repeat_one_batch(tf):
    iterator = iter(tf.data.Dataset.range(3))

    with pytest.raises(Exception, match="runs on the host"):
        jax.jit(lambda: next(iterator))()


def test_a_function_that_a_seeded_map_has_traced_still_draws_anew_outside_it(tf):
    tf.random.set_seed(1)
    draw = tf.function(lambda: tf.random.uniform([]))
    data = tf.data.Dataset.range(3).map(lambda _: draw()).prefetch(1)

    assert values(data) == values(data)
    assert len({*values(data), float(draw()), float(draw())}) == 5


def test_a_tape_sees_into_a_loop_over_a_dataset(tf):
    weight = tf.Variable(2.0)

    @tf.function
    def slope(dataset):
        with tf.GradientTape() as tape:
            loss = 0.0
            for x in dataset:
                loss += (x * weight) ** 2
        return tape.gradient(loss, weight)

    assert slope(tf.data.Dataset.from_tensor_slices([1.0, 3.0])).numpy() == 40


@pytest.mark.parametrize("length", [3, None])
@pytest.mark.parametrize("given", [lambda dataset: dataset, iter])
def test_a_for_that_is_not_converted_is_refused(tf, given, length):
    @tf.function(autograph=False)
    def last(items):
        for item in items:  # noqa: B007
            pass
        return item

    with pytest.raises(ValueError, match="AutoGraph"):
        last(given(tf.data.Dataset.range(1).repeat(length)))


def test_a_function_without_autograph_reads_one_iterator_in_many_calls_and_iterations(tf):
    iterator = iter(tf.data.Dataset.counter())
    read = tf.function(lambda: next(iterator), autograph=False)

    @tf.function(autograph=False)
    def skip_past(limit):
        return tf.while_loop(lambda x: x < limit, lambda _: [next(iterator)], [np.int64(0)])[0]

    assert [int(read()) for _ in range(40)] == list(range(40))
    assert int(skip_past(100)) == 100


def test_a_function_of_plain_ops_keeps_captures_constants_and_untouched_components(tf):
    offset = tf.constant([10.0, 20.0])

    def shifted(x, word):
        doubled = x * 2
        return doubled + offset, doubled, word, tf.constant(7)

    data = tf.data.Dataset.from_tensor_slices(([[1.0, 2.0], [3.0, 4.0]], ["a", "b"])).map(shifted)

    assert [[np.asarray(part).tolist() for part in element] for element in data.as_numpy_iterator()] == [
        [[12, 24], [2, 4], b"a", 7],
        [[16, 28], [6, 8], b"b", 7],
    ]
