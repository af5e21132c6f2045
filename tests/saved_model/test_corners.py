"""Saving and loading where a shortcut would lose a number, a file or a boundary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tf2jax_ctrl import tf, use_backend


@pytest.fixture(autouse=True)
def on_numpy():
    with use_backend("numpy"):
        yield


def reloaded(folder, fn, x, **attributes):
    root = tf.Module()
    for name, value in {"f": tf.function(fn, [tf.TensorSpec.from_tensor(x)]), **attributes}.items():
        setattr(root, name, value)
    tf.saved_model.save(root, folder)
    return tf.saved_model.load(folder).f


def slope(fn):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x)
        return tape.gradient(y, x)

    return gradient


def cross_entropy(x):
    return tf.nn.sparse_softmax_cross_entropy_with_logits([0], tf.reshape(x, [1, 3]))


def grown(x):
    return tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x).write(3, 5.0).stack() ** 2


@pytest.mark.parametrize(
    "fn",
    [
        slope(lambda x: tf.reduce_sum(slope(cross_entropy)(x) ** 2)),
        slope(grown),
        slope(lambda x: tf.sort(x) * [1.0, 2.0, 3.0]),
        slope(lambda x: tf.math.xlogy(x, 2.0)),
        lambda x: tf.nn.sigmoid_cross_entropy_with_logits(tf.ones(3), x + 14),
    ],
)
def test_a_written_function_gives_the_eager_numbers(tmp_path, fn):
    x = tf.constant([0.0, 0.0, 1.0])

    assert_allclose(reloaded(tmp_path, fn, x)(x), tf.function(fn)(x), rtol=1e-4)


def test_a_string_that_reads_like_an_asset_stays_a_string(tmp_path):
    (path := tmp_path / "words").write_text("cat")
    asset, name = tf.saved_model.Asset(path), tf.constant(str(path))

    def read(x):
        return tf.equal(str(path), x), tf.io.read_file(asset)

    function = reloaded(tmp_path / "model", read, name, asset=asset)

    assert [x.numpy() for x in function(name)] == [True, b"cat"]


def test_saving_again_keeps_a_folder_named_debug(tmp_path):
    (tmp_path / "debug").mkdir()
    (notes := tmp_path / "debug" / "notes").write_text("mine")

    tf.saved_model.save(tf.Module(), tmp_path)

    assert notes.read_text() == "mine"


def test_a_name_cannot_leave_by_going_up_from_a_link(tmp_path):
    (tmp_path / "outside" / "inner").mkdir(parents=True)
    (tmp_path / "outside" / "secret").write_text("secret")
    read = reloaded(tmp_path / "model", tf.io.read_file, tf.constant(""))
    (tmp_path / "model" / "link").symlink_to(tmp_path / "outside" / "inner")

    with pytest.raises(tf.errors.PermissionDeniedError):
        read(f"{tmp_path}/model/link/../secret")


def test_a_saved_dataset_and_a_saved_model_share_a_process(tmp_path):
    tf.data.Dataset.range(2).save(str(tmp_path / "data"))
    tf.saved_model.save(tf.Module(), tmp_path / "model")

    assert np.array(list(tf.data.Dataset.load(str(tmp_path / "data")))).tolist() == [0, 1]
