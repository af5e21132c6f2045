"""`tf.test.TestCase`: absl's, with seeds, `evaluate`, and assertions on tensors and nests of them."""

import contextlib
import io
import os
import random
import re
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._compat.testing.comparing import as_array, evaluated, mismatches, pairs
from tf2jax_ctrl._compat.v1.graphs import reset_default_graph
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._ops.random.state import set_seed

SEED = 87654321  # TensorFlow's, so that a test draws the same numbers


class _EagerSession:
    """Stands for a session in a test that also runs eagerly, where all has been computed already."""

    def run(self, fetches: Any, feed_dict: Any = None, **options: Any) -> Any:
        if feed_dict or options:
            raise RuntimeError("An eager session takes no feed_dict or options. Pass values as arguments.")
        return evaluated(fetches)


def _is_floating(value: Any) -> bool:
    return isinstance(value, float) or (hasattr(value, "dtype") and "float" in value.dtype.name)


class TestCase(absltest.TestCase):
    """Seeds Python, NumPy and `tf.random` before each test."""

    def setUp(self) -> None:
        super().setUp()
        random.seed(SEED)
        np.random.seed(SEED)
        reset_default_graph()
        set_seed(SEED)

    def evaluate(self, tensors: Any) -> Any:
        """The nest with NumPy values in place of its tensors. A function in it is called."""
        return evaluated(tensors)

    def get_temp_dir(self) -> str:
        """A folder that is this test's own until it ends."""
        if "_temp_dir" not in vars(self):
            self._temp_dir = self.enter_context(tempfile.TemporaryDirectory())
        return self._temp_dir

    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> contextlib.AbstractContextManager[Any]:
        """A block whose `run` is `evaluate`. The arguments are hints with no effect."""
        return contextlib.nullcontext(_EagerSession())

    session = cached_session

    def test_session(self, *args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[Any]:
        if self._testMethodName == "test_session":
            self.skipTest("This is a method of TestCase, and not a test.")
        return self.cached_session(*args, **kwargs)

    test_session.__test__ = False  # type: ignore[attr-defined]

    @contextlib.contextmanager
    def captureWritesToStream(self, stream: Any) -> Iterator[Any]:
        """A block whose value's `contents()` is what was written to the stream's file descriptor."""

        class Captured:
            def contents(self) -> str:
                stream.flush()
                with open(path, encoding="utf-8") as file:
                    return file.read()

        path = os.path.join(tempfile.mkdtemp(dir=self.get_temp_dir()), "captured")
        stream.flush()
        original = os.dup(stream.fileno())
        with io.FileIO(path, "w") as file:
            os.dup2(file.fileno(), stream.fileno())
        try:
            yield Captured()
        finally:
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)

    def _GetNdArray(self, a: Any) -> np.ndarray:
        return as_array(a)

    def _fail_unless(self, ok: Any, claim: str, values: dict[str, Any], msg: Any = None) -> None:
        if not np.all(ok):
            self.fail(self._formatMessage(msg, f"{claim}\n{mismatches(ok, values)}"))

    def _same_shape(self, a: np.ndarray, b: np.ndarray, path: str, msg: Any) -> None:
        if a.shape != b.shape:
            self.fail(self._formatMessage(msg, f"Shape mismatch{path}: expected {a.shape}, got {b.shape}."))

    def assertAllClose(self, a: Any, b: Any, rtol: Any = 1e-6, atol: Any = 1e-6, msg: Any = None) -> None:
        """Checks two nests, leaf by leaf. The tolerance is `atol + rtol * abs(b)`, and NaN equals NaN."""
        for path, one, other in pairs(a, b):
            self._same_shape(one, other, path, msg)
            one, other = (x.astype(np.float32) if x.dtype.kind == "V" else x for x in (one, other))
            numeric = all(x.dtype.kind in "biufc" for x in (one, other))
            ok = np.isclose(one, other, rtol, atol, equal_nan=True) if numeric else one == other
            claim = f"Mismatched value{path}: not equal to tolerance rtol={rtol}, atol={atol}."
            self._fail_unless(ok, claim, {"a": one, "b": other}, msg)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        """`assertAllClose`, with the widest tolerance that the dtype of either side has."""
        a, b = as_array(a), as_array(b)
        single = float_rtol, float_atol
        table = {"float32": single, "complex64": single, "float16": (half_rtol, half_atol)}
        table["bfloat16"] = bfloat16_rtol, bfloat16_atol
        rtol, atol = np.max([(rtol, atol), *(table.get(x.dtype.name, (0, 0)) for x in (a, b))], axis=0)
        self.assertAllClose(a, b, rtol, atol, msg=msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """Checks shapes and elements. NaN equals NaN, and text equals its UTF-8 bytes."""
        for path, one, other in pairs(a, b):
            self._same_shape(one, other, path, msg)
            ok = (one == other) | ((one != one) & (other != other))
            self._fail_unless(ok, f"Arrays are not equal{path}.", {"a": one, "b": other}, msg)

    def assertNotAllClose(self, a: Any, b: Any, rtol: Any = 1e-6, atol: Any = 1e-6, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=msg or "The two values are close at all elements."):
            self.assertAllClose(a, b, rtol=rtol, atol=atol)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=msg or "The two values are equal at all elements."):
            self.assertAllEqual(a, b)

    def assertDictEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """For dicts whose values may be tensors. Floats need only be close."""
        self.assertIsInstance(a, Mapping, msg)
        self.assertIsInstance(b, Mapping, msg)
        self.assertSameElements(a, b, msg)
        for key in a:
            leaves, where = _nest.leaves([a[key], b[key]]), msg or f"at key {key!r}"
            if isinstance(a[key], Mapping):
                self.assertDictEqual(a[key], b[key], where)
            elif leaves and all(map(_is_floating, leaves)):
                self.assertAllClose(a[key], b[key], msg=where)
            elif any(hasattr(leaf, "shape") for leaf in leaves):
                self.assertAllEqual(a[key], b[key], where)
            else:
                self.assertEqual(a[key], b[key], where)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, self._formatMessage(msg, f"{f1} != {f2} +/- {err}"))

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for one, other in zip(farray1, farray2):
            self.assertNear(float(one), float(other), err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        """Checks the norm of the difference."""
        self.assertLess(np.linalg.norm(as_array(ndarray1) - as_array(ndarray2)), err, msg)

    def _assert_order(self, holds: np.ufunc, a: Any, target: Any) -> None:
        a, target = as_array(a), as_array(target)
        claim = f"Not every element is {holds.__name__.replace('_', ' or ')} than the target."
        self._fail_unless(holds(a, target), claim, {"a": a, "target": target})

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self._assert_order(np.greater, a, comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_order(np.greater_equal, a, comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self._assert_order(np.less, a, comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_order(np.less_equal, a, comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        x, low, high = map(as_array, (target, lower_bound, upper_bound))
        self.assertIn(x.dtype.kind, "iufV", f"The value has no ordered numeric type: it is {x.dtype}.")
        # As in TensorFlow, a NaN is not outside any range.
        outside = (x <= low if open_lower_bound else x < low) | (x >= high if open_upper_bound else x > high)
        span = f"{'(' if open_lower_bound else '['}{low}, {high}{')' if open_upper_bound else ']'}"
        self._fail_unless(~outside, f"Elements are outside the range {span}.", {"target": x})

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        x = as_array(target)
        self._fail_unless(np.isin(x, [*expected_set]), f"Elements are not in {expected_set}.", {"target": x})

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(dtypes.as_dtype(as_array(target).dtype), dtypes.as_dtype(expected_dtype))

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: Any = None) -> None:
        if not all(hasattr(x, "shape") for x in (input_a, input_b)):
            raise TypeError(f"assertShapeEqual takes arrays or tensors, not {input_a!r} and {input_b!r}.")
        self.assertEqual(tuple(input_a.shape), tuple(input_b.shape), msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, validate_message: Any, msg: Any = None
    ) -> None:
        expected = expected_message_maybe_ascii
        if isinstance(expected, str | bytes):
            from google.protobuf import text_format

            expected = text_format.Merge(expected, type(validate_message)())
        self.assertEqual(expected, validate_message, msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        """A block that raises an error whose message matches a pattern, or that a function accepts."""
        with self.assertRaises(exception_type) as caught:
            yield
        error, wanted = caught.exception, expected_err_re_or_predicate
        found = wanted(error) if callable(wanted) else re.search(wanted, str(error))
        self.assertTrue(found, f"{error!r} does not match {wanted!r}.")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(_errors.OpError, expected_err_re_or_predicate)

    def assertRaisesIncompatibleShapesError(self, exception_type: Any = _errors.InvalidArgumentError) -> Any:
        return self.assertRaisesWithPredicateMatch(exception_type, "(?i)shapes|dimensions")

    # Names that unittest has dropped.
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex


def main(argv: list[str] | None = None) -> None:
    """Runs the tests of the main module, and exits."""
    absltest.main(argv=argv)
