"""What a dataset keeps: caches, saved elements, and options."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest


def values(dataset):
    return [element.tolist() for element in dataset.as_numpy_iterator()]


def counted(tf, passes):
    """Three elements of unknown count, each pass of which is noted."""

    def generator():
        passes.append(None)
        yield from range(3)

    return tf.data.Dataset.from_generator(generator, output_signature=tf.TensorSpec([], tf.int32))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_cache_keeps_only_a_complete_pass(tf, tmp_path, in_file):
    passes = []
    data = counted(tf, passes).cache(tmp_path / "cache" if in_file else "")

    assert values(data.take(2)) == [0, 1]
    gc.collect()
    assert os.listdir(tmp_path) == []
    assert values(data) == values(data) == [0, 1, 2]
    assert len(passes) == 2


def test_a_cache_file_that_is_damaged_or_of_another_dataset_is_refused(tf, tmp_path):
    values(tf.data.Dataset.range(3).cache(tmp_path / "cache"))

    with pytest.raises(tf.errors.InvalidArgumentError, match="another dataset"):
        values(tf.data.Dataset.range(4).batch(2).cache(tmp_path / "cache"))
    file = tmp_path / "cache.elements"
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(tf.errors.DataLossError, match="cache.elements"):
        values(tf.data.Dataset.range(3).cache(tmp_path / "cache"))


def test_a_failed_save_leaves_the_last_one_whole(tf, tmp_path):
    tf.data.Dataset.range(3).save(tmp_path)
    files = sorted(tmp_path.rglob("*"))

    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.data.Dataset.range(5).map(lambda i: tf.gather([1.0, 2.0], i)).save(tmp_path)

    assert sorted(tmp_path.rglob("*")) == files
    assert values(tf.data.Dataset.load(tmp_path)) == [0, 1, 2]


def test_a_dataset_that_tensorflow_saved_is_loaded(tf):
    # Dataset.range(4).map(lambda i: {"row": tf.range(i), "pair": (i, "text")}), in two shards.
    data = tf.data.Dataset.load(Path(__file__).with_name("saved"))

    assert data.element_spec["row"] == tf.TensorSpec([None], tf.int64)
    found = [(x["row"].tolist(), *x["pair"]) for x in data.as_numpy_iterator()]
    assert found == [(list(range(i)), i, b"text") for i in range(4)]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_cache_never_commits_a_pass_that_failed(tf, tmp_path, in_file):
    breaks_at = [2]

    def generator():
        for n in range(4):
            yield n // (n not in breaks_at)

    source = tf.data.Dataset.from_generator(generator, output_signature=tf.TensorSpec([], tf.int32))
    data = source.cache(tmp_path / "cache" if in_file else "")

    assert values(data.ignore_errors()) == [0, 1]
    assert os.listdir(tmp_path) == []
    breaks_at.clear()
    assert values(data) == [0, 1, 2, 3]


def test_a_cache_does_not_trust_an_asserted_length(tf):
    data = counted(tf, []).apply(tf.data.experimental.assert_cardinality(2)).cache()

    for _ in range(2):
        with pytest.raises(tf.errors.FailedPreconditionError):
            values(data)


def test_zip_completes_the_cache_of_each_side(tf):
    passes = []
    data = tf.data.Dataset.zip(counted(tf, passes).cache(), counted(tf, passes).cache())

    assert list(data.as_numpy_iterator()) == list(data.as_numpy_iterator())
    assert len(passes) == 2


def test_a_complete_cache_removes_what_killed_runs_left(tf, tmp_path):
    for name in ("cache.elements.0123abcd.partial", "other.elements.0123abcd.partial"):
        (tmp_path / name).write_bytes(b"left")

    values(tf.data.Dataset.range(3).cache(tmp_path / "cache"))

    assert sorted(os.listdir(tmp_path)) == ["cache.elements", "other.elements.0123abcd.partial"]


def test_a_long_chain_of_concatenations_is_read(tf):
    one = whole = tf.data.Dataset.range(1)
    for _ in range(1100):
        whole = whole.concatenate(one)

    assert len(values(whole)) == 1101


def test_a_shuffled_dataset_repeats_past_an_empty_pass_but_not_for_ever(tf):
    lengths = iter([2, 0, 3])
    source = tf.data.Dataset.from_generator(lambda: range(next(lengths, 0)), tf.int64)
    iterator = source.shuffle(4).repeat().as_numpy_iterator()

    assert sorted(next(iterator) for _ in range(5)) == [0, 0, 1, 1, 2]
    with pytest.raises(tf.errors.FailedPreconditionError, match="starts anew"):
        next(iterator)


def test_a_dataset_does_not_see_later_changes_to_its_array(tf):
    array = np.arange(3)
    data = tf.data.Dataset.from_tensor_slices(array)
    array[:] = 9

    assert values(data) == [0, 1, 2]


def test_unseeded_shuffles_differ_between_passes_and_between_inner_datasets(tf):
    tf.random.set_seed(None)
    data = tf.data.Dataset.range(2).flat_map(lambda _: tf.data.Dataset.range(30).shuffle(30).batch(30))

    assert len({tuple(order) for order in values(data) + values(data)}) == 4


def test_options_merge_along_a_pipeline_and_the_later_one_wins(tf):
    first, second = tf.data.Options(), tf.data.Options()
    first.deterministic, first.threading.private_threadpool_size = False, 3
    second.experimental_deterministic = True
    second.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA

    data = tf.data.Dataset.range(3).with_options(first).batch(2).with_options(second).take(1)
    first.threading.private_threadpool_size = 9
    options = data.options()

    assert (options.deterministic, options.threading.private_threadpool_size) == (True, 3)
    assert options.experimental_distribute.auto_shard_policy == 2
    assert options.autotune.enabled is None
    assert tf.data.Dataset.range(3).options() == tf.data.Options() != options


def test_a_misspelt_mistyped_or_frozen_option_is_refused(tf):
    with pytest.raises(AttributeError, match="no option 'determinism'"):
        tf.data.Options().determinism = True
    with pytest.raises(TypeError, match="takes a bool"):
        tf.data.Options().deterministic = "yes"
    with pytest.raises(ValueError, match="with_options"):
        tf.data.Dataset.range(1).options().threading.private_threadpool_size = 1


def test_a_faulty_csv_row_is_named_with_its_file(tf, tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"a,b\r\n1,2\r\n3,x\r\n")

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"rows.csv, record 3: field 1: b'x'"):
        list(tf.data.experimental.CsvDataset(tmp_path / "rows.csv", [0, 0], header=True))
