"""A restored iterator gives exactly the elements that were left."""

import linecache
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.data import helpers, table

STORED = Path(__file__).with_name("stored")

# Expressions as in `table`. No seed is set, so a pipeline that is built anew has other random streams.
PIPELINES = [
    "R(6).shuffle(4).repeat(2)",
    "R(3).shuffle(3).repeat().take(10)",
    "R(3).shuffle(3, reshuffle_each_iteration=False).map(tf.abs).repeat(3)",
    "R(2).concatenate(R(4).shuffle(4)).concatenate(R(1))",
    "D.zip(D.random(), D.counter(5, 2), R(9).skip(1).shard(2, 1)).enumerate()",
    "R(5).map(lambda x: (tf.random.uniform([]), tf.random.normal([], seed=3))).repeat(2)",
    "R(12).filter(lambda x: tf.random.uniform([]) < 0.5 or x % 3 == 0).take_while(lambda x: x < 9)",
    "failing(7, 1, 4).map(tf.abs, 2).prefetch(3)",
    "failing(7, 1, 4).map(tf.abs, tf.data.AUTOTUNE).ignore_errors().apply(X.assert_cardinality(4))",
    "failing(8, 2).window(2, 1).shuffle(3).flat_map(lambda w: w.batch(2))",
    "R(9).window(2, 3).window(2).flat_map(lambda ws: ws.flat_map(lambda w: w))",
    "R(1, 4).flat_map(lambda n: D.from_tensor_slices(tf.random.normal([n])).shuffle(2))",
    "R(3).flat_map(lambda n: (lambda r: R(2).map(lambda _: r))(tf.random.uniform([])))",
    "(lambda inner: R(3).flat_map(lambda _: inner))(R(3).shuffle(3))",
    "R(3).flat_map(lambda n: R(n + 1).map(R)).shuffle(4).flat_map(lambda d: d)",
    "R(5).interleave(lambda n: R(n).shuffle(2), 2, 2)",
    "R(5).interleave(lambda n: R(n).prefetch(1), 3, 1, 2).prefetch(2)",
    "D.from_tensor_slices([R(3).shuffle(3), R(2)]).flat_map(lambda d: d).repeat(2)",
    "R(5).scan(np.int64(0), lambda s, x: (s + x, s))",
    "R(3).scan(R(1), lambda s, x: (s.concatenate(R(x)), s)).flat_map(lambda d: d)",
    "R(9).batch(4).rebatch([1, 0, 2]).unbatch()",
    "R(5).map(R).batch(2).shuffle(2).unbatch().flat_map(lambda d: d)",
    "D.from_tensor_slices({'a': [R(2), R(3)]}).shuffle(2).flat_map(lambda x: x['a'])",
    "failing(4, 1).interleave(lambda n: failing(3, 1), 2, 2, 2)",
    "uneven(1, 4, 2, 5, 1, 3, 1).bucket_by_sequence_length(tf.size, [3], [2, 2])",
    "uneven(1, 0, 2, 3).map(lambda x: (x, tf.sparse.from_dense(x))).ragged_batch(2).shuffle(2).unbatch()",
    "R(7).apply(X.group_by_reducer(lambda x: x % 3, X.Reducer(lambda k: k, tf.add, tf.abs)))",
    "D.from_tensor_slices(['a', 'b\\0', 'a', '', 'b\\0', 'c']).unique().shuffle(2)",
    "D.from_tensor_slices((tf.ones([3, 0]), tf.ones([3, 2], tf.bfloat16), [1j, 2j, 3j])).shuffle(3)",
    "D.sample_from_datasets([R(3), R(10, 14)])",
    "R(4).shuffle(4).cache().repeat(3)",
    "R(3).shuffle(3).window(2).cache().flat_map(lambda w: w).repeat(2)",
    "tf.data.TextLineDataset([file(b'a\\r\\nb\\n\\nc'), file(b'd\\ne\\n', 'b')], num_parallel_reads=2)",
    "tf.data.TextLineDataset([file(b'a\\nb\\nc', packed='GZIP'), folder + '/absent'], 'GZIP').repeat(2)",
    "tf.data.TFRecordDataset(records([b'a', b'', b'bc'])).repeat(2)",
    "tf.data.TFRecordDataset(records([b'a', b'', b'bc'], 'ZLIB'), 'ZLIB')",
    "tf.data.FixedLengthRecordDataset(file(b'haabbccfff'), 2, 1, 3)",
    "X.CsvDataset(file(b'a,b\\r\\n1,\"x\\ny\"\\r\\n\\r\\n2,z\\r3,w'), [0, ''], header=True)",
    "(R(5).save(folder + '/s', shard_func=lambda x: x % 2), D.load(folder + '/s'))[1]",
]


