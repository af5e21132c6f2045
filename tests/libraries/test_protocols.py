"""What libraries expect of tensors, containers and specs, beyond the public ops."""

import collections
import concurrent.futures
import copy
import pickle
import sys
import threading

import numpy as np
import pytest

Pair = collections.namedtuple("Pair", "weights other")


def test_bytes_are_the_elements_memory(tf):
    assert bytes(tf.constant([1, 2], tf.int16)) == np.int16([1, 2]).tobytes()
    assert bytes(tf.transpose([[1, 2], [3, 4]])) == np.int32([1, 3, 2, 4]).tobytes()
    if sys.version_info >= (3, 12):
        assert memoryview(tf.constant([1.0])).readonly


def test_nothing_that_is_handed_out_can_change_a_tensor(tf):
    x = tf.constant([1.0, 2.0])
    dlpack, theirs = tf.experimental.dlpack, np.from_dlpack(x)

    assert not np.shares_memory(theirs, x._numpy()) and not x._numpy().flags.writeable
    assert theirs.tolist() == dlpack.from_dlpack(dlpack.to_dlpack(x)).numpy().tolist() == [1.0, 2.0]


@pytest.mark.parametrize("make", [tuple, Pair._make])
def test_a_tuple_of_modules_is_a_data_structure_and_still_a_tuple(tf, make):
    owner, inner = tf.Module(), tf.Module()
    inner.v = tf.Variable(1.0)
    owner.parts = plain = make([inner, 3])

    assert isinstance(owner.parts, tf.__internal__.tracking.TrackableDataStructure)
    assert owner.parts == plain and isinstance(owner.parts, type(plain))
    tf.nest.assert_same_structure(owner.parts, plain)
    for twin in (owner, copy.deepcopy(owner), pickle.loads(pickle.dumps(owner))):
        assert [v.numpy() for v in twin.parts.trainable_weights] == [1.0]


def test_a_tracked_list_lets_an_array_take_over_arithmetic(tf):
    owner = tf.Module()
    owner.means = [1.0, 2.0]

    assert (owner.means * np.ones(2) + (owner.means + np.ones(2))).tolist() == [3.0, 5.0]
    assert owner.means + owner.means == owner.means * 2 == [1.0, 2.0, 1.0, 2.0]


def test_a_bounded_spec_keeps_its_bounds(tf):
    Bounded = tf.python.framework.tensor_spec.BoundedTensorSpec
    spec = Bounded([2], tf.int32, 0, [3, 4], "action")

    assert pickle.loads(pickle.dumps(spec)) == Bounded.from_spec(spec) == spec != Bounded([2], tf.int32, 0, 3)
    assert spec._without_tensor_names().maximum.tolist() == [3, 4]
    with pytest.raises(ValueError, match="maximum"):
        Bounded([2], tf.int32, 0, [1, 2, 3])


def test_a_tape_says_what_it_follows(tf):
    asks, x = tf.python.eager.record.should_record_backprop, tf.constant(1.0)

    with tf.GradientTape() as tape:
        tape.watch(x)
        assert asks([x * 2]) and not asks([tf.constant(1.0)])
    assert not asks([x])


def test_a_critical_section_holds_other_threads_back(tf):
    section, order = tf.CriticalSection(), []
    other = threading.Thread(target=section.execute, args=[lambda: order.append("other")])

    def first():
        other.start()
        other.join(0.05)
        order.append("first")
        with pytest.raises(ValueError, match="deadlock"):
            section.execute(list)

    section.execute(first)
    other.join()

    assert order == ["first", "other"]


def test_a_critical_section_in_a_function_loses_no_update(tf):
    section, total = tf.CriticalSection(), tf.Variable(0)

    def slowly(value):
        threading.Event().wait(0.002)
        return value + np.int32(1)

    @tf.function
    def add_one():
        section.execute(lambda: total.assign(tf.numpy_function(slowly, [total], tf.int32), read_value=False))

    add_one()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: add_one(), range(12)))

    assert total.numpy() == 13


