"""Which objects a checkpoint holds, when their values come back, and the manager. As in TensorFlow."""

import collections
import copy
import gc
import json
import os
import pickle
import signal
import time

import jax
import pytest

from tf2jax_ctrl import tf as plain_tf


def keys(tf, prefix):
    return [key.split("/.ATTRIBUTES")[0] for key, _ in tf.train.list_variables(prefix) if key[0] != "_"]


def saved(tf, tmp_path, **objects):
    return tf.train.Checkpoint(**objects).save(tmp_path / "ckpt")


def test_values_wait_for_attributes_and_items(tf, tmp_path):
    V = tf.Variable
    path = saved(tf, tmp_path, a=V(1), items=[V(2), V(3), V(4)], named={"x": V(5), "y": [V(6)]})
    checkpoint = tf.train.Checkpoint(items=[])
    status = checkpoint.restore(path).assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="items/0"):
        status.assert_consumed()

    checkpoint.a, checkpoint.named = V(0), {}
    checkpoint.items.append(V(0))
    checkpoint.items += [V(0), None]
    checkpoint.items[2] = V(0)
    checkpoint.named.update(x=V(0))
    checkpoint.named.setdefault("y", []).append(V(0))

    found = tf.nest.flatten([checkpoint.a, checkpoint.items, checkpoint.named])
    assert list(map(int, found)) == [1, 2, 3, 4, 5, 6]
    status.assert_consumed()


def test_a_variable_made_in_a_function_is_restored_before_it_is_read(tf, tmp_path):
    class Lazy(tf.Module):
        w = None

        @tf.function
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(1.0)
            return self.w * x

    lazy = Lazy()
    tf.train.Checkpoint(m=lazy).restore(saved(tf, tmp_path, m={"w": tf.Variable(5.0)}))
    assert lazy(tf.constant(2.0)) == 10


def test_the_newest_restore_wins_even_after_its_files_are_gone(tf, tmp_path):
    checkpoint = tf.train.Checkpoint()
    for value in (1, 2):
        checkpoint.read(saved(tf, tmp_path / str(value), w=tf.Variable(value))).expect_partial()
    for path in tmp_path.glob("*/ckpt*"):
        path.unlink()
    checkpoint.w = tf.Variable(0)
    assert checkpoint.w.numpy() == 2


def test_a_value_that_does_not_fit_changes_nothing(tf, tmp_path):
    path, a = saved(tf, tmp_path, a=tf.Variable(1), b=tf.Variable([1.0, 2.0])), tf.Variable(0)
    with pytest.raises(ValueError, match=r"b/\.ATTRIBUTES.*shape"):
        tf.train.Checkpoint(a=a, b=tf.Variable([1.0])).restore(path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="float32.*int32"):
        tf.train.Checkpoint(a=a, b=tf.Variable([1, 2])).restore(path)
    assert a.numpy() == 0


def test_an_object_that_refuses_its_value_leaves_variables_as_they_were(tf, tmp_path):
    class Fussy(tf.train.experimental.PythonState):
        def serialize(self):
            return ""

        def deserialize(self, string_value):
            raise RuntimeError("refused")

    path, a = saved(tf, tmp_path, a=tf.Variable(1), b=Fussy()), tf.Variable(0)
    with pytest.raises(RuntimeError, match="refused"):
        tf.train.Checkpoint(a=a, b=Fussy()).restore(path)
    assert a.numpy() == 0


