"""`tf.test`: each assertion passes where it should and fails where it should."""

import collections
import subprocess
import sys

import numpy as np
import pytest

Point = collections.namedtuple("Point", "x y")
nan = float("nan")


@pytest.fixture
def case(tf):
    return tf.test.TestCase()


@pytest.mark.parametrize(
    ("method", "good", "bad"),
    [
        ("assertAllClose", ([1.0, nan], [1 + 1e-7, nan]), ([1.0], [1.001])),
        ("assertAllClose", ([1.0], [1.05], 0.1), ([1.0, 1.0], 1.0)),
        ("assertAllClose", ({"a": [1.0]}, {"a": [1.0]}), ({"a": 1.0}, {"a": 2.0})),
        ("assertAllClose", (Point(1, [2, 3]), {"x": 1, "y": [2, 3]}), (Point(1, [2, 3]), Point(1, [2, 4]))),
        ("assertAllClose", ([[1], [2, 3]], [[1], [2, 3]]), ([[1], [2, 3]], [[1], [2, 3], [4]])),
        ("assertAllCloseAccordingToType", (np.float16(1), 1.001), (np.float32(1), 1.001)),
        ("assertNotAllClose", ([1, 2], [1, 3]), ([1.0], [1.0])),
        ("assertAllEqual", ([1, nan], [1, nan]), ([1, 2], [[1, 2]])),
        ("assertAllEqual", (["é"], ["é".encode()]), (["a"], ["b"])),
        ("assertNotAllEqual", ([1, 2], [1, 3]), (1, 1)),
        ("assertDictEqual", ({1: np.ones(2)}, {1: [1, 1]}), ({1: np.ones(2)}, {1: [1, 2]})),
        ("assertNear", (1.0, 1.05, 0.1), (1.0, nan, 0.1)),
        ("assertArrayNear", ([1.0], [1.05], 0.1), ([1.0], [1.2], 0.1)),
        ("assertNDArrayNear", ([0, 0], [3, 4], 5.1), ([0, 0], [3, 4], 4.9)),
        ("assertAllGreater", ([2, 3], 1), ([2, 3], 2)),
        ("assertAllGreaterEqual", ([2, 3], 2), ([2, nan], 2)),
        ("assertAllLess", ([2, 3], 4), ([2, 3], 3)),
        ("assertAllLessEqual", ([2, 3], 3), ([2, 3], 2)),
        ("assertAllInRange", ([0, 1], 0, 1), ([0, 1], 0, 1, True)),
        ("assertAllInSet", ([1, 1, 2], {1, 2}), ([1, 3], {1, 2})),
        ("assertDTypeEqual", (np.ones(1), np.float64), (np.ones(1), np.float32)),
        ("assertShapeEqual", (np.ones(2), np.zeros(2)), (np.ones(2), np.ones(3))),
    ],
)
def test_assertions(case, method, good, bad):
    getattr(case, method)(*good)
    with pytest.raises(AssertionError):
        getattr(case, method)(*bad)


def test_a_failure_says_where_tensors_differ(tf, case):
    with pytest.raises(AssertionError, match=r"(?s)at \['w'\].*1 of 2 elements fail, first at \[\[1\]\]"):
        case.assertAllClose({"w": tf.Variable([1.0, 2.0])}, {"w": [tf.constant(1.0), 3.0]})


def test_evaluate_and_sessions_give_numpy_values(tf, case):
    found = case.evaluate({"a": tf.Variable(2), "b": [None, lambda: tf.ones([1])]})
    with case.cached_session() as session:
        session.run(tf.compat.v1.global_variables_initializer())
        fed = session.run(tf.compat.v1.placeholder_with_default(3, shape=None))

    assert (type(found["a"]), found["b"][0], found["b"][1].tolist(), fed) == (np.int32, None, [1], 3)


def test_an_op_error_must_match(tf, case):
    with case.assertRaisesOpError("too small"):
        tf.debugging.assert_positive(-1, message="too small")
    with pytest.raises(AssertionError), case.assertRaisesOpError("too big"):
        tf.debugging.assert_positive(-1, message="too small")


def test_compute_gradient_gives_both_jacobians(tf):
    x, y = np.array([1.0, 2.0]), np.array(3.0)

    theoretical, numerical = tf.test.compute_gradient(lambda x, y: x * x * y, [x, y])
    wrong, right = tf.test.compute_gradient(tf.stop_gradient, [y])
    turned, _ = tf.test.compute_gradient(lambda z: 1j * z, [np.complex128(1)])

    assert [j.tolist() for j in theoretical] == [[[6, 0], [0, 12]], [[1], [4]]]
    assert all(map(np.allclose, theoretical, numerical))
    assert (wrong[0].item(), right[0].item(), turned[0].tolist()) == (0, 1, [[0, -1], [1, 0]])


def test_gpu_probes_answer_from_jax(tf, backend_name):
    import jax

    gpu = backend_name == "jax" and jax.default_backend() == "gpu"

    assert tf.test.is_gpu_available() == tf.test.is_built_with_gpu_support() == gpu
    assert bool(tf.test.gpu_device_name()) == gpu
    assert (tf.test.is_built_with_cuda() or tf.test.is_built_with_rocm()) == gpu
    assert tf.test.is_built_with_xla() == (backend_name == "jax")


SUITE = """
import tensorflow as tf

class Suite(tf.test.TestCase):
    def test_seeded(self):
        self.assertAllClose(tf.random.uniform([]), 0.5836375)

    def test_wrong(self):
        self.assertAllEqual(tf.constant([1]), [2])

    @tf.test.disable_with_predicate(lambda: True, "never")
    def test_disabled(self):
        self.fail()

if __name__ == "__main__":
    tf.test.main()
"""


@pytest.mark.parametrize(
    ("command", "summary"),
    [(["-m", "pytest", "-q"], "1 failed, 1 passed, 1 skipped"), ([], "failures=1, skipped=2")],
)
def test_the_command_runs_a_users_suite(tmp_path, monkeypatch, command, summary):
    (tmp_path / "suite_test.py").write_text(SUITE)
    monkeypatch.setenv("JAX_MODE", "0")
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))

    done = subprocess.run(
        [sys.executable, "-m", "tf2jax_ctrl", "run", *command, "suite_test.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert summary in done.stdout + done.stderr


def test_a_failed_broadcast_has_the_words_that_tests_look_for(tf, case, run):
    with case.assertRaisesOpError("Incompatible shapes"):
        run(tf.add, [1, 2], [1, 2, 3])


def test_the_temporary_folder_exists_and_stays_the_same(tf):
    folder = tf.compat.v1.test.get_temp_dir()
    assert tf.io.gfile.isdir(folder) and tf.compat.v1.test.get_temp_dir() == folder


def test_dicts_are_equal_if_their_floats_are_close(tf):
    case = tf.test.TestCase()

    case.assertDictEqual({"a": {"rate": 0.1}, "n": 1}, {"a": {"rate": tf.constant(0.1)}, "n": 1})
    with pytest.raises(AssertionError, match="at key 'a'"):
        case.assertDictEqual({"a": 0.1}, {"a": 0.11})
