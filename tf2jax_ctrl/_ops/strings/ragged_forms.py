"""What the ops that join strings do with ragged tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import FROM_PARTS, dispatch, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.ragged.broadcasting import map_flat_values
from tf2jax_ctrl._ops.ragged.reductions import reduce
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.strings import joining
from tf2jax_ctrl._ops.strings.common import computed
from tf2jax_ctrl._ops.strings.numbers import as_string
from tf2jax_ctrl._ops.strings.splitting import rows_of


@dispatch(joining.join, RaggedTensor)
def _join(inputs: Sequence[Any], separator: str = "", name: str | None = None) -> RaggedTensor:
    return map_flat_values(lambda *parts: joining.join(parts, separator), *inputs)


@dispatch(joining.reduce_join, RaggedTensor)
def _reduce_join(
    inputs: RaggedTensor,
    axis: TensorLike = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    ops = joining.reduce_join, joining.unsorted_segment_join
    dense, by_segment = (functools.partial(op, separator=separator) for op in ops)
    return reduce(dense, by_segment, inputs, axis, keepdims)


@operation("strings.format_ragged", shape=FROM_PARTS)
def _as_lists(values: Tensor, nested_splits: Sequence[Tensor], edge: int | None) -> Tensor:
    """As Python writes nested lists, with `edge` entries at each end of one."""

    def spelled(item: Any) -> bytes:
        if isinstance(item, bytes):
            quoted = values.dtype is dtypes.string
            return b"'%s'" % item.replace(b"\\", b"\\\\").replace(b"'", b"\\'") if quoted else item
        parts = [*map(spelled, item)]
        if edge and 0 < 2 * edge < len(parts):
            parts[edge:-edge] = [b"..."]
        return b"[%s]" % b", ".join(parts)

    def text(flat: np.ndarray, *nested_splits: np.ndarray) -> bytes:
        rows = flat.tolist()
        for splits in reversed(nested_splits):
            rows = rows_of(rows, splits)
        return spelled(rows)

    return computed("format", text, as_string(values), *nested_splits, shape=[])


@dispatch(joining.format, RaggedTensor)
def _format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    first, *pieces = joining.template_pieces(template, placeholder, len(values))
    texts = [
        _as_lists(x.flat_values, x.nested_row_splits, summarize)
        if isinstance(x, RaggedTensor)
        else joining.format("{}", [x], "{}", summarize)
        for x in values
    ]
    return joining.join([first, *(part for pair in zip(texts, pieces) for part in pair)])
