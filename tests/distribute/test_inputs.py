"""Distributed datasets, and a worker's share of one. The splits are TensorFlow's."""

import pytest

from tf2jax_ctrl._library.data import sharding
from tf2jax_ctrl._library.data.cursor import Cursor


def test_a_batch_is_split_by_the_ceiling(tf, strategy, parts):
    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.range(9).batch(6))

    assert list(map(parts, batches)) == [[[0, 1], [2, 3], [4, 5], []], [[6], [7], [8], []]]
    assert isinstance(iter(batches), tf.distribute.DistributedIterator) and batches.cardinality == 2
    assert batches.reduce(0, lambda count, _: count + 1) == 2


def test_without_sharding_by_data_the_pieces_are_as_even_as_can_be(tf, strategy, parts):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    batches = strategy.experimental_distribute_dataset(
        tf.data.Dataset.range(9).batch(6).with_options(options)
    )

    assert list(map(parts, batches)) == [[[0, 1], [2, 3], [4], [5]], [[6, 7], [8], [], []]]


def test_a_function_of_the_context_deals_whole_batches(tf, strategy, parts):
    batches = strategy.distribute_datasets_from_function(
        lambda context: tf.data.Dataset.range(9).batch(context.get_per_replica_batch_size(8))
    )

    assert list(map(parts, batches)) == [[[0, 1], [2, 3], [4, 5], [6, 7]], [[8], [], [], []]]
    static = strategy.distribute_datasets_from_function(lambda _: tf.data.Dataset.range(11).batch(2, True))
    assert list(map(parts, static)) == [[[0, 1], [2, 3], [4, 5], [6, 7]]]


def test_ragged_rows_and_strings_reach_a_step(tf, strategy, wrap, parts):
    rows = {"ids": tf.ragged.constant([[1], [2, 3], [], [4], [5]]), "text": ["a", "bb", "", "ccc", "d"]}
    [batch] = strategy.experimental_distribute_dataset(tf.data.Dataset.from_tensor_slices(rows).batch(5))

    def step(batch):
        return tf.reduce_sum(batch["ids"], 1) + tf.strings.length(batch["text"])

    assert parts(wrap(lambda x: strategy.run(step, (x,)))(batch)) == [[2, 7], [0, 7], [6], []]


def test_an_iterator_resumes(tf, strategy, parts, tmp_path):
    steps = iter(strategy.experimental_distribute_dataset(tf.data.Dataset.range(16).batch(4)))
    next(steps)
    checkpoint = tf.train.Checkpoint(steps=steps)
    path = checkpoint.save(str(tmp_path / "steps"))
    next(steps)
    checkpoint.restore(path)

    assert parts(next(steps)) == [[4], [5], [6], [7]]


def test_a_dataset_must_be_batched(tf, strategy):
    with pytest.raises(ValueError, match="Call the `batch` method"):
        strategy.experimental_distribute_dataset(tf.data.Dataset.range(9))


def test_workers_share_files_out_before_any_shuffle(tf, tmp_path):
    for k in range(5):
        (tmp_path / f"{k}.txt").write_text(f"{k}\n")
    policies, names = tf.data.experimental.AutoShardPolicy, tf.data.Dataset.list_files(str(tmp_path / "*"))

    def share(dataset, worker, workers=2, policy=policies.AUTO):
        own = sharding.share_of(dataset._handle.target, policy, workers, worker)
        return own and sorted(int(line.item()) for [line] in Cursor(own))

    counted = tf.data.TextLineDataset(names).apply(tf.data.experimental.assert_cardinality(5))
    for lines in (counted.cache(), names.interleave(tf.data.TextLineDataset)):
        assert (share(lines, 0), share(lines, 1), len(list(lines))) == ([0, 2, 4], [1, 3], 5)
    assert share(names, 0) is None
    with pytest.raises(tf.errors.InvalidArgumentError, match="5 files for 6 workers"):
        share(lines, 0, workers=6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be sharded by file"):
        share(names, 0, policy=policies.FILE)
