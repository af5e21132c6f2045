"""Large Variables are updated where they lie, and nothing that shares their arrays can tell."""

import signal
import threading

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tf2jax_ctrl
from tf2jax_ctrl._core import in_place, ownership

SHAPE = 4096, 64  # of float32, that is just large enough
ROWS = np.int32([3, 9, 3])


def address(variable):
    array = variable._cell.value
    return array.ctypes.data if type(array) is np.ndarray else array.unsafe_buffer_pointer()


def slices(tf, rows, value=1.0):
    return tf.IndexedSlices(tf.fill([len(ROWS), SHAPE[1]], value), rows)


def descend(tf, table, rows):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.gather(table, rows) ** 2)
    found = tape.gradient(loss, table)
    table.scatter_sub(tf.IndexedSlices(found.values / 8, found.indices))
    return loss


def write_then_read(tf, table, rows):
    table.scatter_add(slices(tf, rows))
    return tf.gather(table, rows + 1)[:, 0] + tf.gather(table, rows)[:, 0]


def two_writes(tf, table, rows):
    table.scatter_update(slices(tf, rows, 5.0))
    table.scatter_mul(slices(tf, rows + 6, 2.0))


CHANGES = {
    "scatter_add": lambda tf, table, rows: table.scatter_add(slices(tf, rows)) is None,
    "scatter_nd_update": lambda tf, t, rows: (
        t.scatter_nd_update(tf.stack([rows, rows], 1), [2.0] * 3) is None
    ),
    "a row": lambda tf, table, rows: table[rows[1]].assign(table[rows[1]] + 1) is None,
    "a strided slice": lambda tf, table, rows: table[8:2:-2, ::3].assign(table[2:8:2, ::3] + 1) is None,
    "a step of descent": descend,
    "a write and a read": write_then_read,
    "two writes": two_writes,
}


@pytest.fixture(params=["eager", "function"])
def wrap(request, tf):
    return tf.function if request.param == "function" else lambda fn: fn


@pytest.fixture
def table(tf):
    return tf.Variable(np.ones(SHAPE, "f"))


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_some_rows_copies_nothing(tf, wrap, table, name):
    small, rows = tf.Variable(np.ones((32, SHAPE[1]), "f")), tf.constant(ROWS)
    change = wrap(lambda rows: CHANGES[name](tf, table, rows))
    places = []
    for _ in range(4):
        found, expected = change(rows), CHANGES[name](tf, small, rows)
        assert_array_equal(found, expected)
        places.append(address(table))

    assert places[1] == places[2] == places[3]
    assert_array_equal(table[:32], small)
    assert_array_equal(table[32:], 1)


@pytest.mark.jax_only
def test_eager_changes_to_what_compiled_code_reads_share_a_few_programs(tf, table):
    read, places = tf.function(lambda: table[0, 0]), set()
    in_place._donating.cache_clear()
    for count in range(9, 17):
        assert read() == count - 8
        table.scatter_add(tf.IndexedSlices(tf.ones([count, SHAPE[1]]), tf.range(count)))
        places.add(address(table))

    assert len(places) == in_place._donating.cache_info().misses == 1
    assert table[:17, 0].numpy().tolist() == [9] * 9 + [8, 7, 6, 5, 4, 3, 2, 1]


@pytest.mark.parametrize("checked", [False, True])
def test_a_change_to_all_of_a_huge_variable_allocates_nothing(
    tf, backend_name, wrap, table, monkeypatch, checked
):
    monkeypatch.setattr(ownership, "HUGE", ownership.LARGE)

    def change(delta):
        if checked:
            tf.debugging.assert_positive(delta)
        table.assign_add(delta)
        return table[0, 0] + 0

    step, places = wrap(change), []
    for count in range(4):
        assert step(tf.ones(SHAPE)) == count + 2
        places.append(address(table))
    if checked:
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(-tf.ones(SHAPE))

    # On NumPy a function keeps the old array, in case it fails.
    assert places[2] == places[3] or (backend_name == "numpy" and step is not change)
    assert_array_equal(table, 5)


def kept_by_a_tape(tf, table):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(table * table) / 2
    return lambda: tape.gradient(loss, table)


def kept_by_a_function(tf, table):
    tensor = table.read_value()
    function = tf.function(lambda: tensor + 0)
    function()
    return function


def kept_by_from_jax(tf, table):
    kept = []
    tf2jax_ctrl.from_jax(lambda x: kept.append(jax.device_put(x, jax.devices()[0])) or x[0])(table)
    return kept.pop


def keeping(value):
    return lambda: value