def built(tf, row, folder):
    names = {"tf": tf, "np": np, "D": tf.data.Dataset, "X": tf.data.experimental, "R": tf.data.Dataset.range}
    linecache.cache[row] = (len(row), None, [row], row)
    return eval(compile(row, row, "eval"), {**vars(helpers.Names(tf, folder)), **names})


def outcome(tf, iterator):
    try:
        return table.describe(tf, next(iterator, None))
    except tf.errors.OpError as error:
        return type(error).__name__


def rest(iterator):
    return [np.asarray(element).tolist() for element in iterator]


@pytest.mark.parametrize("row", PIPELINES)
def test_an_iterator_resumes_from_every_point(tf, tmp_path, row):
    tf.random.set_seed(None)
    first, second = (built(tf, row, tmp_path).as_numpy_iterator() for _ in range(2))
    outcomes = [outcome(tf, first)]  # unseeded ops take their seed when they first run
    states = []
    while outcomes[-1] != "None":
        states.append(first.save())
        outcomes.append(outcome(tf, first))

    assert len(states) > 2
    for at, state in enumerate(states):
        second.restore(state)
        second.restore(second.save())
        assert [outcome(tf, second) for _ in outcomes[at + 1 :]] == outcomes[at + 1 :]
    second.restore(first.save())
    assert outcome(tf, second) == "None"


@pytest.mark.parametrize("start", [iter, lambda dataset: dataset.as_numpy_iterator()])
def test_a_checkpoint_holds_the_pass_that_an_iterator_is_in(tf, tmp_path, start):
    old, new = (tf.data.Dataset.range(9).shuffle(9, seed=1) for _ in range(2))
    list(old)
    first, second = start(old), start(new)
    next(first)
    path = tf.train.Checkpoint(iterator=first).save(tmp_path / "checkpoint")
    left, next_pass = rest(first), rest(old)

    for iterator, dataset in ((first, old), (second, new)):
        tf.train.Checkpoint(iterator=iterator).restore(path).assert_consumed()
        assert (rest(iterator), rest(dataset)) == (left, next_pass)


def test_an_iterator_goes_back_while_its_threads_run_ahead(tf):
    data = tf.data.Dataset.range(3).shuffle(3).map(tf.abs, 2).repeat().prefetch(50)
    iterator = data.as_numpy_iterator()
    state = iterator.save()
    runs = set()
    for _ in range(20):
        runs.add(tuple(next(iterator) for _ in range(12)))
        iterator.restore(state)

    assert len(runs) == 1


def test_a_restore_runs_no_map_again(tf):
    calls = tf.Variable(0)
    data = tf.data.Dataset.range(9).map(lambda _: calls.assign_add(1)).batch(2).unbatch().shuffle(3)
    first, second = data.as_numpy_iterator(), data.as_numpy_iterator()
    seen = [next(first) for _ in range(4)]
    before = int(calls)

    second.restore(first.save())

    assert int(calls) == before
    assert sorted(seen + rest(second)) == list(range(1, 10))


def test_an_inner_dataset_resumes_with_the_values_that_it_was_made_of(tf):
    scale = tf.Variable(1)
    data = tf.data.Dataset.range(1).flat_map(lambda _: tf.data.Dataset.from_tensor_slices([1, 2, 3] * scale))
    iterator = data.as_numpy_iterator()
    next(iterator)
    state = iterator.save()
    scale.assign(10)

    iterator.restore(state)

    assert rest(iterator) == [2, 3]


def test_seeded_ops_in_branches_resume_whichever_runs_first(tf):
    def made():
        def draw(x):
            return tf.cond(x % 2 == 0, lambda: tf.random.uniform([]), lambda: tf.random.uniform([]) + 1)

        return tf.data.Dataset.range(7).map(draw).as_numpy_iterator()

    tf.random.set_seed(1)
    first, second = made(), made()
    tf.random.set_seed(None)
    next(first), next(first), next(first)

    second.restore(first.save())

    assert rest(second) == rest(first)


