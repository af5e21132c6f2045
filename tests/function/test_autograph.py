import functools
import linecache
import sys
import traceback
import types
import warnings

import pytest
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("error:AutoGraph")
jax_only = pytest.mark.jax_only


def test_while_if_and_python_numbers(tf, run):
    def collatz(n):
        steps = 0
        while n != 1:
            if n % 2 == 0:
                n //= 2
            else:
                n = 3 * n + 1
            steps += 1
        return steps

    assert int(run(collatz, 7)) == 16


@pytest.mark.parametrize(("x", "expected"), [(-3.0, 3), (0.0, 100), (2.0, 4), (16.0, 4)])
def test_early_returns(tf, run, x, expected):
    def squash(v):
        if v < 0:
            return {"y": -v}
        if v == 0:
            return {"y": v + 100.0}
        elif v > 10:
            return {"y": tf.sqrt(v)}
        return {"y": v * v}

    assert run(squash, x)["y"].numpy() == expected


@pytest.mark.parametrize(("wanted", "expected"), [(5, [1, 0]), (4, [0, 1]), (9, [-1, -1])])
def test_return_from_nested_loops(tf, run, wanted, expected):
    def find(grid, wanted):
        for i in tf.range(2):
            for j in tf.range(2):
                if grid[i, j] == wanted:
                    return i, j
        return -1, -1

    assert [int(t) for t in run(find, [[3, 4], [5, 5]], wanted)] == expected


def test_break_and_continue_over_tensors_and_lists(tf, run):
    def total(xs, unstacked):
        result = 0
        for x in tf.unstack(xs) if unstacked else xs:
            if x < 0:
                continue
            if x > 10:
                break
            result += x
        return result

    assert [int(run(functools.partial(total, unstacked=u), [1, -2, 3, 40, 5])) for u in (False, True)] == [
        4,
        4,
    ]


def test_while_true_with_a_break_on_a_tensor(tf, run):
    def halvings(x):
        count = 0
        while True:
            x /= 2.0
            count += 1
            if x < 1.0:
                break
        return count

    assert int(run(halvings, 37.0)) == 6


@pytest.mark.parametrize(("bounds", "digits"), [((2, 9, 3), 258), ((9, 0, -4), 951), ((4, 4, 1), 0)])
def test_range_with_traced_bounds(tf, run, bounds, digits):
    def spell(start, limit, delta):
        number = 0
        for i in tf.range(start, limit, delta):
            number = 10 * number + i
        for i in range(start, limit, delta):
            number += i - i
        return number

    assert int(run(spell, *bounds)) == digits


def test_boolean_operators_short_circuit(tf, run):
    def leading_positives(xs):
        i = 0
        while i < tf.size(xs) and (tf.gather(xs, i) > 0 or not 0 < i < 9):
            i += 1
        return i

    assert [int(run(leading_positives, xs)) for xs in ([3, 2, 1], [-1, 2, -1])] == [3, 2]


def test_builtins_take_tensors(tf, run):
    def fn(x):
        return int(x), float(int(x)), max(x, 3.0), min(x, 3.0), abs(-x), len(tf.stack([x, x])), sum([x, x])

    assert [float(t) for t in run(fn, 2.5)] == [2, 2, 3, 2.5, 2.5, 2, 5]


def test_attributes_and_items_are_loop_state(tf, run):
    class Box:
        top = 0.0

    def fn(xs):
        box, stats = Box(), {"sum": 0.0}
        for x in xs:
            stats["sum"] += x
            box.top = tf.maximum(box.top, x)
        return stats["sum"], box.top

    assert [t.numpy() for t in run(fn, [1.0, 3.0, 2.0])] == [6, 3]


def test_names_that_the_loop_gives_their_first_value(tf, run):
    def fn(xs):
        best = None
        for x in xs:
            best = x if best is None else tf.maximum(best, x)
            last = x
        return best, last

    assert [t.numpy() for t in run(fn, [-3, -1, -2])] == [-1, -2]


def test_a_loop_of_no_steps_may_define_a_function_that_reads_its_item(tf, run):
    def fn(n):
        total = 0
        for i in tf.range(n):

            def add(value):
                return value + i  # noqa: B023

            total = add(total)
        return total

    assert [int(run(fn, n)) for n in (0, 4)] == [0, 6]


