"""The raw ops, and those of XLA, that Keras calls where there is no public op."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, xp
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.shapes import Dimension
from tf2jax_ctrl._core.static import require_static, static_axis, static_ints
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace, no_gradient
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.array.arguments import index_dtype
from tf2jax_ctrl._ops.gradient_rules.tools import moves
from tf2jax_ctrl._ops.shape_rules import (
    like,
    partial,
)


@no_gradient
def _bucketize(xp: Namespace, x: Array, *, boundaries: tuple[float, ...]) -> Array:
    edges = np.array(boundaries, np.float32)
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    return xp.searchsorted(edges.astype(x.dtype), x, side="right").astype(np.int32)


def _buckets_shape(input: TensorLike, boundaries: Sequence[float], name: str | None = None) -> TensorSpec:
    return TensorSpec(convert_to_tensor(input).shape, dtypes.int32)


@operation("raw.Bucketize", shape=_buckets_shape, tf="Bucketize")
def Bucketize(input: TensorLike, boundaries: Sequence[float], name: str | None = None) -> Tensor:
    """How many of the sorted `boundaries` each element has reached."""
    edges = tuple(map(float, boundaries))
    if list(edges) != sorted(edges):
        raise invalid_argument(f"Bucketize: boundaries must be sorted, not {list(edges)}.")
    return apply(_bucketize, convert_to_tensor(input), boundaries=edges)


class _Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class _UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def _unique_shape(
    x: TensorLike, axis: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> _UniqueWithCounts:
    x, axes = convert_to_tensor(x), partial(axis)
    dims, length = x.ndim and [None] * x.ndim, None
    if x.ndim and axes is not None and None not in axes:
        along = static_axis("UniqueWithCountsV2", axes[0] if axes else 0, x.ndim)
        dims, length = [None if i == along else size for i, size in enumerate(x.shape)], x.shape[along]
    dtype = index_dtype("UniqueWithCountsV2", out_idx)
    specs: Any = TensorSpec(dims, x.dtype), TensorSpec([length], dtype), TensorSpec([None], dtype)
    return _UniqueWithCounts(*specs)


@operation(
    "raw.UniqueWithCountsV2",
    shape=_unique_shape,
    effects=Effects.HOST,
    tf="UniqueWithCountsV2",
    no_gradient=True,
)
def UniqueWithCountsV2(
    x: TensorLike, axis: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> _UniqueWithCounts:
    """The distinct slices along `axis[0]`, in order of first appearance, as `tf.unique_with_counts` gives."""
    op, x = "UniqueWithCountsV2", convert_to_tensor(x)
    axes = static_ints(op, "axis", axis)
    if len(axes) > 1 or (not axes and x.ndim != 1):
        raise invalid_argument(f"{op}: axis must hold one axis, or none for a vector, not {list(axes)}.")
    along = static_axis(op, axes[0] if axes else 0, x.ndim)
    values, numbers = require_static(op, "the number of results", x), {}  # type: ignore[var-annotated]
    slices = np.moveaxis(values, along, 0)
    keys = slices.tolist() if x.ndim == 1 else (tuple(part.ravel().tolist()) for part in slices)
    idx = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    _, first, counts = np.unique(idx, return_index=True, return_counts=True)
    return _UniqueWithCounts(
        convert_to_tensor(values.take(first, along)), *(convert_to_tensor(n, out_idx) for n in (idx, counts))
    )


def UniqueV2(
    x: TensorLike, axis: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> _Unique:
    """`UniqueWithCountsV2` without the counts."""
    return _Unique(*UniqueWithCountsV2(x, axis, out_idx)[:2])


def CudnnRNNV3(
    input: TensorLike,
    input_h: TensorLike,
    input_c: TensorLike,
    params: TensorLike,
    sequence_lengths: TensorLike,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
    is_training: bool = True,
    time_major: bool = True,
    name: str | None = None,
) -> NoReturn:
    """Never found, as on a machine without cuDNN. That is how a library learns to take its plain loop."""
    raise _errors.NotFoundError(None, None, "tf2jax_ctrl has no cuDNN kernel for RNNs. Use a loop.")


def CudnnRNN(
    input: TensorLike,
    input_h: TensorLike,
    input_c: TensorLike,
    params: TensorLike,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0,
    seed: int = 0,
    seed2: int = 0,
    is_training: bool = True,
    name: str | None = None,
) -> list[Tensor]:
    """Not found when it runs. It can be recorded, for libraries that trace a form for each kind of device."""
    x, h, c = map(convert_to_tensor, (input, input_h, input_c))
    for each in (x, h, c):
        each.shape.assert_has_rank(3)
    width = Dimension(h.shape[2]) * (2 if direction == "bidirectional" else 1)
    specs = [TensorSpec(shape, x.dtype) for shape in (x.shape[:2] + [width], h.shape, c.shape, None)]
    return on_host("CudnnRNN", lambda: CudnnRNNV3(x, h, c, params, None), [], specs, stateful=True)


def _update_slice(namespace: Namespace, x: Array, update: Array, starts: Array) -> Array:
    return xp.dynamic_update_slice(namespace, x, update, [starts[i] for i in range(x.ndim)])


moves(_update_slice, 0, 1)


def _updated_shape(input: TensorLike, update: TensorLike, *_: Any, **__: Any) -> TensorSpec:
    x, update = convert_alike("dynamic_update_slice", input, update)
    x.shape.assert_same_rank(update.shape)
    return like(x)


@operation("raw.dynamic_update_slice", shape=_updated_shape, tf="XlaDynamicUpdateSlice")
def dynamic_update_slice(
    input: TensorLike, update: TensorLike, indices: TensorLike, name: str | None = None
) -> Tensor:
    """`input` with `update` written at `indices`, which are shifted into bounds if need be."""
    x, update = convert_alike("dynamic_update_slice", input, update)
    starts = convert_to_tensor(indices, dtype_hint=dtypes.int32)
    fits = update.ndim == x.ndim and all(m <= n for m, n in zip(update.shape, x.shape))
    if not (fits and starts.shape == (x.ndim,) and starts.dtype.is_integer):
        raise invalid_argument(
            f"dynamic_update_slice: an update of shape {update.shape} at {starts.dtype.name} indices of "
            f"shape {starts.shape} does not fit shape {x.shape}. Pass one integer for each axis."
        )
    return apply(_update_slice, x, update, starts)


def get_build_info() -> dict[str, Any]:
    """No kernel here is TensorFlow's own for any accelerator."""
    return {"is_cuda_build": False, "is_rocm_build": False, "is_tensorrt_build": False}