def test_the_global_step_is_made_once(tf):
    v1 = tf.compat.v1
    v1.reset_default_graph()
    assert v1.train.get_global_step() is None

    with tf.compat.forward_compatibility_horizon(2030, 1, 1):
        step = v1.train.get_or_create_global_step()

    assert step is v1.train.get_global_step() is v1.train.get_or_create_global_step()
    assert (step.dtype, int(step), bool(v1.is_variable_initialized(step))) == (tf.int64, 0, True)
    assert v1.resource_variables_enabled()


def test_an_eager_graph_numbers_the_names_that_it_gives(tf):
    graph = tf.compat.v1.get_default_graph()

    assert graph.unique_name("slot") != graph.unique_name("slot")


def test_there_is_one_global_step_until_the_graph_is_reset(tf):
    v1 = tf.compat.v1

    v1.train.get_or_create_global_step().assign_add(2)

    assert v1.train.get_or_create_global_step().numpy() == 2
    v1.reset_default_graph()
    assert v1.train.get_global_step() is None


def test_a_v1_variable_goes_through_the_creators(tf):
    with tf.variable_creator_scope(lambda make, **options: options):
        options = tf.compat.v1.Variable(1.0, collections=[], name="v")

    assert options["name"] == "v" and "collections" not in options


def test_objects_that_are_loaded_into_get_the_saved_values_and_keep_their_options(tf, tmp_path):
    def made(keys, value):
        owner = tf.Module()
        owner.v = tf.Variable(value)
        owner.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, [5]), default_value=7
        )
        return owner

    tf.saved_model.save(made(["saved"], 2.0), tmp_path)
    own = made(["own"], 0.0)
    given = {"root": (own, setattr), "root.v": (own.v, setattr), "root.table": (own.table, setattr)}

    assert tf.__internal__.saved_model.load_partial(tmp_path, given)["root"] is own
    assert own.v.numpy() == 2.0 and own.table[tf.constant(["saved", "own"])].numpy().tolist() == [5, 7]


def test_weighted_losses(tf):
    losses = tf.compat.v1.losses
    labels, predictions, weights = [0.0, 0.0, 0.0], [0.5, 3.0, 9.0], [2.0, 1.0, 0.0]

    found = [losses.huber_loss(labels, predictions, weights, reduction=r) for r in losses.Reduction.all()]

    np.testing.assert_allclose(found[0], [0.25, 2.5, 0])
    np.testing.assert_allclose(found[1:], [2.75, 2.75 / 3, 2.75 / 3, 2.75 / 2])


def test_a_sparse_update_refuses_a_repeated_row(tf):
    var, accum = tf.Variable([1.0, 1.0]), tf.Variable([0.0, 0.0])

    with pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        tf.raw_ops.ResourceSparseApplyKerasMomentum(
            var=var.handle, accum=accum.handle, lr=1.0, grad=[1.0, 1.0], indices=[0, 0], momentum=0.0
        )
    assert var.numpy().tolist() == [1.0, 1.0]


def test_a_return_that_a_constant_passes_by(tf):
    @tf.function
    def twice(x):
        def batch_size():
            try:
                if tf.size(x) > 2:
                    return tf.size(x) // 2
            except ValueError:
                pass
            return None

        return x * (batch_size() or 2)

    assert twice(tf.ones(2)).numpy().tolist() == [2.0, 2.0]


@pytest.mark.parametrize(
    ("encoding", "text", "codes", "starts"),
    [
        ("Shift_JIS", b"\x87\x40\xffa", [0x2460, 0xFFFD, 97], [0, 2, 3]),
        ("Big5", b"\xf9\xd6", [30849], [0]),
        ("GBK", b"\x80a", [0x20AC, 97], [0, 1]),
        ("EUC-JP", b"\xa1\xc1a", [0xFF5E, 97], [0, 2]),
    ],
)
def test_an_encodings_name_means_icus_table(tf, encoding, text, codes, starts):
    found = tf.strings.unicode_decode_with_offsets(text, encoding)

    assert [x.numpy().tolist() for x in found] == [codes, starts]
