"""Any class with a spec, with `__tf_flatten__` or with a conversion passes through every loop and branch."""

import dataclasses

import pytest
from numpy.testing import assert_array_equal

from tf2jax_ctrl import tf

Composite = tf.__internal__.CompositeTensor


class Weighted(Composite):
    def __init__(self, values, weight, unit):
        self.values, self.weight, self.unit = values, weight, unit

    @property
    def _type_spec(self):
        return WeightedSpec(self.values.shape, self.unit)


class WeightedSpec(tf.TypeSpec):
    value_type = Weighted

    def __init__(self, shape, unit):
        self.shape, self.unit = tf.TensorShape(shape), unit

    def _serialize(self):
        return self.shape, self.unit

    @property
    def _component_specs(self):
        return {"values": tf.TensorSpec(self.shape), "weight": tf.TensorSpec([])}

    def _to_components(self, value):
        return {"values": value.values, "weight": value.weight}

    def _from_components(self, parts):
        return Weighted(parts["values"], parts["weight"], self.unit)


@dataclasses.dataclass
class Flattened:
    values: object
    weight: object
    unit: object

    def __tf_flatten__(self):
        return [self.unit], (self.values, self.weight)

    @classmethod
    def __tf_unflatten__(cls, static, tensors):
        return cls(*tensors, *static)


def step(state, x):
    return type(state)(state.values + x * state.weight, state.weight, state.unit)


def with_for(state, xs):
    for x in xs:
        if x > 0:
            state = step(state, x)
    return state


ROUTES = {
    "while_loop": lambda s, xs: tf.while_loop(
        lambda i, _: i < 2, lambda i, s: (i + 1, step(s, xs[i])), (0, s)
    )[1],
    "foldl": lambda s, xs: tf.foldl(step, xs, s),
    "foldr": lambda s, xs: tf.foldr(step, xs, s),
    "cond": lambda s, xs: tf.cond(xs[0] > 0, lambda: step(s, xs[0] + xs[1]), lambda: s),
    "switch_case": lambda s, xs: tf.switch_case(tf.cast(xs[0], tf.int32), [lambda: s, lambda: step(s, 3.0)]),
    "case": lambda s, xs: tf.case([(xs[0] < 0, lambda: s)], lambda: step(s, 3.0)),
    "function": lambda s, xs: tf.function(step)(s, xs[0] + xs[1]),
    "for": with_for,
}


@pytest.mark.parametrize("cls", [Weighted, Flattened])
@pytest.mark.parametrize("route", ROUTES)
def test_as_state_and_as_a_result(run, cls, route):
    def fn(values, weight, xs):
        with tf.GradientTape() as tape:
            tape.watch(weight)
            end = ROUTES[route](cls(values, weight, "m"), xs)
        return end, tape.gradient(end.values, weight)

    end, slope = run(fn, [1.0, 2.0], 10.0, [1.0, 2.0])
    assert (type(end), end.unit, end.values.numpy().tolist(), slope.numpy()) == (cls, "m", [31, 32], 6)


@pytest.mark.parametrize("cls", [Weighted, Flattened])
def test_as_rows_that_are_stacked(run, cls):
    def fn(xs):
        start = cls(xs, xs[0], "m")
        return tf.scan(step, xs, start), tf.vectorized_map(lambda x: step(start, x), xs)

    scanned, mapped = run(fn, [1.0, 2.0])
    assert_array_equal([scanned.values, mapped.values], [[[2, 3], [4, 5]], [[2, 3], [3, 4]]])


def test_map_fn_gives_a_composite_for_its_spec(run):
    def fn(xs):
        return tf.map_fn(lambda x: Weighted(x * xs, x, "m"), xs, fn_output_signature=WeightedSpec([2], "m"))

    assert_array_equal(run(fn, [1.0, 2.0]).values, [[1, 2], [2, 4]])


def test_a_composite_may_grow_but_not_change_its_static_part(tf):
    def grown(state, unit):
        def body(i, s):
            return i + 1, Weighted(tf.concat([s.values, [s.weight]], 0), s.weight, unit)

        return tf.while_loop(
            lambda i, _: i < 2, body, (0, state), (tf.TensorShape([]), WeightedSpec([None], "m"))
        )[1]

    start = Weighted(tf.ones([1]), tf.constant(5.0), "m")
    assert tf.function(grown)(start, "m").values.numpy().tolist() == [1, 5, 5]
    with pytest.raises(ValueError, match="enters the loop as WeightedSpec"):
        tf.function(grown)(start, "km")


@pytest.mark.jax_only
def test_a_signature_of_a_composite_covers_all_its_sizes(tf):
    total = tf.function(lambda s: tf.reduce_sum(s.values) * s.weight, [WeightedSpec([None], "m")])
    assert [total(Weighted(tf.ones([n]), tf.constant(2.0), "m")).numpy() for n in (1, 3)] == [2, 6]
    assert total.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="input signature"):
        total(Weighted(tf.ones([1]), tf.constant(2.0), "km"))


def test_indexed_slices_stay_sparse(run):
    def fn(values, n):
        def halve(s):
            return tf.IndexedSlices(s.values / 2, s.indices, s.dense_shape)

        start = tf.IndexedSlices(values, tf.constant([4, 1]), tf.constant([6, 1]))
        end = tf.while_loop(lambda i, _: i < n, lambda i, s: (i + 1, halve(s)), (0, start))[1]
        return tf.cond(n > 0, lambda: halve(end), lambda: end)

    end = run(fn, [[8.0], [16.0]], 2)
    assert (end.values.numpy().tolist(), end.indices.numpy().tolist(), end.shape) == (
        [[1], [2]],
        [4, 1],
        [6, 1],
    )


class Boxed:
    def __init__(self, tensor):
        self.tensor = tensor


tf.register_tensor_conversion_function(Boxed, lambda value, **_: value.tensor)


def test_an_object_with_a_conversion_becomes_its_tensor(tf):
    @tf.function
    def fn(x):
        total = tf.while_loop(lambda t: t < 5.0, lambda t: [Boxed(t * 2.0)], [Boxed(x)])[0]
        return Boxed(tf.cond(x > 0, lambda: Boxed(total), lambda: x)), tf.vectorized_map(Boxed, x[None])

    assert [t.numpy().tolist() for t in fn(tf.constant(1.0))] == [8, [1]]