def test_ctrl_c_does_not_stop_a_restore_half_way(tf, tmp_path):
    class Interrupting(tf.Variable):
        def _restore_from_tensors(self, restored_tensors):
            super()._restore_from_tensors(restored_tensors)
            signal.raise_signal(signal.SIGINT)

    path, a, b = saved(tf, tmp_path, a=tf.Variable(1), b=tf.Variable(2)), Interrupting(0), tf.Variable(0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tf.train.Checkpoint(a=a, b=b).restore(path)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (a.numpy(), b.numpy()) == (1, 2)


def test_tied_weights_keep_the_first_saved_value(tf, tmp_path):
    path, tied = saved(tf, tmp_path, embedding=tf.Variable(3), head=tf.Variable(4)), tf.Variable(0)
    tf.train.Checkpoint(embedding=tied, head=tied).restore(path)
    assert tied.numpy() == 3


def test_the_assertions_name_what_did_not_match(tf, tmp_path):
    path = saved(tf, tmp_path, a=tf.Variable(1))
    status = tf.train.Checkpoint(other=tf.Variable(0)).read(path).expect_partial()
    with pytest.raises(AssertionError, match="other"):
        status.assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="Nothing except the root"):
        status.assert_nontrivial_match()
    with pytest.raises(AssertionError, match="save_path=None"):
        tf.train.Checkpoint().restore(None).assert_consumed()


@pytest.mark.parametrize("expected", [False, True])
def test_unused_values_are_reported_unless_they_are_expected(expected, tmp_path, caplog):
    gc.collect()
    caplog.clear()
    status = plain_tf.train.Checkpoint().restore(saved(plain_tf, tmp_path, lost=plain_tf.Variable(1)))
    if expected:
        status.expect_partial()
    del status
    gc.collect()
    assert ("lost/" in caplog.text) != expected


def test_what_cannot_be_saved_is_refused(tf, tmp_path):
    with pytest.raises(ValueError, match="step is a int"):
        tf.train.Checkpoint(step=1)
    with pytest.raises(ValueError, match="strings as the keys"):
        saved(tf, tmp_path, a={1: tf.Variable(1)})
    with pytest.raises(NotImplementedError, match="Checkpoint.write"):
        tf.function(tf.train.Checkpoint().save)(str(tmp_path / "ckpt"))
    assert os.listdir(tmp_path) == []


def test_write_in_a_function_saves_the_values_of_that_moment(tf, tmp_path):
    checkpoint = tf.train.Checkpoint(w=tf.Variable(0))

    @tf.function
    def step():
        checkpoint.w.assign_add(1)
        path = checkpoint.write(tmp_path / "ckpt")
        checkpoint.w.assign_add(10)
        return path

    step()
    assert tf.train.load_variable(step(), "w/.ATTRIBUTES/VARIABLE_VALUE") == 12


def test_a_tracked_container_shares_its_original_and_acts_like_it(tf, tmp_path):
    module, items, named = tf.Module(), [3], collections.OrderedDict(b=[1], a=2)
    module.items, module.named, module.hidden = items, named, module._no_dependency([tf.Variable(0)])
    items.append(tf.Variable(1))
    module.items.insert(0, 4)
    module.named.move_to_end("b")
    module.gone = tf.Variable(0)
    del module.gone

    assert keys(tf, saved(tf, tmp_path, m=module)) == ["m/items/2", "save_counter"]
    assert items[:2] == module.items[:2] == [4, 3] and [0] + module.items == [0, *items]
    assert json.dumps(module.named) == json.dumps(named) == '{"a": 2, "b": [1]}'
    assert isinstance(module.named, collections.OrderedDict) and {**module.named} == named == module.named
    assert module.items.trainable_variables[0] is items[2]
    assert jax.tree.map(abs, module.named) == tf.nest.map_structure(abs, module.named) == named


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_tracks_its_own_variables(clone, tf, tmp_path):
    module = tf.Module()
    module.parts = [{"w": tf.Variable(1)}, (tf.Variable(2), module)]
    twin = clone(module)
    module.parts[0]["w"].assign(3)
    tf.train.Checkpoint(m=twin).restore(saved(tf, tmp_path, m=module)).assert_consumed()
    assert list(map(int, twin.variables)) == [3, 2]


def test_a_module_from_an_old_pickle_is_tracked(tf, tmp_path):
    module = object.__new__(tf.Module)
    vars(module).update(w=[tf.Variable(1)])
    assert keys(tf, saved(tf, tmp_path, m=module)) == ["m/w/0", "save_counter"]


