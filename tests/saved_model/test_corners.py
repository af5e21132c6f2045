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


def test_a_signature_takes_other_sizes_but_no_other_rank(tmp_path):
    reloaded(tmp_path, lambda x: tf.reduce_sum(x, 1), tf.ones([2, 3]))
    serve = tf.saved_model.load(tmp_path).signatures["serving_default"]

    assert serve(tf.ones([3, 5]))["output_0"].numpy().tolist() == [5, 5, 5]
    with pytest.raises(TypeError, match="x must be"):
        serve(tf.ones([2, 3, 1]))


def test_children_that_only_a_saved_model_asks_for_are_saved(tmp_path):
    class Lazy(tf.Module):
        def __init__(self):
            vars(self)["hidden"] = [tf.Variable(3.0)]  # as Keras keeps a list of layers

        def _trackable_children(self, save_type="checkpoint", **kwargs):
            return {"hidden": list(self.hidden)} if save_type == "savedmodel" else {}

    lazy = Lazy()

    assert reloaded(tmp_path, lambda x: x * lazy.hidden[0], tf.constant(2.0), inner=lazy)(2.0) == 6


def test_an_extension_type_with_a_name_is_an_argument_and_a_result(tmp_path):
    class Masked(tf.experimental.ExtensionType):
        __name__ = "tests.Masked"
        values: tf.Tensor
        label: str

    root = tf.Module()
    root.f = tf.function(lambda x: Masked(2 * x.values, x.label + "!"))
    root.f.get_concrete_function(Masked([1.0], "a"))
    tf.saved_model.save(root, tmp_path)

    assert tf.saved_model.load(tmp_path).f(Masked([3.0], "a")) == Masked([6.0], "a!")


def test_a_spec_keeps_its_bounds():
    coder = tf.python.saved_model.nested_structure_coder
    spec = tf.python.framework.tensor_spec.BoundedTensorSpec([2], tf.int64, 0, [3, 4], "action")

    assert coder.decode_proto(coder.encode_structure({"a": spec})) == {"a": spec}


def test_a_save_needs_no_working_directory(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()

    assert reloaded(tmp_path / "model", lambda x: x + 1, tf.constant(1.0))(1.0) == 2
