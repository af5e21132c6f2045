"""What replicas compute, whichever way they run."""

import copy
import pickle

import numpy as np
import pytest

import tf2jax_ctrl


def number(tf):
    return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)


def test_variables_of_every_synchronization_and_aggregation(tf, strategy, wrap, parts):
    expected = {
        ("ON_WRITE", "NONE"): ([2, 3, 4, 5], 2, 8),
        ("ON_WRITE", "SUM"): ([11] * 4, 11, 8),
        ("ON_WRITE", "MEAN"): ([3.5] * 4, 3.5, 8),
        ("ON_WRITE", "ONLY_FIRST_REPLICA"): ([2] * 4, 2, 8),
        ("ON_READ", "SUM"): ([2, 3, 4, 5], 14, 2),
        ("ON_READ", "MEAN"): ([2, 3, 4, 5], 3.5, 8),
        ("ON_READ", "ONLY_FIRST_REPLICA"): ([2, 3, 4, 5], 2, 8),
    }
    with strategy.scope():
        variables = [
            tf.Variable(
                1.0, synchronization=tf.VariableSynchronization[s], aggregation=tf.VariableAggregation[a]
            )
            for s, a in expected
        ]

    def bump_and_read():
        strategy.run(lambda: [v.assign_add(number(tf) + 1) for v in variables])
        return [v + 0 for v in variables]

    read = wrap(bump_and_read)()
    copies = list(map(parts, variables))
    wrap(lambda: [v.assign(8.0, read_value=False) for v in variables])()

    assert [(c, float(r), parts(v)[3]) for c, r, v in zip(copies, read, variables)] == list(expected.values())


def test_a_change_from_outside_goes_to_each_copy(tf, strategy, wrap, parts):
    with strategy.scope():
        v = tf.Variable([0.0, 0.0])
    strategy.run(lambda: v.assign([number(tf), 0]))

    def change():
        v.assign_add([1.0, 1.0])
        v.scatter_add(tf.IndexedSlices(tf.constant([5.0]), tf.constant([1])))

    wrap(change)()

    assert parts(v) == [[1, 6], [2, 6], [3, 6], [4, 6]]
    assert parts(copy.deepcopy(v)) == parts(v) and pickle.loads(pickle.dumps(v)).numpy().tolist() == [1, 6]


def test_each_copy_is_a_variable_and_an_assignment_gives_the_replicas_own(tf, strategy, wrap, parts):
    with strategy.scope():
        v = tf.Variable(0.0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=1)
    v.values[2].assign(5.0)

    assert parts(wrap(lambda: strategy.run(lambda: v.assign_add(1.0)))()) == [1, 1, 6, 1]