def test_a_name_that_is_set_after_a_continue_and_read_by_a_function(tf, run):
    def fn(xs):
        total = 0
        for x in xs:
            if x < 0:
                continue
            twice = 2 * x
            total += tf.cond(x > 1, lambda: twice, lambda: x)  # noqa: B023

            def unused():
                return twice  # noqa: B023

        return total

    assert int(run(fn, [-1, 1, 3])) == 7


@jax_only
def test_such_a_loop_must_take_a_step(tf):
    @tf.function
    def last_below(n):
        for i in tf.range(n):
            last = i
        return last

    assert last_below(tf.constant(3)).numpy() == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="`last`"):
        last_below(tf.constant(0))


def test_callees_of_every_kind_are_converted(tf, run):
    class Base:
        def clip(self, x):
            return x if x < 5 else 5

    class Model(Base):
        __floor = 1

        def __call__(self, x, *, shift=0):
            if x < self.__floor:
                return self.__floor + shift
            return super().clip(x) + shift

        @staticmethod
        def sign(x):
            return 1 if x > 0 else -1

    low, high = (lambda x: 1 if x > 0 else 2), (lambda x: 3 if x > 0 else 4)

    def fn(x):
        return Model()(x), functools.partial(Model(), shift=10)(-x), Model.sign(x), low(x), high(x)

    assert [int(t) for t in run(fn, 7)] == [5, 11, 1, 1, 3]


def test_constant_lambdas_on_one_line_stay_apart(tf, run):
    assert [int(run(lambda x: tf.cond(x > 0, lambda: 1, lambda: 2), x)) for x in (1, -1)] == [1, 2]


def test_a_nonlocal_assigned_under_a_tensor_if_is_kept(tf, run):
    def fn(x):
        total = x

        def bump():
            nonlocal total
            if total > 0:
                total += 1.0

        bump()
        return total

    assert run(fn, 3.0).numpy() == 4


def test_plain_python_is_unchanged(tf, run):
    def fn(x, *rest, scale=2, **named):
        try:
            raise KeyError(3)
        except KeyError as error:
            (k,) = error.args
        squares = [i * i for i in range(k) if i]
        with tf.name_scope("scope"):
            text: str = f"{(n := len(squares))}"
        assert text == "2" and locals()["n"] == eval("k - 1")
        return x * scale + sum(squares) + n

    assert run(fn, 1).numpy() == 9


@pytest.mark.filterwarnings("ignore:.*op by op")
def test_loop_options(tf):
    @tf.function
    def binomials(n):
        row = tf.ones([1], tf.int32)
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                maximum_iterations=3, shape_invariants=[(row, tf.TensorShape([None]))]
            )
            row = tf.pad(row, [[1, 0]]) + tf.pad(row, [[0, 1]])
        return row

    assert_array_equal(binomials(tf.constant(9)), [1, 3, 3, 1])


def test_errors_name_the_variable(tf):
    @tf.function
    def mixed(xs):
        total = 0
        for x in xs:
            total = tf.cast(total, tf.float32) + x
        return total

    with pytest.raises(TypeError, match="`total`.*int32.*float32"):
        mixed(tf.ones([2]))


@jax_only
def test_a_value_on_one_path_only_is_an_error(tf):
    def named(x):
        if x > 0:
            y = x
        return y

    def compared(x):
        if x > 0:
            y = x
        return tf.constant(y is None)

    def attribute(x):
        if x > 0:
            attribute.y = x

    def returned(x):
        if x > 0:
            return x

    for fn, words in [
        (named, "`y`"),
        (compared, "`y`"),
        (attribute, "attribute.y"),
        (returned, "return value"),
    ]:
        with pytest.raises(ValueError, match=words):
            tf.function(fn)(tf.constant(1))


def test_tracebacks_point_at_the_users_line(tf):
    @tf.function
    def fn(x):
        while x > 0:
            if x > 1:
                x = x // len(None)
        return x

    with pytest.raises(TypeError) as caught:
        fn(tf.constant(2))
    here = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert here[-1].line == "x = x // len(None)"