KEEPERS = {
    "a tensor": lambda tf, table: keeping(table.read_value()),
    "a reshaped tensor": lambda tf, table: keeping(tf.reshape(table, [-1, 64])),
    "another Variable": lambda tf, table: keeping(tf.Variable(table)),
    "a tape": kept_by_a_tape,
    "a function": kept_by_a_function,
    "an array": lambda tf, table: keeping(np.asarray(table)),
    "a NumPy view": lambda tf, table: keeping(np.asarray(table._cell.value)[:]),
    "JAX's array": lambda tf, table: keeping(tf2jax_ctrl.as_jax(lambda: table)()),
    "JAX's alias": lambda tf, table: keeping(jax.device_put(table.read_value(), jax.devices()[0])),
    "from_jax": kept_by_from_jax,
    "extract": lambda tf, table: keeping(tf2jax_ctrl.extract(lambda: 0, [table])[1][0]),
}


@pytest.mark.parametrize("keeper", KEEPERS)
def test_what_has_seen_the_array_keeps_its_value(tf, wrap, table, keeper):
    change = wrap(lambda: table.scatter_add(slices(tf, ROWS)) is None)
    change(), change()
    before = table.numpy()
    kept = KEEPERS[keeper](tf, table)
    change(), change()

    assert_array_equal(kept(), before)
    assert table[9, 0] == 5


@pytest.mark.parametrize("where", ["before", "after", "on the result", "in Python", "in an inner function"])
def test_a_failed_call_makes_the_writes_that_eager_code_would(tf, table, where):
    other, count = tf.Variable(np.ones(SHAPE, "f")), tf.Variable(0)

    def refuse(ok):
        if not ok:
            raise tf.errors.InvalidArgumentError(None, None, "refused")

    @tf.function
    def inner(rows):
        table[rows[0]].assign(table[rows[0]] * 2)

    def step(rows, ok):
        if where == "before":
            tf.debugging.Assert(ok, [])
        table.scatter_add(slices(tf, rows))
        other[rows[1]].assign(other[rows[1]] + 1)
        count.assign_add(1)
        if where == "in an inner function":
            inner(rows)
        table.scatter_update(slices(tf, rows + 6, 7.0))
        if where == "in Python":
            tf.numpy_function(refuse, [ok], [])
        tf.debugging.Assert(ok & (table[rows[0], 0] > 0) if where == "on the result" else ok, [])

    def after_failing(function, rows, ok):
        for variable, value in zip(variables, start):
            variable.assign(value)
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(tf.constant(rows), tf.constant(ok))
        return [variable.numpy() for variable in variables]

    compiled, variables = tf.function(step), (table, other, count)
    for _ in range(3):
        compiled(tf.constant(ROWS), tf.constant(True))
    start = [variable.numpy() for variable in variables]
    for rows, ok in [(ROWS + 20, False), ([3, 9, SHAPE[0] - 1], True)]:
        for value, eager in zip(after_failing(compiled, rows, ok), after_failing(step, rows, ok)):
            assert_array_equal(value, eager)
    assert count.numpy() == 4


def test_changes_in_place_mix_with_assignments_before_a_failure(tf, table):
    @tf.function
    def step():
        table.scatter_add(slices(tf, ROWS))
        table.assign(table * 2)
        tf.debugging.Assert(table[0, 0] < 3, [])
        table.scatter_add(slices(tf, ROWS))

    step()
    with pytest.raises(tf.errors.InvalidArgumentError):
        step()

    assert table[:10, 0].numpy()[[0, 9]].tolist() == [4, (2 * 2 + 1 + 1) * 2]


def while_taken(monkeypatch, act):
    """Calls `act` at the worst moments: when a cell has just lost its array, and before it gets one."""
    real = in_place.Taken

    class Watched(real):
        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            act()

    monkeypatch.setattr(in_place, "Taken", Watched)


def test_after_ctrl_c_a_variable_has_its_old_value_or_its_new_one(tf, wrap, table, monkeypatch):
    change = wrap(lambda: table.scatter_add(slices(tf, ROWS)) is None)
    change(), change()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            while_taken(patch, lambda: signal.raise_signal(signal.SIGINT))
            change()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)

    assert table[:10, 0].numpy()[[0, 3, 9]].tolist() in ([1, 5, 3], [1, 7, 4])


def test_a_thread_that_reads_meanwhile_waits_for_the_new_value(tf, wrap, table, monkeypatch):
    change, seen = wrap(lambda: table.scatter_add(slices(tf, ROWS)) is None), []
    change(), change()
    reader = threading.Thread(target=lambda: seen.append(np.array(table._cell.value)[9, 0]))
    while_taken(monkeypatch, lambda: reader.ident or (reader.start(), reader.join(0.05)))
    change()
    reader.join()

    assert seen == [4]