def test_scatter_aggregates_the_rows_of_all_replicas(tf, strategy, wrap, parts, spread):
    with strategy.scope():
        v = tf.Variable([0.0, 0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)

    def add(row):
        v.scatter_add(tf.IndexedSlices(tf.constant([4.0]), row))

    wrap(lambda rows: strategy.run(add, (rows,)))(spread([0], [2], [2], [2]))

    assert parts(v) == [[1, 0, 3]] * 4


def test_a_mirrored_variable_has_a_gradient_outside_the_replicas(tf, strategy, wrap):
    with strategy.scope():
        v = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = wrap(lambda: v * v)()

    assert float(tape.gradient(y, v)) == 6


def test_collectives_and_their_gradients(tf, strategy, wrap, parts, spread):
    def step(x):
        context = tf.distribute.get_replica_context()
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            mean = context.all_reduce("MEAN", x * x) * (number(tf) + 1)
            everyone = context.all_gather(x, 0) * tf.range(4.0)
        count = context.all_reduce("SUM", 1)
        return mean, everyone, tape.gradient(mean, x), tape.gradient(everyone, x), count

    mean, everyone, *slopes, count = wrap(lambda x: strategy.run(step, (x,)))(
        spread([1.0], [2.0], [3.0], [4.0])
    )

    assert parts(mean) == [[7.5], [15], [22.5], [30]] and parts(everyone) == [[0, 2, 6, 12]] * 4
    assert list(map(parts, slopes)) == [[[5], [10], [15], [20]], [[0], [4], [8], [12]]]
    assert parts(count) == [4] * 4


def test_reduce_and_gather_count_only_the_rows_that_there_are(tf, strategy, wrap, spread):
    def all_ways(x):
        doubled = strategy.run(lambda x: 2 * x, (x,))
        return strategy.reduce("SUM", doubled, 0), strategy.reduce("MEAN", doubled, 0), strategy.gather(x, 0)

    total, mean, joined = wrap(all_ways)(spread([1.0, 2.0], [3.0], [6.0], []))

    assert (float(total), float(mean), joined.numpy().tolist()) == (24, 6, [1, 2, 3, 6])
    with pytest.raises(tf.errors.InvalidArgumentError, match="must not differ"):
        strategy.reduce("SUM", spread([1.0, 2.0], [3.0], [6.0], []), None)


def test_merge_call_runs_once_and_sees_the_first_replica(tf, strategy, wrap, parts, capsys):
    ordinary = tf.Variable(0.0)
    with strategy.scope():
        parted = tf.Variable(0.0)

    def step():
        own = number(tf) + 1
        parted.assign(10 * own)

        def merged(strategy, value):
            ordinary.assign_add(strategy.reduce("SUM", value, None))
            tf.print("merged")
            return own + parted

        return tf.distribute.get_replica_context().merge_call(merged, (own,))

    assert parts(wrap(lambda: strategy.run(step))()) == [11]
    assert float(ordinary) == 10 and capsys.readouterr().err == "merged\n"


def test_a_loop_stops_on_each_replica_by_itself(tf, strategy, parts, spread):
    with strategy.scope():
        rate = tf.Variable(0.5)

    @tf.function
    def decay(x):
        with tf.GradientTape() as tape:
            while x > 1.0:
                x *= rate
        return x, tape.gradient(x, rate)

    ends, slopes = strategy.run(decay, (spread(1.0, 2.0, 4.0, 6.0),))

    assert (parts(ends), parts(slopes)) == ([1, 1, 1, 0.75], [0, 2, 4, 4.5])


def test_a_collective_that_only_some_reach_raises(tf, strategy, wrap):
    def step():
        total = lambda: tf.distribute.get_replica_context().all_reduce("SUM", 1.0)  # noqa: E731
        return tf.cond(number(tf) > 0, total, lambda: 0.0)

    with pytest.raises(RuntimeError, match="different places"):
        wrap(lambda: strategy.run(step))()


def test_after_one_replica_fails_none_uses_what_it_gave(tf, strategy, wrap, parts, spread):
    with strategy.scope():
        before, after = tf.Variable(0.0), tf.Variable(0.0)

    def step(index):
        before.assign_add(1.0)
        row = tf.gather([1.0, 2.0], index)
        after.assign_add(tf.distribute.get_replica_context().all_reduce("SUM", row))

    with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
        wrap(lambda x: strategy.run(step, (x,)))(spread(0, 1, 7, 1))

    assert (parts(before), parts(after)) == ([1] * 4, [0] * 4)


def test_random_streams(tf, strategy, wrap, parts):
    tf.random.set_seed(1)
    outside = tf.random.Generator.from_seed(7)
    with strategy.scope():
        inside = tf.random.Generator.from_seed(7)
    draw = wrap(
        lambda: strategy.run(lambda: [tf.random.normal([]), inside.normal([]), tf.random.normal([], seed=3)])
    )

    unseeded, generated, seeded = (parts(a) + parts(b) for a, b in zip(draw(), draw()))
    shared = parts(wrap(lambda: strategy.run(lambda: outside.normal([])))())

    assert [len(set(x)) for x in (unseeded, generated, seeded, shared)] == [8, 8, 2, 4]


def test_one_function_has_a_trace_for_each_context(tf, strategy, parts):
    with strategy.scope():
        total = tf.Variable(1.0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=1)
    read = tf.function(lambda: total + 0)

    assert (float(read()), parts(strategy.run(lambda: read())), float(read())) == (4, [1] * 4, 4)


def test_a_variable_that_the_replicas_make_is_one_variable(tf, strategy):
    assert isinstance(strategy.run(lambda: tf.Variable(1.0)), tf.Variable)


def test_only_the_first_replica_writes_summaries(tf, strategy, wrap, parts, tmp_path):
    with tf.summary.create_file_writer(str(tmp_path)).as_default(step=0):
        written = wrap(lambda: strategy.run(lambda: tf.summary.scalar("x", 1.0)))()

    assert parts(written) == [True, False, False, False]


def test_refusals(tf, strategy, spread):
    with strategy.scope():
        total = tf.Variable(0.0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=1)
        with pytest.raises(ValueError, match="MEAN"):
            tf.Variable(0, aggregation=tf.VariableAggregation.MEAN)
    with pytest.raises(ValueError, match="outside a replica"):
        total.assign_add(1.0)
    with pytest.raises(RuntimeError, match="in a replica"):
        strategy.run(lambda: strategy.run(lambda: 1))
    with pytest.raises(ValueError, match="not a PerReplica"):
        strategy.reduce("SUM", tf.constant(1.0), None)
    with pytest.raises(ValueError, match="4 values"):
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).run(tf.abs, (spread(1, 2, 3, 4),))
    for run in (
        lambda: strategy.run(lambda: total * 2),
        tf.function(lambda: strategy.run(lambda: total * 2)),
    ):
        with tf.GradientTape(), pytest.raises(NotImplementedError, match="Open the GradientTape inside"):
            run()


