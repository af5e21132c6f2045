"""The same numbers as TensorFlow, and the same on both backends."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

recorded = runpy.run_path(str(Path(__file__).with_name("recorded.py")))
ANSWERS = json.loads(recorded["ANSWERS"].read_text())
TOLERANCES = {"float16": 1e-3, "bfloat16": 1e-2, "float32": 3e-6, "float64": 1e-13}


def assert_recorded(name, tensors):
    for tensor, (dtype, shape, values) in zip(tensors, ANSWERS[name], strict=True):
        found = recorded["encode"](tensor)
        assert found[:2] == [dtype, shape]
        if dtype in TOLERANCES:
            np.testing.assert_allclose(found[2], values, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])
        else:
            assert found[2] == values


@pytest.mark.parametrize("case", recorded["CASES"])
def test_numbers_are_tensorflows(tf, case):
    assert_recorded(case.__name__, case(tf))
