"""Errors show the user's frames and public class names."""

import importlib
import pickle
import pkgutil
import traceback

import pytest

import tf2jax_ctrl
from tf2jax_ctrl._base import _errors


def wrong(tf):
    return tf.ones([2, 3]) @ tf.ones([2, 3])


def in_a_loop(tf):
    for _ in tf.range(2):
        wrong(tf)


CALLS = {
    "op": lambda tf: tf.reshape(tf.ones(3), [2]),
    "operator": wrong,
    "function": lambda tf: tf.function(in_a_loop)(tf),
    "concrete": lambda tf: tf.function(lambda: wrong(tf)).get_concrete_function()(),
    "while_loop": lambda tf: tf.while_loop(lambda i: i < 2, lambda i: [i + wrong(tf)], [0.0]),
    "scan": lambda tf: tf.scan(lambda a, x: wrong(tf), tf.ones(3)),
    "cond": lambda tf: tf.cond(tf.constant(True), lambda: wrong(tf), lambda: 0),
    "vectorized_map": lambda tf: tf.vectorized_map(lambda x: wrong(tf), tf.ones(3)),
    "run time": lambda tf: tf.function(lambda i: tf.gather([1, 2], i))(tf.constant(5)),
}


def raised(call, *args):
    with pytest.raises(Exception) as caught:
        call(*args)
    return caught.value


@pytest.mark.parametrize("name", CALLS)
def test_a_traceback_has_the_users_frames_alone(tf, name):
    error = raised(CALLS[name], tf)
    text = "".join(traceback.format_exception(error))

    assert {line.split('"')[1] for line in text.splitlines() if line.startswith("  File")} == {__file__}
    assert ("in wrong" in text) == (name not in ("op", "run time"))
    assert text.splitlines()[-1].startswith(("tf2jax_ctrl.tf.errors.InvalidArgumentError:", "ValueError:"))


def test_filtering_can_be_turned_off(tf):
    tf.debugging.disable_traceback_filtering()
    try:
        files = {frame.filename for frame in traceback.extract_tb(raised(wrong, tf).__traceback__)}
    finally:
        tf.debugging.enable_traceback_filtering()

    assert any(file.endswith("products.py") for file in files)


def test_the_users_own_error_and_its_cause_are_kept(tf):
    def body(x):
        try:
            return {}["key"]
        except KeyError as error:
            raise ZeroDivisionError("mine") from error

    error = raised(tf.function(body), 1.0)

    assert [frame.name for frame in traceback.extract_tb(error.__traceback__)] == ["raised", "body"]
    assert isinstance(error.__cause__, KeyError)


def test_an_error_with_several_classes_survives_pickling(tf):
    error = raised(tf.function(lambda: wrong(tf)))

    again = pickle.loads(pickle.dumps(error))

    assert type(again) is type(error) and str(again) == str(error)


def test_no_error_of_a_public_kind_has_a_private_name():
    root = tf2jax_ctrl.__path__
    names = [
        m.name for m in pkgutil.walk_packages(root, "tf2jax_ctrl.") if m.name.startswith("tf2jax_ctrl._")
    ]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    classes = {
        c for m in modules for c in vars(m).values() if isinstance(c, type) and issubclass(c, Exception)
    }

    # What derives from Exception itself is a signal between two parts of the package.
    classes.remove(_errors.InaccessibleTensorError)  # TensorFlow raises that name, and does not export it
    assert [
        c for c in classes if c.__module__.startswith("tf2jax_ctrl._") and c.__base__ is not Exception
    ] == []


@pytest.mark.jax_only
def test_a_function_with_no_source_is_told_so(tf):
    names = {}
    exec("def sign(x):\n    if x > 0:\n        return 1\n    return -1", names)

    with pytest.warns(UserWarning), pytest.raises(TypeError, match="sign: it has no source code.*in a file"):
        tf.function(names["sign"])(tf.constant(1))
