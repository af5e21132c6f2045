import collections
import copy

import pytest


def test_names_come_from_the_class_and_the_scopes(tf):
    class MyLSTMCell2(tf.Module):
        def __init__(self):
            super().__init__()
            with self.name_scope:
                self.inner = tf.Module(name="inner")

        @tf.Module.with_name_scope
        def build(self):
            with self.inner.name_scope:
                inner = tf.Variable(1, name="b")
            return tf.Variable(1, name="w"), inner

    cell = MyLSTMCell2()
    assert [v.name for v in cell.build()] == ["my_lstm_cell2/w:0", "my_lstm_cell2/inner/b:0"]
    assert tf.get_current_name_scope() == ""
    with pytest.raises(ValueError, match="identifier"):
        tf.Module(name="a/b")


def test_variables_come_once_by_sorted_names_and_own_first(tf):
    root, child = tf.Module(), tf.Module()
    a, b, c, d = (tf.Variable(i, trainable=i != 1) for i in range(4))
    root.z, root.child, root.nested = c, child, {"y": [b], "x": (a,)}
    child.w, child.shared, child.parent = d, a, root

    assert [int(v) for v in root.variables] == [0, 1, 2, 3]
    assert [int(v) for v in root.trainable_variables] == [0, 2, 3]
    assert [int(v) for v in root.non_trainable_variables] == [1]
    assert root.submodules == (child,)


def test_a_deep_copy_has_its_own_variables(tf):
    module = tf.Module()
    module.w = tf.Variable(1)
    copy.deepcopy(module).w.assign(2)
    assert module.w.numpy() == 1


def test_a_scope_ends_with_an_exception(tf):
    with pytest.raises(KeyError), tf.name_scope("a"), tf.name_scope("b") as prefix:
        raise KeyError
    assert (prefix, tf.get_current_name_scope()) == ("a/b/", "")


def test_devices_and_the_default_strategy_are_inert(tf):
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    with tf.device("/GPU:0"), tf.control_dependencies([tf.no_op()]), strategy.scope():
        assert tf.distribute.has_strategy()
        assert tf.distribute.get_replica_context() is None
        total = strategy.run(
            lambda x: tf.distribute.get_replica_context().all_reduce("SUM", x), (tf.constant([1.0, 3.0]),)
        )
    assert strategy.reduce("MEAN", total, axis=0) == 2
    assert not tf.distribute.has_strategy()
    assert tf.config.list_physical_devices("GPU") == []
    with pytest.raises(NotImplementedError, match="MirroredStrategy"):
        tf.distribute.ParameterServerStrategy()
    with pytest.raises(ValueError, match="no part of a device"):
        tf.device("the big one")


def test_a_named_tuple_of_specs_keeps_its_class(tf):
    step, module = collections.namedtuple("Step", "observation"), tf.Module()

    module.spec = step({"a": tf.TensorSpec([])})

    assert type(module.spec) is step