@pytest.mark.parametrize("keeps_segments", [True, False])
def test_a_pass_that_fills_a_cache_file_resumes(tf, tmp_path, keeps_segments):
    def made():
        return tf.data.Dataset.range(6).shuffle(6).cache(tmp_path / "cache")

    first = made().as_numpy_iterator()
    seen = [next(first), next(first)]
    state = first.save()
    next(first)
    del first
    for name in [] if keeps_segments else os.listdir(tmp_path):
        os.remove(tmp_path / name)
    second = made().as_numpy_iterator()

    second.restore(state)
    seen += rest(second)

    assert sorted(seen) == list(range(6))
    assert os.listdir(tmp_path) == ["cache.elements"] * keeps_segments
    assert not keeps_segments or rest(made()) == seen


@pytest.mark.parametrize(
    "other",
    ["R(9).batch(2)", "R(1, 9).shuffle(3).batch(2)", "R(9).shuffle(3)", "R(9).shuffle(3).batch(2).take(5)"],
)
def test_another_pipeline_refuses_the_state_and_stays_as_it_was(tf, tmp_path, other):
    state = built(tf, "R(9).shuffle(3).batch(2)", tmp_path).as_numpy_iterator().save()
    dataset = built(tf, other, tmp_path)
    iterator = dataset.as_numpy_iterator()
    next(iterator)

    with pytest.raises(tf.errors.FailedPreconditionError, match="it was saved with"):
        iterator.restore(state)
    assert len(rest(iterator)) == len(dataset) - 1


def test_a_damaged_state_and_a_file_that_has_shrunk_are_refused(tf, tmp_path):
    (tmp_path / "lines").write_text("one\ntwo\n")
    iterator = tf.data.TextLineDataset(tmp_path / "lines").as_numpy_iterator()
    next(iterator)
    state = iterator.save()
    (tmp_path / "lines").write_text("a\n")

    with pytest.raises(tf.errors.DataLossError, match="damaged"):
        iterator.restore(state[:1])
    iterator.restore(state)
    with pytest.raises(tf.errors.DataLossError, match="has changed"):
        next(iterator)


def test_a_running_generator_cannot_be_saved_and_goes_on(tf, tmp_path):
    iterator = iter(tf.data.Dataset.from_generator(lambda: range(9), tf.int32).prefetch(1))
    next(iterator)

    with pytest.raises(tf.errors.UnimplementedError, match="from_generator"):
        tf.train.Checkpoint(iterator=iterator).save(tmp_path / "checkpoint")
    assert rest(iterator) == list(range(1, 9))


def stored_pipeline(tf):
    """`stored/` has checkpoints of an iterator over this after three elements, one in each format."""
    data = tf.data.Dataset
    rows = data.range(1, 7).interleave(lambda n: data.range(n).map(lambda x: x + 10 * n), 2, 2)
    rows = rows.shuffle(4, seed=4).window(2).flat_map(lambda w: w.batch(2)).unbatch().cache().repeat(2)
    return data.zip(rows, data.counter()).map(tf.add, 2).take(24).batch(4).prefetch(1)


@pytest.mark.parametrize("name", ["position", "state3"])
@pytest.mark.parametrize("read_before", [0, 5])
def test_a_stored_checkpoint_opens(tf, tmp_path, name, read_before):
    tf.random.set_seed(None)
    shutil.copytree(STORED, tmp_path / "stored")
    iterator = iter(stored_pipeline(tf))
    for _ in range(read_before):
        next(iterator)

    tf.train.Checkpoint(iterator=iterator).read(tmp_path / "stored" / name).assert_consumed()

    assert rest(iterator) == rest(stored_pipeline(tf))[3:]


def test_an_inner_function_keeps_what_it_closed_over(tf):
    offset = tf.Variable(100, dtype=tf.int64)

    def inner(_):
        start = offset + 0
        return tf.data.Dataset.range(3).map(lambda x: x + start)

    dataset = tf.data.Dataset.range(1).flat_map(inner)
    first, second = dataset.as_numpy_iterator(), dataset.as_numpy_iterator()
    next(first)
    state = first.save()
    offset.assign(200)
    second.restore(state)

    assert list(second) == [101, 102]
