import copy
import pickle
import typing

import pytest

from tf2jax_ctrl import tf as api


class Masked(api.experimental.BatchableExtensionType):
    values: api.Tensor
    mask: api.Tensor
    label: str = "plain"

    def __validate__(self):
        self.values.shape.assert_is_compatible_with(self.mask.shape)

    class Spec:
        @property
        def dtype(self):
            return self.values.dtype


class Tree(api.experimental.ExtensionType):
    weight: api.Tensor | None
    children: tuple["Tree", ...] = ()
    tags: typing.Mapping[str, api.Tensor] = {}
    dtype: api.DType = "int32"


def test_fields_are_converted_and_cannot_change(tf):
    tree = Tree(1.0, [Tree(None)], {"a": [1, 2]})
    assert isinstance(tree.weight, tf.Tensor) and tree.dtype is tf.int32
    assert tree.children[0].weight is None and tree.tags["a"].shape == [2]
    assert list(tf.experimental.extension_type.as_dict(tree)) == ["weight", "children", "tags", "dtype"]
    with pytest.raises(AttributeError, match="Cannot mutate"):
        tree.weight = 2.0
    with pytest.raises(TypeError):
        tree.tags["b"] = 1


def test_bad_values_and_bad_classes(tf):
    with pytest.raises(TypeError, match=r"Masked.label: expected 'str', got 3"):
        Masked([1], [True], 3)
    with pytest.raises(TypeError, match=r"children\[0\]"):
        Tree(1.0, [2])
    with pytest.raises(ValueError, match="incompatible"):
        Masked([1, 2], [True])
    base = (tf.experimental.ExtensionType,)
    with pytest.raises(TypeError, match="Unsupported type annotation"):
        type("Bad", base, {"__annotations__": {"x": list[int]}})
    with pytest.raises(ValueError, match="missing a type annotation"):
        type("Bad", base, {"x": 1})
    with pytest.raises(ValueError, match="reserved"):
        type("Bad", base, {"__annotations__": {"value_type": int}})


def test_own_constructor_and_inherited_fields(tf):
    class Toy(tf.experimental.ExtensionType):
        price: tf.Tensor

        def __init__(self, price, discount=0.0):
            self.price = price * (1 - discount)

    class Named(Toy):
        name: str

        def __init__(self, name):
            super().__init__(8.0, 0.5)
            self.name = name

    assert Named("ball").price.numpy() == 4
    assert repr(Named("ball")).endswith("numpy=4.0>, name='ball')")


def test_specs_join_batch_and_compare(tf):
    two, three = (tf.type_spec_from_value(Masked([1.0] * n, [True] * n)) for n in (2, 3))
    loose = Masked.Spec(tf.TensorSpec([None]), tf.TensorSpec([None], tf.bool), "plain")
    assert two.most_specific_common_supertype([three]) == loose and two.is_subtype_of(loose)
    assert loose.is_compatible_with(Masked([1.0], [True])) and not loose.is_compatible_with(tf.ones(1))
    assert not loose.is_compatible_with(Masked([1.0], [True], "other"))
    assert two._batch(5).mask.shape == [5, 2] and two._batch(5)._unbatch() == two and two.dtype is tf.float32
    assert len({two, three, pickle.loads(pickle.dumps(two))}) == 2


def test_nest_expands_values_and_specs(tf):
    tree = Tree(1.0, [Tree(2.0)], {"b": 4.0, "a": 3.0})
    assert [float(x) for x in tf.nest.flatten(tree, expand_composites=True)] == [1, 2, 3, 4]
    spec = tf.type_spec_from_value(tree)
    assert tf.nest.flatten(spec, expand_composites=True) == [tf.TensorSpec([])] * 4
    assert tf.nest.pack_sequence_as(spec, tf.nest.flatten(tree, True), True) == tree
    assert tf.nest.map_structure(tf.negative, tree, expand_composites=True).children[0].weight == -2


def test_equality_copies_and_pickles(tf):
    value = Masked([1.0, 2.0], [True, False])
    assert value == copy.deepcopy(value) == pickle.loads(pickle.dumps(value))
    assert value != Masked([1.0, 3.0], [True, False]) and value != Masked([1.0], [True])


def test_dispatch_for_one_op(tf):
    @tf.experimental.dispatch_for_api(tf.stack)
    def stack(values: list[Masked | tf.Tensor], axis=0):
        return "stacked", len(values), axis

    try:
        assert tf.stack([Masked(1, True), tf.ones([])], 1, name="n") == ("stacked", 2, 1)
        assert tf.stack([tf.ones([])]).shape == [1]
        with pytest.raises(ValueError, match="does not match"):
            tf.experimental.dispatch_for_api(tf.stack, {"values": Masked})(lambda items: None)
    finally:
        tf.experimental.unregister_dispatch_for(stack)
    with pytest.raises(ValueError):
        tf.stack([Masked(1, True)])


def test_dispatch_for_elementwise_ops(tf):
    @tf.experimental.dispatch_for_unary_elementwise_apis(Masked)
    def unary(op, x):
        return Masked(op(x.values), x.mask)

    @tf.experimental.dispatch_for_binary_elementwise_apis(Masked | tf.Tensor, Masked)
    def binary(op, x, y):
        return Masked(op(getattr(x, "values", x), y.values), y.mask)

    @tf.experimental.dispatch_for_binary_elementwise_assert_apis(Masked, Masked)
    def assertion(op, x, y):
        op(x.values[x.mask], y.values[y.mask])

    value = Masked([-1.0, 2.0], [True, False])
    try:
        assert tf.abs(value).values.numpy().tolist() == [1, 2]
        assert tf.cast(x=value, dtype=tf.int32).values.dtype is tf.int32
        assert (tf.constant(3.0) - value).values.numpy().tolist() == [4, 1]
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.debugging.assert_equal(value, tf.abs(value))
        with pytest.raises(ValueError, match="already been registered"):
            tf.experimental.dispatch_for_unary_elementwise_apis(Masked)(unary)
    finally:
        for handler in (unary, binary, assertion):
            tf.experimental.unregister_dispatch_for(handler)
    with pytest.raises(ValueError, match="was not registered"):
        tf.experimental.unregister_dispatch_for(unary)


def test_a_module_finds_variables_inside_composites(tf):
    module, rows = tf.Module(), tf.Variable([[1.0]])
    module.slices = [tf.IndexedSlices(rows, tf.constant([0]))]
    assert [id(v) for v in module.variables] == [id(rows)]
