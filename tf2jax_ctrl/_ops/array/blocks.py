"""Moving blocks of an image between its spatial axes and its batch or channels."""

import math
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.array import shape_rules
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of, static_pairs, static_shape
from tf2jax_ctrl._ops.array.rearranging import pad
from tf2jax_ctrl._ops.array.reshaping import reshape, transpose


def _blocks(op: str, block_shape: TensorLike, x: Tensor) -> Shape:
    blocks = static_shape(op, block_shape, "block_shape")
    if 0 in blocks or len(blocks) >= x.ndim:
        raise invalid_argument(f"{op}: block_shape {list(blocks)} does not fit a tensor of shape {x.shape}.")
    return blocks


@operation("space_to_batch_nd", shape=shape_rules.space_to_batch_nd, tf="SpaceToBatchND")
def space_to_batch_nd(
    input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: str | None = None
) -> Tensor:
    """Pads the axes after the batch, and makes each position within a block a batch entry of its own."""
    op, x = "space_to_batch", convert_to_tensor(input)
    blocks = _blocks(op, block_shape, x)
    rank = len(blocks)
    x = pad(x, [(0, 0), *static_pairs(op, "paddings", paddings, rank), *[(0, 0)] * (x.ndim - rank - 1)])
    batch, space, rest = len(x), dims_of(x)[1 : rank + 1], dims_of(x)[rank + 1 :]
    if any(size % block for size, block in zip(space, blocks)):
        raise invalid_argument(
            f"{op}: block_shape {list(blocks)} must divide the padded sizes {list(space)}."
        )
    counts = [size // block for size, block in zip(space, blocks)]
    x = reshape(x, [batch, *(size for pair in zip(counts, blocks) for size in pair), math.prod(rest)])
    x = transpose(x, [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)])
    return reshape(x, [batch * math.prod(blocks), *counts, *rest])


@operation("batch_to_space", shape=shape_rules.batch_to_space, tf="BatchToSpaceND")
def batch_to_space(
    input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: str | None = None
) -> Tensor:
    """Undoes `space_to_batch`."""
    op, x = "batch_to_space", convert_to_tensor(input)
    blocks = _blocks(op, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, x)
    rank, (batch, left_over) = len(blocks), divmod(len(x), math.prod(blocks))
    crops, counts, rest = (
        static_pairs(op, "crops", crops, rank),
        dims_of(x)[1 : rank + 1],
        dims_of(x)[rank + 1 :],
    )
    space = [count * block for count, block in zip(counts, blocks)]
    if left_over or any(sum(pair) > size for pair, size in zip(crops, space)):
        raise invalid_argument(f"{op}: blocks {list(blocks)} and crops {crops} do not fit shape {x.shape}.")
    x = reshape(x, [*blocks, batch, *counts, math.prod(rest)])
    x = transpose(x, [rank, *(axis for i in range(rank) for axis in (rank + 1 + i, i)), 2 * rank + 1])
    kept = (slice(low, size - high) for (low, high), size in zip(crops, space))
    return reshape(x, [batch, *space, *rest])[:, *kept]


@operation("required_space_to_batch_paddings", shape=shape_rules.required_paddings)
def required_space_to_batch_paddings(
    input_shape: TensorLike,
    block_shape: TensorLike,
    base_paddings: TensorLike = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Paddings after which the blocks divide the shape, and the crops that take the extra off again."""
    op = "required_space_to_batch_paddings"
    sizes, blocks = (np.array(static_shape(op, value), int) for value in (input_shape, block_shape))
    if sizes.shape != blocks.shape:
        raise ValueError(f"{op}: input_shape {sizes} and block_shape {blocks} must be of one length.")
    if not blocks.all():
        raise invalid_argument(f"{op}: block_shape must be positive, but is {blocks}.")
    crops = np.zeros((len(blocks), 2), int)
    base = crops + (
        0 if base_paddings is None else static_pairs(op, "base_paddings", base_paddings, len(blocks))
    )
    crops[:, 1] = -(sizes + base.sum(1)) % blocks
    return convert_to_tensor(base + crops, dtypes.int32), convert_to_tensor(crops, dtypes.int32)


def _image(op: str, input: TensorLike, block_size: int, data_format: Any) -> Tensor:
    x = convert_to_tensor(input)
    if x.ndim != 4 or block_size < 2 or data_format not in ("NHWC", "NCHW"):
        raise invalid_argument(
            f'{op} needs rank 4, block_size >= 2 and "NHWC" or "NCHW", not shape {x.shape}, {block_size} and '
            f"{data_format!r}."
        )
    return transpose(x, (0, 2, 3, 1)) if data_format == "NCHW" else x


def _regrouped(x: Tensor, split: Shape, joined: Shape, data_format: str) -> Tensor:
    x = reshape(transpose(reshape(x, split), (0, 1, 3, 2, 4, 5)), joined)
    return transpose(x, (0, 3, 1, 2)) if data_format == "NCHW" else x


@operation("nn.space_to_depth", shape=shape_rules.space_to_depth, tf="SpaceToDepth")
def space_to_depth(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Moves each square block of pixels into the channels of one."""
    x = _image("space_to_depth", input, block_size, data_format)
    (batch, height, width, depth), k = dims_of(x), block_size
    if height % k or width % k:
        raise invalid_argument(f"space_to_depth: block_size {k} must divide the sizes {height} and {width}.")
    split = (batch, height // k, k, width // k, k, depth)
    return _regrouped(x, split, (batch, height // k, width // k, k * k * depth), data_format)


@operation("nn.depth_to_space", shape=shape_rules.depth_to_space, tf="DepthToSpace")
def depth_to_space(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Undoes `space_to_depth`."""
    x = _image("depth_to_space", input, block_size, data_format)
    (batch, height, width, depth), k = dims_of(x), block_size
    if depth % k**2:
        raise invalid_argument(f"depth_to_space: the square of block_size {k} must divide {depth} channels.")
    split = (batch, height, width, k, k, depth // k**2)
    return _regrouped(x, split, (batch, height * k, width * k, depth // k**2), data_format)