def test_a_generator_goes_on_from_where_it_was_saved(tf, tmp_path):
    generator, other = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(2)
    generator.normal([3])
    tf.train.Checkpoint(g=other).restore(saved(tf, tmp_path, g=generator))
    assert other.normal([]) == generator.normal([])


def test_views_compare_a_checkpoint_with_objects(tf, tmp_path):
    view = tf.train.CheckpointView(saved(tf, tmp_path, a=tf.Variable(1), b=tf.Variable(2)))
    root = tf.train.Checkpoint(a=tf.Variable(0), c=tf.Variable(0))
    matched, only_saved, only_here = view.diff(root)
    assert (list(matched), only_saved) == ([0, 1], [2, 3]) and only_here[0] is root.c
    assert len(tf.train.TrackableView(root).descendants()) == 3


def names(paths):
    return [path and os.path.basename(path) for path in paths]


def test_a_manager_keeps_the_newest_and_another_carries_on(tf, tmp_path, monkeypatch):
    def manager():
        checkpoint = tf.train.Checkpoint(w=tf.Variable(0))
        return tf.train.CheckpointManager(checkpoint, "run", 2, init_fn=lambda: checkpoint.w.assign(7))

    monkeypatch.chdir(tmp_path)
    first, heard = manager(), []
    assert first.restore_or_initialize() is None
    for _ in range(3):
        first.save(options=tf.train.CheckpointOptions(experimental_write_callbacks=[heard.append]))
    second = manager()

    assert second.restore_or_initialize() == heard[-1] == "run/ckpt-3" and second.checkpoint.w.numpy() == 7
    assert (second.save(), second.save(tf.constant(50))) == ("run/ckpt-4", "run/ckpt-50")
    assert second.checkpoints == ["run/ckpt-4", "run/ckpt-50"] and len(os.listdir("run")) == 5
    assert list(tf.train.checkpoints_iterator("run", timeout=0)) == ["run/ckpt-50"]


def test_a_manager_waits_for_its_interval(tf, tmp_path):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(), tmp_path, None, step_counter=step, checkpoint_interval=3
    )
    paths = [manager.save() for _ in range(5) if step.assign_add(1)]
    paths += [manager.save(check_interval=False) for _ in range(2)]
    assert names(paths) == ["ckpt-1", None, None, "ckpt-2", None, "ckpt-3", None]


def test_a_manager_spares_one_checkpoint_every_so_many_hours(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    manager = plain_tf.train.CheckpointManager(plain_tf.train.Checkpoint(), tmp_path, 1, 1)
    for _ in range(6):
        clock[0] += 1800
        manager.save()
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-2", "ckpt-4", "ckpt-6"]


def test_a_moving_average(tf):
    w, average = tf.Variable(1.0), tf.train.ExponentialMovingAverage(0.9, num_updates=3)
    update = tf.function(lambda: average.apply([w]))
    update()
    w.assign(3.0)
    update()
    assert average.average(w).numpy() == pytest.approx(1 + 2 * (1 - 4 / 13))


def test_a_views_descendants_follow_its_own_children(tf):
    root, extra = tf.Module(), tf.Module()

    class WithExtra(tf.train.TrackableView):
        @classmethod
        def children(cls, obj, save_type="checkpoint", **kwargs):
            return {"extra": extra} if obj is root else {}

    assert WithExtra(root).descendants() == [root, extra]


def test_a_restore_asks_for_a_child_that_is_made_on_demand(tf, tmp_path):
    class OnDemand(tf.Module):
        def _lookup_dependency(self, name, cached_dependencies=None):
            setattr(self, name, tf.Variable(0.0))
            return getattr(self, name)

    path = tf.train.Checkpoint(store={"x": tf.Variable(3.0)}).write(tmp_path / "c")
    store = OnDemand()

    tf.train.Checkpoint(store=store).read(path).assert_consumed()

    assert store.x.numpy() == 3