def test_a_checkpoint_moves_between_numbers_of_replicas(tf, strategy, parts, tmp_path):
    def state():
        rows = tf.Variable(0.0, synchronization=tf.VariableSynchronization.ON_READ, aggregation=1)
        return tf.train.Checkpoint(weight=tf.Variable(0.0), rows=rows)

    with strategy.scope():
        four = state()
    strategy.run(lambda: (four.weight.assign(3.0), four.rows.assign(number(tf))))
    plain = state()
    plain.restore(four.save(str(tmp_path / "four"))).assert_consumed()
    plain.weight.assign_add(1.0)
    four.restore(plain.save(str(tmp_path / "one"))).assert_consumed()

    assert (float(plain.rows), parts(four.weight), parts(four.rows)) == (6, [4] * 4, [1.5] * 4)


def test_training_gives_the_numbers_of_one_replica(tf, strategy):
    x = np.linspace(-1, 1, 38, dtype="float32").reshape(19, 2)

    def trained(strategy):
        with strategy.scope():
            weights = tf.Variable([0.5, -0.5])
        batches = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensor_slices(x).batch(8))

        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss(tf.reduce_sum(x * weights - 1, 1) ** 2, global_batch_size=8)
                loss += tf.nn.scale_regularization_loss(tf.nn.l2_loss(weights))
            gradient = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
            weights.assign_sub(0.1 * gradient)

        @tf.function
        def epoch():
            for batch in batches:
                strategy.run(step, (batch,))

        epoch()
        return weights.numpy()

    np.testing.assert_allclose(trained(strategy), trained(tf.distribute.get_strategy()), rtol=1e-5)


@pytest.mark.jax_only
def test_explain_says_why_replicas_take_turns_and_changes_nothing(tf, strategy, parts):
    with strategy.scope():
        v = tf.Variable(0.0)
    strategy.run(lambda: v.assign(number(tf)))

    def step():
        v.assign_add(tf.numpy_function(np.negative, [v], tf.float32))

    [line] = tf2jax_ctrl.explain(lambda: strategy.run(step)).replicas

    assert "4 replicas in turn, as" in line and parts(v) == [0, 1, 2, 3]


def test_a_gradient_goes_through_reduce(tf, strategy):
    x = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        each = strategy.experimental_distribute_values_from_function(
            lambda c: x * (c.replica_id_in_sync_group + 1.0)
        )
        total = strategy.reduce("SUM", each, None)

    assert tape.gradient(total, x) == sum(range(strategy.num_replicas_in_sync + 1))


def test_a_moving_average_takes_the_mean_of_the_replicas(tf, strategy):
    with strategy.scope():
        average = tf.Variable(0.0)

    def step():
        value = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)
        tf.python.training.moving_averages.assign_moving_average(average, value, 0.5, zero_debias=False)

    strategy.run(step)

    assert {float(x) for x in strategy.experimental_local_results(average)} == {
        (strategy.num_replicas_in_sync - 1) / 4
    }
