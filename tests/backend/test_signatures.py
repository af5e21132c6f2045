"""What each function returns and refuses, on both backends."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tf2jax_ctrl
from tf2jax_ctrl import DynamicShapeError, backend, tf

pytestmark = pytest.mark.usefixtures("both")
Pair = collections.namedtuple("Pair", "low high")
DIGITS = np.int32([1, 2, 3, 4])


def append_digit(number, digit):
    return number * 10 + digit


def count(body=lambda i: i + 1, cond=lambda i: i < 3, start=(0,), **options):
    return backend.while_loop(cond, body, start, **options)


def test_while_loop_keeps_the_structure_of_its_state():
    def body(i, state):
        return [i + 1, {"pair": Pair(state["pair"].high, sum(state["pair"])), "unused": None}]

    result = backend.while_loop(lambda i, _: i < 6, body, (0, {"unused": None, "pair": Pair(0, 1)}))

    assert result == (6, {"unused": None, "pair": Pair(8, 13)})
    assert type(result[1]["pair"]) is Pair and list(result[1]) == ["unused", "pair"]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: (x,)])
def test_a_body_of_one_variable_may_return_it_bare(wrap):
    assert count(lambda i: wrap(i + 1), start=[0]) == [3]


@pytest.mark.parametrize(
    ("bound", "steps"),
    [(0, 0), (-1, 0), (2, 2), (np.uint8(2), 2), (np.array(9), 3), (10**12, 3), (10**30, 3)],
)
def test_maximum_iterations(bound, steps):
    assert count(maximum_iterations=bound) == (steps,)
    assert count(cond=lambda i: i * i < 9, maximum_iterations=bound) == (steps,)


def test_python_numbers_get_tensorflows_dtypes_unless_the_body_says_otherwise():
    i, x, half = backend.while_loop(
        lambda i, *_: i < 2, lambda i, x, _: (i + 1, 5, np.float16(2)), (0, 1.0, 0.5)
    )

    assert (i.dtype, x.dtype, half.dtype) == (np.int32, np.float32, np.float16)


def test_a_python_float_is_not_rounded_on_its_way_to_float64(both):
    with jax.enable_x64(True):
        total = backend.foldl(lambda a, x: a * 0.3 + x, np.zeros(1), 0.1)

    assert total.dtype == np.float64 and float(total) == 0.1 * 0.3


def test_a_shape_may_grow_within_its_invariant_on_numpy_only(both):
    def grow():
        body = lambda x: x.repeat(2)  # noqa: E731
        return count(body, lambda x: x.sum() < 4, [np.ones(1, "f")], shape_invariants=[[None]])

    if both == "numpy":
        assert grow()[0].shape == (4,)
    else:
        with pytest.raises(DynamicShapeError, match=r"test_signatures.py:\d+: .* returns shape \(2,\)"):
            grow()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 12, 123, 1234]),
        ({"reverse": True}, [4321, 432, 43, 4]),
        ({"initializer": 9}, [91, 912, 9123, 91234]),
        ({"initializer": 9, "reverse": True}, [94321, 9432, 943, 94]),
    ],
)
def test_scan_and_the_folds(options, expected):
    assert backend.scan(append_digit, DIGITS, **options).tolist() == expected
    fold, last = (backend.foldr, 0) if "reverse" in options else (backend.foldl, -1)
    assert fold(append_digit, DIGITS, options.get("initializer")) == expected[last]


def test_scan_over_nests():
    def fn(state, row):
        return Pair(state.low - row["a"], state.high + row["b"])

    low, high = backend.scan(fn, {"a": DIGITS, "b": np.ones((4, 2), "f")}, Pair(0, np.zeros(2, "f")))

    assert low.tolist() == [-1, -3, -6, -10] and high[:, 1].tolist() == [1, 2, 3, 4]


def test_no_rows_and_one_row():
    empty = np.zeros((0, 2), "f")

    assert backend.scan(lambda a, x: a + x, empty, np.ones(2, "f")).shape == (0, 2)
    assert backend.foldr(lambda a, x: a + x.sum(), empty, 7.0) == 7
    assert backend.map_fn(lambda x: x[:1], empty).shape == (0, 1)
    assert backend.pfor(lambda i: {"x": i * np.ones(3, "i")}, 0)["x"].shape == (0, 3)
    assert backend.scan(append_digit, DIGITS[:1]).tolist() == [1]


@pytest.mark.parametrize(
    "spec", [np.float32, "float32", tf.float32, jax.ShapeDtypeStruct((), "f"), np.zeros((), "f")]
)
def test_map_fn_with_a_signature(spec):
    signature = {"half": spec, "big": bool, "one": np.float16}

    def fn(x):
        return {"half": x.astype("f") / 2, "big": x > 2, "one": 1}

    for result in (
        backend.map_fn(fn, DIGITS, signature),
        backend.map_fn(fn, DIGITS, fn_output_signature=signature),
    ):
        assert_array_equal(result["half"], np.float32([0.5, 1, 1.5, 2]), strict=True)
        assert result["big"].tolist() == [False, False, True, True] and result["one"].dtype == np.float16


def test_pfor_lanes_stop_on_their_own():
    result = backend.pfor(lambda i: Pair(count(cond=lambda k: k < i)[0], 7), 4)

    assert (result.low.tolist(), result.high.tolist()) == ([0, 1, 2, 3], [7] * 4)


@pytest.mark.parametrize(("pred", "expected"), [(True, 0), (np.array([False]), 2), (3, 0), (0.0, 2)])
def test_cond(pred, expected):
    assert backend.cond(pred, lambda: {"x": 0.0}, lambda: {"x": np.float16(2)}) == {"x": expected}


def holds_itself():
    nest = []
    nest.append(nest)
    return nest


REFUSALS = [
    (lambda: count(body=3), TypeError, "while_loop: body must be callable"),
    (lambda: count(start=0), TypeError, "list or tuple"),
    (lambda: count(start=[]), ValueError, "empty"),
    (lambda: count(start=["a"]), TypeError, r"loop_vars\[0\] is a str"),
    (lambda: count(start=holds_itself()), ValueError, "contains itself"),
    (lambda: count(parallel_iterations=0), TypeError, "positive integer"),
    (lambda: count(maximum_iterations=2.0), TypeError, "must be an integer"),
    (lambda: count(maximum_iterations=[1, 2]), ValueError, "must be a scalar"),
    (lambda: count(start=[DIGITS]), ValueError, r"result of cond must be a scalar, but has shape \(4,\)"),
    (lambda: count(lambda i: i.astype("f")), TypeError, r"loop_vars\[0\] is int32, but body returns float32"),
    (lambda: count(lambda i: i + DIGITS), ValueError, r"has shape \(\), but body returns shape \(4,\)"),
    (lambda: count(lambda i: (i, i)), ValueError, "a single value, but body returns a tuple of 2"),
    (lambda: count(lambda i: None), ValueError, "an array, but body returns None"),
    (lambda: count(shape_invariants=([2],)), ValueError, r"invariant is \(2,\)"),
    (
        lambda: count(lambda s: {"a": Pair(0, 0.5)}, lambda s: True, [{"a": Pair(0, 0)}]),
        TypeError,
        r"loop_vars\[0\]\['a'\].high is int32",
    ),
    (lambda: backend.scan(None, DIGITS), TypeError, "scan: fn must be callable"),
    (lambda: backend.scan(append_digit, [1, 2]), ValueError, r"elems\[0\] is a scalar"),
    (lambda: backend.scan(append_digit, ()), ValueError, "holds no array"),
    (lambda: backend.scan(lambda a, x: (a, x), DIGITS, 0), ValueError, "initializer is a single value"),
    (
        lambda: backend.foldl(max, (DIGITS, DIGITS[1:])),
        ValueError,
        r"elems\[1\] has 3 rows, but elems\[0\] has 4",
    ),
    (lambda: backend.foldr(max, DIGITS[:0]), tf.errors.InvalidArgumentError, "Pass an initializer"),
    (lambda: backend.map_fn(lambda x: x > 1, DIGITS), tf.errors.InvalidArgumentError, "bool, not int32"),
    (lambda: backend.map_fn(lambda x: (x, x), DIGITS), ValueError, "fn_output_signature"),
    (lambda: backend.map_fn(abs, DIGITS, DIGITS), ValueError, r"has shape \(\), but .* says \(4,\)"),
    (lambda: backend.cond(True, lambda: 1), TypeError, "false_fn must be callable"),
    (lambda: backend.cond(DIGITS > 1, int, int), ValueError, "pred must be a scalar"),
    (lambda: backend.pfor(abs, -1), ValueError, "0 or more"),
    (lambda: backend.pfor(abs, 2.0), TypeError, "integer scalar"),
    (lambda: backend.pfor(abs, 2, parallel_iterations=1), ValueError, "2 or more"),
    (lambda: backend.pfor(abs, 10**14), tf.errors.ResourceExhaustedError, "GiB"),
    (lambda: backend.pfor(lambda i: np.ones(10**6, "f"), 10**7), tf.errors.ResourceExhaustedError, "batches"),
    (
        lambda: backend.scan(lambda a, _: a, np.empty((10**7, 0), "f"), np.ones(10**6, "f")),
        tf.errors.ResourceExhaustedError,
        "10000000 steps",
    ),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.jax_only
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: backend.cond(True, lambda: DIGITS, lambda: DIGITS > 1), TypeError, "false_fn returns bool"),
        (lambda: backend.cond(True, lambda: [1], lambda: [1, 2]), ValueError, "a list of 2"),
        (lambda: jax.jit(lambda n: backend.pfor(abs, n))(3), DynamicShapeError, "iters is traced"),
        (lambda: backend.pfor(abs, 2, mesh="cpu"), TypeError, "mesh must be"),
    ],
)
def test_what_cannot_be_compiled_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_numpy_never_imports_jax_and_jax_keeps_its_settings(both):
    program = """
import sys, numpy as np
from tf2jax_ctrl import JAX_MODE, backend as b
def lane(i):
    n, = b.while_loop(lambda n: n < i, lambda n: b.cond(n > 0, lambda: n * 2, lambda: n + 1), [0])
    return b.foldl(lambda a, x: a + x, b.map_fn(abs, b.scan(lambda a, x: a - x, np.int32([0, 1]))), n)
assert b.pfor(lane, 4).tolist() == [1, 2, 3, 5]
assert not sys.modules["jax"].config.jax_enable_x64 if JAX_MODE else "jax" not in sys.modules
"""
    env = {
        **os.environ,
        "JAX_MODE": str(both == "jax"),
        "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]),
    }
    env.pop("JAX_ENABLE_X64", None)
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
