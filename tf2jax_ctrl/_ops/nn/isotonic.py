"""The nearest monotonic sequence. SciPy finds its runs on the host, and each run is then a mean."""

import importlib

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.math._common import REAL, operand
from tf2jax_ctrl._ops.math.segments import unsorted_segment_mean
from tf2jax_ctrl._ops.numpy.shaping import swapaxes


def _runs(x: np.ndarray) -> list[np.ndarray]:
    """The run that each element is in: counted within its row, and over all rows."""
    solve, runs = importlib.import_module("scipy.optimize").isotonic_regression, np.zeros(x.shape, np.int32)
    for row in np.ndindex(x.shape[:-1]) if x.size else ():
        runs[row][1:] = np.cumsum(np.diff(solve(x[row].astype(float), increasing=False).x) != 0)
    return [runs, runs + np.arange(x.size, dtype=np.int32).reshape(x.shape)[..., :1]]


def isotonic_regression(inputs: TensorLike, decreasing: bool = True, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The least-squares fit along `axis` that never rises (or never falls), and each element's run."""
    x = swapaxes(operand("isotonic_regression", inputs, REAL), axis, -1)
    if x.dtype.is_integer:
        x = math.cast(x, dtypes.float32 if x.dtype.size < 4 else dtypes.float64)
    specs = [TensorSpec(x.shape, dtypes.int32)] * 2
    runs, groups = on_host("isotonic_regression", _runs, [x if decreasing else -x], specs)
    fit = array.gather(unsorted_segment_mean(x, groups, array.size(x)), groups)
    return swapaxes(fit, axis, -1), swapaxes(runs, axis, -1)
