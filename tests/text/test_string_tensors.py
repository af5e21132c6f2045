"""String tensors hold any bytes, and go through the ops that only move elements."""

import pickle
import sys

import numpy as np
import pytest

ODD = [b"a\0", b"", b"\xff\0\0"]
A, E, Z = ODD


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("é", b"\xc3\xa9"),
        (A, A),
        ([["a", Z]], [[b"a", Z]]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        (np.array([b"a"]), [b"a"]),
        (np.str_("a"), b"a"),
        (np.array(["a", Z], object), [b"a", Z]),
        ([np.array(["a"]), np.array(["b"])], [[b"a"], [b"b"]]),
    ],
)
def test_conversion_gives_bytes(tf, value, expected):
    tensor = tf.constant(value)

    assert tensor.dtype is tf.string
    assert np.asarray(tensor).tolist() == expected
    assert np.asarray(pickle.loads(pickle.dumps(tensor))).tolist() == expected


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (["a", 1], None, ValueError),
        ([1, "a"], None, ValueError),
        (["a", None], None, ValueError),
        ([["a"], ["a", "b"]], None, ValueError),
        ("1", "float32", TypeError),
        (1, "string", TypeError),
        (np.array([1]), "string", ValueError),
    ],
)
def test_numbers_and_strings_do_not_mix(tf, value, dtype, error):
    with pytest.raises(error):
        tf.constant(value, dtype)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("s[0]", A),
        ("s[tf.constant(2)]", Z),
        ("s[0][None]", [A]),
        ("tf.math.count_nonzero(s)", 2),
        ("tf.math.zero_fraction(s[:2])", 0.5),
        ("tf.sparse.from_dense(s).values", [A, Z]),
        ("function(lambda x: x)(s)", ODD),
        ("function(lambda x: (s, x * 2))(tf.constant(1.0))[0]", ODD),
        ("function(lambda s, x: x * 2)(s, tf.constant(1.0))", 2),
        ("function(lambda p: tf.cond(p, lambda: s[0], lambda: 'b'))(tf.constant(False))", b"b"),
        ("s[::-1]", [Z, E, A]),
        ("s[0] + s[2]", A + Z),
        ("'<' + s", [b"<" + A, b"<", b"<" + Z]),
        ("s == b'a\\0'", [True, False, False]),
        ("s[0] != 'a'", True),
        ("tf.gather(s, [2, 0])", [Z, A]),
        ("tf.gather_nd(s, [[0], [9]], bad_indices_policy='IGNORE')", [A, E]),
        ("tf.gather_nd(s, [2])", Z),
        ("tf.unstack(s)[2]", Z),
        ("tf.stack([s[0], 'x'])", [A, b"x"]),
        ("tf.concat([s[:1], ['x']], 0)", [A, b"x"]),
        ("tf.where(s == '', '?', s)", [A, b"?", Z]),
        ("tf.where(True, s[2], s[0])", Z),
        ("tf.tile(s[:1], [2])", [A, A]),
        ("tf.repeat(s, [0, 1, 2])", [E, Z, Z]),
        ("tf.fill([300], s[0])", [A] * 300),
        ("tf.zeros([2], tf.string)", [E, E]),
        ("tf.zeros_like(s)", [E, E, E]),
        ("tf.pad(s[:1], [[1, 0]])", [E, A]),
        ("tf.pad(s[:1], [[0, 1]], constant_values=s[2])", [A, Z]),
        ("tf.boolean_mask(s, s != '')", [A, Z]),
        ("tf.unique(tf.tile(s, [2])).y", ODD),
        ("tf.scatter_nd([[0], [0]], [s[0], s[2]], [2])", [A + Z, E]),
        ("tf.tensor_scatter_nd_update(s, [[1]], ['x'])", [A, b"x", Z]),
        ("tf.one_hot([1], 2, s[0], s[2])", [[Z, A]]),
        ("tf.transpose(s[None])", [[A], [E], [Z]]),
        ("tf.squeeze(s[:1])", A),
        ("tf.reverse(s, [0])", [Z, E, A]),
        ("tf.constant([], tf.string)", []),
        ("tf.TensorArray(tf.string, 3).write(1, s[2]).stack()", [E, Z, E]),
        ("tf.TensorArray(tf.string, 3).unstack(s).read(2)", Z),
        ("tf.numpy_function(lambda x: x, [s], tf.string)", ODD),
        ("tf.py_function(lambda x: x.numpy()[0], [s], tf.string)", A),
    ],
)
def test_ops_keep_every_byte(tf, expression, expected):
    assert (
        np.asarray(
            eval(expression, {"tf": tf, "s": tf.constant(ODD), "function": tf.function(autograph=False)})
        ).tolist()
        == expected
    )