def test_code_that_cannot_be_converted_runs_with_one_warning(tf):
    def unconvertible(x):
        for _ in ():
            pass
        else:
            return x + 1

    with warnings.catch_warnings(record=True, action="always") as caught:
        unconvertible.__code__ = unconvertible.__code__.replace(co_filename=f"<{id(caught)}>")
        assert tf.function(lambda x: unconvertible(unconvertible(x)))(tf.constant(1)).numpy() == 3
    assert len(caught) == 1 and "unconvertible" in str(caught[0].message)


@jax_only
def test_do_not_convert(tf):
    plain = tf.autograph.experimental.do_not_convert(lambda x: x if x > 0 else -x)
    with pytest.raises(TypeError, match="being traced"):
        tf.function(plain)(tf.constant(1))


def test_assignment_expressions_keep_their_values(tf, run):
    def fn(x):
        gains, gain, total = iter([2.0, 3.0]), 1.0, 0
        while (gain := next(gains, None)) is not None:
            x = x * gain
        for word in ["ab", "", "cde"]:
            if word and (size := len(word)) > 2:
                total += size
        other = 0 if total < 0 else (last := size + 1)
        while (half := x / 2.0) > 1.0:
            x = half
        return x, total + size + last + other

    x, total = run(fn, 1.0)
    assert (float(x), int(total)) == (1.5, 14)


def test_private_names_of_a_class_are_mangled_everywhere(tf):
    class Model:
        def call(self, x):
            __count = 0

            def __half(y):
                nonlocal __count
                __count += 1
                return y / 2

            return (__half(x) if x > 0 else x), __count

    assert [t.numpy() for t in tf.function(Model().call)(tf.constant(3.0))] == [1.5, 1]


def test_assert_takes_a_tensor_with_the_feature(tf):
    def side(area, known=True):
        assert known, "unknown"
        assert area >= 0.0, "an area is not negative"
        return tf.sqrt(area)

    checked = tf.function(
        side, experimental_autograph_options=tf.autograph.experimental.Feature.ASSERT_STATEMENTS
    )
    assert checked(tf.constant(9.0)).numpy() == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="not negative"):
        checked(tf.constant(-1.0))
    with pytest.raises(AssertionError, match="unknown"):
        checked(tf.constant(9.0), False)


def test_sorted_len_and_range_take_tensors(tf):
    def fn(x, n):
        rows = tf.TensorArray(tf.float32, 3).unstack(x)
        return sorted(x), sorted(x, key=lambda t: -t), len(rows), tf.gather(x, range(n))

    rising, falling, count, none = tf.function(fn)(tf.constant([3.0, 1.0, 2.0]), tf.constant(-1))
    assert [t.numpy().tolist() for t in (rising, falling, count, none)] == [[1, 2, 3], [3, 2, 1], 3, []]


NEWER_SYNTAX = {
    (3, 12): "def fn[T](x: T) -> T:\n    kind = T.__name__\n    return x * len(kind) if x > 0 else -x\n",
    (
        3,
        14,
    ): "def fn(x: Gone) -> Gone:\n    def same(y: Gone): return y\n    return same(x) if x > 0 else -x\n",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("version", NEWER_SYNTAX)
def test_type_parameters_and_lazy_annotations(tf, version):
    if sys.version_info < version:
        pytest.skip("This Python lacks the syntax.")
    source, name, namespace = NEWER_SYNTAX[version], f"<syntax of {version}>", {}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    assert [tf.function(namespace["fn"])(tf.constant(x)).numpy() for x in (2, -3)] == [2, 3]


def test_a_librarys_function_is_converted_if_it_is_the_one_decorated(tf):
    def sign(x):
        if x > 0:
            return 1
        return -1

    of_keras = types.FunctionType(sign.__code__, {"__name__": "keras.src.layer"})

    assert tf.function(of_keras).get_concrete_function(tf.TensorSpec([]))(tf.constant(2.0)) == 1
    with pytest.raises(TypeError):
        tf.function(lambda x: of_keras(x)).get_concrete_function(tf.TensorSpec([]))