def test_constant_strings_work_in_compiled_code(tf):
    names = tf.constant(["a", "b"])

    @tf.function(jit_compile=True)
    def scaled(x):
        return x * tf.cast(names + "!" == "b!", tf.float32)

    assert scaled(tf.constant(3.0)).numpy().tolist() == [0, 3]


def test_variable_holds_strings(tf):
    words = tf.Variable(["a", "b"])

    words.assign(words + Z)
    words[0].assign("c")

    assert words.numpy().tolist() == [b"c", b"b" + Z]
    with pytest.raises(tf.errors.InvalidArgumentError):
        words.assign_add(["x", "y"])


def test_cast_names_the_way_to_numbers(tf):
    with pytest.raises(tf.errors.UnimplementedError, match="to_number"):
        tf.cast(tf.constant("1"), tf.float32)


def test_printing(tf, capsys):
    tf.print(tf.constant("a\té"), output_stream=sys.stdout)
    tf.print("x", tf.constant("a\n"), tf.constant([A, "é"]), output_stream=sys.stdout)

    assert capsys.readouterr().out == 'a\té\nx "a\\n" ["a\\000" "é"]\n'
    assert repr(tf.constant("a")) == "<tf.Tensor: shape=(), dtype=string, numpy=b'a'>"
    assert str(tf.constant(["a"])) == "tf.Tensor([b'a'], shape=(1,), dtype=string)"


def test_strings_go_through_loops_and_branches(tf):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def label(words):
        text, labels = tf.constant(Z), tf.TensorArray(tf.string, 0, dynamic_size=True)
        for word in words:
            text += "-" if word == "" else word
            labels = labels.write(labels.size(), tf.as_string(tf.strings.length(text)))
        mapped = tf.map_fn(lambda word: word + "!", words), tf.scan(tf.add, words)
        return text, labels.stack(), *mapped, tf.vectorized_map(tf.strings.upper, words)

    text, *lists = label(tf.constant([A, E]))

    assert text.numpy() == Z + A + b"-"
    assert [x.numpy().tolist() for x in lists] == [[b"5", b"6"], [A + b"!", b"!"], [A, A], [b"A\0", E]]


def test_a_python_string_is_no_tensor_to_a_function_and_a_variable_is_read_on_each_call(tf):
    prefix = tf.Variable("a")

    @tf.function
    def extend(suffix):
        assert isinstance(suffix, str)
        return prefix.assign(prefix + suffix).read_value()

    assert [extend(suffix).numpy() for suffix in "bbc"] == [b"ab", b"abb", b"abbc"]


def test_a_bad_constant_fails_only_in_a_branch_that_is_taken(tf):
    number = tf.function(lambda bad: tf.cond(bad, lambda: tf.strings.to_number("x"), lambda: 1.0))

    assert number(tf.constant(False)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        number(tf.constant(True))


def test_a_gradient_passes_by_strings(tf):
    @tf.function
    def scaled(x, names):
        for name in names:
            x *= tf.strings.to_number(name)
        return x

    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = scaled(tf.convert_to_tensor(x), tf.constant(["2", "3"]))

    assert tape.gradient(y, x) == 6
