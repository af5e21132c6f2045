"""The shape rules of the array ops. Each takes the arguments of the op that it is named for."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops.array.arguments import (
    convert_all,
    index_dtype,
    index_tensor,
    on_and_off,
    one_hot_indices,
    pad_mode,
    refuse_layout,
    selector,
    static_pairs,
)
from tf2jax_ctrl._ops.shape_rules import (
    Dim,
    after,
    at_least,
    axis_in,
    broadcast,
    computed,
    count_of,
    inserted,
    integer,
    integers,
    like,
    of_rank,
    partial,
    product,
    ranked,
    replaced,
    same_shape,
    same_size,
    shape_from,
    size_from,
    stretched,
    total,
)


def _axes(op: str, axes: Any, rank: Dim) -> list[Dim] | None:
    given = integers(op, "the axis", axes)
    return None if given is None else [axis_in(op, axis, rank) for axis in given]


def _quotient(op: str, size: Dim, parts: Dim) -> Dim:
    if size is not None and parts is not None and (parts < 1 or size % parts):
        raise invalid_argument(f"{op}: a size of {size} does not divide into {parts} equal parts.")
    return computed(lambda size, parts: size // parts, size, parts)


# Making


def uniform(shape: Any, dtype: Any = dtypes.float32, name: Any = None, layout: Any = None) -> TensorSpec:
    """The rule of `zeros` and `ones`."""
    refuse_layout("zeros and ones", layout)
    return TensorSpec(shape_from("zeros and ones", shape), convert_to_tensor([], dtype).dtype)


def fill(dims: Any, value: Any, name: Any = None, layout: Any = None) -> TensorSpec:
    refuse_layout("fill", layout)
    value = convert_to_tensor(value)
    if value.ndim:
        same_shape("fill", value.shape, [1])
    return TensorSpec(shape_from("fill", dims), value.dtype)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: Any = None,
) -> TensorSpec:
    sizes = [num_rows, num_rows if num_columns is None else num_columns]
    batch = shape_from("eye", [] if batch_shape is None else batch_shape)
    matrix = [size_from("eye", "the size", size) for size in sizes]
    return TensorSpec(batch + matrix, convert_to_tensor(False, dtype).dtype)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
    name: Any = None,
) -> TensorSpec:
    shape, size = one_hot_indices(indices).shape, size_from("one_hot", "the depth", depth)
    on, _ = on_and_off(on_value, off_value, dtype)
    return TensorSpec(inserted("one_hot", shape, -1 if axis is None else axis, size), on.dtype)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: Any = None) -> TensorSpec:
    limit = None if maxlen is None else static_value(maxlen)
    if maxlen is not None:
        ranked("sequence_mask", convert_to_tensor(maxlen).shape, 0)
    size = None if limit is None else size_from("sequence_mask", "maxlen", int(np.ceil(limit)))
    return TensorSpec(convert_to_tensor(lengths).shape + [size], convert_to_tensor(False, dtype).dtype)


def grid(x: Tensor, vectors: Sequence[Tensor], axis: int) -> TensorSpec:
    return TensorSpec([count_of(vector.shape) for vector in vectors], x.dtype)


def counted(start: Tensor, limit: Tensor, delta: Tensor) -> TensorSpec:
    return TensorSpec([None], start.dtype)


def linspace_dtype(dtype: dtypes.DType) -> dtypes.DType:
    if not dtype.is_integer:
        return dtype
    return dtypes.float64 if dtype.size > 2 and dtypes.X64 else dtypes.float32


def linspace(start: Any, stop: Any, num: Any, name: Any = None, axis: Any = 0) -> TensorSpec:
    start = convert_to_tensor(start)
    ends = broadcast("linspace", start.shape, convert_to_tensor(stop, start.dtype).shape)
    shape = inserted("linspace", ends, axis, size_from("linspace", "num", num))
    return TensorSpec(shape, linspace_dtype(start.dtype))


# Reshaping


def reshape(tensor: Any, shape: Any, name: Any = None) -> TensorSpec:
    tensor, asked = convert_to_tensor(tensor), integers("reshape", "the shape", shape)
    if asked is None:
        return TensorSpec(None, tensor.dtype)
    count, fixed = count_of(tensor.shape), [size for size in asked if size not in (None, -1)]
    rest, missing = product(fixed), None
    if asked.count(-1) > 1 or any(size and size < 0 for size in fixed):
        raise invalid_argument(f"reshape: the shape {asked} may have one -1, and no other negative size.")
    if len(fixed) == len(asked) and count not in (None, rest):
        raise invalid_argument(f"reshape: a tensor of shape {tensor.shape} cannot take the shape {asked}.")
    if len(fixed) == len(asked) - 1 and rest:
        missing = _quotient("reshape", count, rest)
    return TensorSpec([missing if size in (None, -1) else size for size in asked], tensor.dtype)


def squeeze(input: Any, axis: Any = None, name: Any = None) -> TensorSpec:
    tensor = convert_to_tensor(input)
    axes = [] if axis is None else _axes("squeeze", axis, tensor.ndim)
    if not axes or tensor.ndim is None:
        return TensorSpec(None, tensor.dtype)
    if None in axes:  # two that are unknown may be the same
        return TensorSpec(replaced(tensor.shape, None) if len(axes) == 1 else None, tensor.dtype)
    if any(tensor.shape[i] not in (1, None) for i in axes):
        raise invalid_argument(f"squeeze: axes {axes} of shape {tensor.shape} must all have size 1.")
    return TensorSpec([size for i, size in enumerate(tensor.shape) if i not in axes], tensor.dtype)


def expand_dims(input: Any, axis: Any, name: Any = None) -> TensorSpec:
    tensor = convert_to_tensor(input)
    return TensorSpec(inserted("expand_dims", tensor.shape, axis, 1), tensor.dtype)


def transpose(a: Any, perm: Any = None, conjugate: Any = False, name: Any = None) -> TensorSpec:
    a = convert_to_tensor(a)
    if perm is None:
        return TensorSpec(a.shape[::-1], a.dtype)
    axes = _axes("transpose", perm, a.ndim)
    if axes is None:
        return TensorSpec(of_rank(a.ndim), a.dtype)
    shape, known = ranked("transpose", a.shape, len(axes)), [axis for axis in axes if axis is not None]
    if len(set(known)) != len(known):
        raise invalid_argument(f"transpose: perm must name each of {len(axes)} axes once, but is {axes}.")
    return TensorSpec([None if axis is None else shape[axis] for axis in axes], a.dtype)


def broadcast_to(input: Any, shape: Any, name: Any = None) -> TensorSpec:
    tensor, target = convert_to_tensor(input), shape_from("broadcast_to", shape)
    return TensorSpec(stretched("broadcast_to", tensor.shape, target), tensor.dtype)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> TensorSpec:
    op = "broadcast_dynamic_shape"
    rank = computed(max, shape_from(op, shape_x).rank, shape_from(op, shape_y).rank)
    dtype = next((s.dtype for s in convert_all(op, [shape_x, shape_y]) if s.dtype.is_integer), None)
    return TensorSpec([rank], index_dtype(op, dtype))


# Joining and cutting


def concat(values: Any, axis: Any, name: Any = None) -> TensorSpec:
    tensors = convert_all("concat", values if isinstance(values, list | tuple) else [values])
    if len(tensors) == 1:
        return like(tensors[0])
    rank = next((t.ndim for t in tensors if t.ndim is not None), None)
    shapes = [ranked("concat", at_least("concat", t.shape, 1), rank) for t in tensors]
    at = axis_in("concat", axis, rank)
    others = same_shape("concat", *(replaced(shape, at, None) for shape in shapes))
    size = None if at is None else total(shape[at] for shape in shapes)
    return TensorSpec(replaced(others, at, size), tensors[0].dtype)


def stack(values: Any, axis: Any = 0, name: Any = None) -> TensorSpec:
    if not isinstance(values, list | tuple) and integer("stack", "the axis", axis) == 0:
        return like(values)
    tensors = convert_all("stack", list(values))
    shape = same_shape("stack", *(t.shape for t in tensors))
    return TensorSpec(inserted("stack", shape, axis, len(tensors)), tensors[0].dtype)


def _number_of_results(op: str, *counts: Dim) -> int:
    if (count := same_size(op, *counts)) is None:
        raise ValueError(
            f"{op}: the number of results cannot be inferred from a shape that is only partly known. "
            "Pass num, or use set_shape."
        )
    return count


def unstack(value: Any, num: Any = None, axis: Any = 0, name: Any = None) -> list[TensorSpec]:
    value = convert_to_tensor(value)
    at, asked = axis_in("unstack", axis, value.ndim), num if num is None else integer("unstack", "num", num)
    count = _number_of_results("unstack", asked, None if at is None else value.shape[at])
    return [TensorSpec(replaced(value.shape, at), value.dtype)] * count


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: Any = None
) -> list[TensorSpec]:
    value = convert_to_tensor(value)
    at = axis_in("split", axis, value.ndim)
    length = None if at is None else value.shape[at]
    if isinstance(num_or_size_splits, numbers.Integral):
        sizes = [_quotient("split", length, int(num_or_size_splits))] * int(num_or_size_splits)
    elif convert_to_tensor(num_or_size_splits).ndim == 0:
        raise ValueError("split: num_or_size_splits must be a Python integer or a vector of sizes.")
    else:
        asked = integers("split", "the sizes", num_or_size_splits)
        count = _number_of_results("split", num, None if asked is None else len(asked))
        sizes = _split_sizes(asked or [None] * count, length)
    return [TensorSpec(replaced(value.shape, at, size), value.dtype) for size in sizes]


def _split_sizes(asked: list[Dim], length: Dim) -> list[Dim]:
    given = [size for size in asked if size is not None and size != -1]
    left = None if length is None else length - sum(given)
    if asked.count(-1) > 1 or min([*given, left or 0]) < 0 or (left and len(given) == len(asked)):
        raise invalid_argument(f"split: sizes {asked} must add up to {length}. One of them may be -1.")
    rest = left if len(given) == len(asked) - 1 else None
    return [rest if size in (None, -1) else size for size in asked]


def slice(input_: Any, begin: Any, size: Any, name: Any = None) -> TensorSpec:
    tensor, starts, sizes = convert_to_tensor(input_), partial(begin), integers("slice", "the size", size)
    rank = same_size("slice", tensor.ndim, *(len(x) for x in (starts, sizes) if x is not None))
    if rank is None or sizes is None:
        return TensorSpec(of_rank(rank), tensor.dtype)
    lengths = []
    for dim, start, length in zip(tensor.shape.with_rank(rank), starts or [None] * rank, sizes):
        if (length or 0) < -1 or (dim is not None and (start or 0) + max(length or 0, 0) > dim):
            raise invalid_argument(f"slice: shape {tensor.shape} cannot give sizes {sizes} from {starts}.")
        lengths.append(computed(lambda dim, start: dim - start, dim, start) if length == -1 else length)
    return TensorSpec(lengths, tensor.dtype)


# Rearranging


def tile(input: Any, multiples: Any, name: Any = None) -> TensorSpec:
    tensor, counts = convert_to_tensor(input), shape_from("tile", multiples, "multiples")
    shape = ranked("tile", tensor.shape, counts.rank)
    sizes = None if shape.rank is None else [product([size, counts[i]]) for i, size in enumerate(shape)]
    return TensorSpec(sizes, tensor.dtype)


def repeat(input: Any, repeats: Any, axis: Any = None, name: Any = None) -> TensorSpec:
    tensor, counts = convert_to_tensor(input), shape_from("repeat", repeats, "repeats")
    shape = TensorShape([count_of(tensor.shape)]) if axis is None or tensor.ndim == 0 else tensor.shape
    at = axis_in("repeat", 0 if axis is None else axis, shape.rank)
    if at is None or counts.rank is None:
        size = None
    elif counts.rank == 1:
        size = product([shape[at], counts[0]])
    else:
        same_size("repeat", shape[at], counts.rank)
        size = total(counts)
    return TensorSpec(replaced(shape, at, size), tensor.dtype)


def margins(op: str, what: str, pairs: Any, count: Dim) -> list[Dim] | None:
    """The sum of each pair of paddings or crops, of which there must be `count`."""
    tensor = convert_to_tensor(pairs, dtype_hint=dtypes.int32)
    count = same_shape(op, tensor.shape, [count, 2])[0]
    if count is None:
        return None
    if static_value(tensor) is not None:
        return [sum(pair) for pair in static_pairs(op, what, tensor, count)]
    entries = partial(index_tensor(op, tensor)) or [None] * (2 * count)
    return [total(entries[2 * i : 2 * i + 2]) for i in range(count)]


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: Any = None
) -> TensorSpec:
    tensor = convert_to_tensor(tensor)
    if pad_mode(mode) == "constant" and not isinstance(constant_values, int | float):
        ranked("pad", convert_alike("pad", tensor, constant_values)[1].shape, 0)
    added = margins("pad", "paddings", paddings, tensor.ndim)
    sizes = None if added is None else [total([tensor.shape[i], more]) for i, more in enumerate(added)]
    return TensorSpec(sizes, tensor.dtype)


def roll(input: Any, shift: Any, axis: Any, name: Any = None) -> TensorSpec:
    spec, shift = like(input), index_tensor("roll", shift)
    axes = _axes("roll", axis, spec.shape.rank)
    same_size("roll", count_of(shift.shape), None if axes is None else len(axes))
    return spec


def reverse(tensor: Any, axis: Any, name: Any = None) -> TensorSpec:
    spec = like(tensor)
    ranked("reverse", convert_to_tensor(axis).shape, 1)
    _axes("reverse", axis, spec.shape.rank)
    return spec


def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None, name: Any = None
) -> TensorSpec:
    op, tensor = "reverse_sequence", convert_to_tensor(input)
    (count,) = ranked(op, index_tensor(op, seq_lengths).shape, 1)
    batch, _ = (
        axis_in(op, axis, tensor.ndim) for axis in (0 if batch_axis is None else batch_axis, seq_axis)
    )
    return TensorSpec(
        same_shape(op, tensor.shape, replaced(of_rank(tensor.ndim), batch, count)), tensor.dtype
    )


# Gathering and scattering


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: Any = 0,
    name: Any = None,
) -> TensorSpec:
    params, indices = convert_to_tensor(params), index_tensor("gather", indices)
    batch = integer("gather", "batch_dims", batch_dims)
    asked = batch if axis is None else integer("gather", "the axis", axis)
    at = axis_in("gather", asked, params.ndim)
    if asked == 0:
        batch = 0
    if batch is None or params.ndim is None or indices.ndim is None or (at is None and batch):
        return TensorSpec(None, params.dtype)
    if at is None:
        return TensorSpec(replaced(params.shape, None, *indices.shape), params.dtype)
    batch += indices.ndim * (batch < 0)
    if not 0 <= batch <= min(at, indices.ndim):
        raise invalid_argument(f"gather: batch_dims must not pass axis {at} or the rank of {indices.shape}.")
    shared = same_shape("gather", params.shape[:batch], indices.shape[:batch])
    return TensorSpec(shared + replaced(params.shape, at, *indices.shape[batch:])[batch:], params.dtype)


def gather_nd(
    params: Any, indices: Any, batch_dims: Any = 0, name: Any = None, bad_indices_policy: str = ""
) -> TensorSpec:
    op = "gather_nd"
    params, shape = convert_to_tensor(params), at_least(op, index_tensor(op, indices).shape, 1)
    batch = integer(op, "batch_dims", batch_dims)
    if batch is None or shape[-1] is None:
        return TensorSpec(None, params.dtype)
    shared = same_shape(op, params.shape[:batch], shape[:batch])
    rest = at_least(op, params.shape, batch + shape[-1])[batch + shape[-1] :]
    return TensorSpec(shared + shape[batch:-1] + rest, params.dtype)


def unravel_index(indices: Any, dims: Any, name: Any = None) -> TensorSpec:
    indices = index_tensor("unravel_index", indices)
    return TensorSpec([shape_from("unravel_index", dims).rank] + indices.shape, indices.dtype)


def _scattered(op: str, shape: TensorShape, indices: Any, updates: Tensor) -> TensorSpec:
    places = at_least(op, index_tensor(op, indices).shape, 1)
    places += [1] if places.rank == 1 else []
    if (depth := places[-1]) is not None:
        same_shape(op, at_least(op, shape, depth)[depth:], after(op, updates.shape, places[:-1]))
    return TensorSpec(shape, updates.dtype)


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: Any = None
) -> TensorSpec:
    return _scattered("scatter_nd", shape_from("scatter_nd", shape), indices, convert_to_tensor(updates))


def tensor_scatter(tensor: Any, indices: Any, updates: Any, *options: Any, **named: Any) -> TensorSpec:
    tensor, updates = convert_alike("tensor_scatter_nd", tensor, updates)
    return _scattered("tensor_scatter_nd", tensor.shape, indices, updates)


def dynamic_stitch(indices: Any, data: Any, name: Any = None) -> TensorSpec:
    op = "dynamic_stitch"
    places, parts = [index_tensor(op, part) for part in indices], convert_all(op, data)
    same_size(op, len(places), len(parts))
    tail = same_shape(op, *(after(op, part.shape, place.shape) for place, part in zip(places, parts)))
    ends = [None if known is None else int(known.max(initial=-1)) + 1 for known in map(static_value, places)]
    return TensorSpec([computed(max, 0, *ends)] + tail, parts[0].dtype)


# Choosing by value


def where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> TensorSpec:
    if x is None and y is None:
        return TensorSpec([None, convert_to_tensor(condition).ndim], index_dtype("where", dtypes.int64))
    condition, (x, y) = selector(condition, x, y), convert_all("where", (x, y))
    return TensorSpec(broadcast("where", condition.shape, x.shape, y.shape), x.dtype)


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: Any = None) -> TensorSpec:
    op, tensor, mask = "boolean_mask", convert_to_tensor(tensor), convert_to_tensor(mask)
    at, known = axis_in(op, 0 if axis is None else axis, tensor.ndim), static_value(mask)
    at_least(op, mask.shape, 1)
    if tensor.ndim is None or mask.ndim is None:
        return TensorSpec(None, tensor.dtype)
    if at is None:
        return TensorSpec(of_rank(tensor.ndim - mask.ndim + 1), tensor.dtype)
    count = None if known is None else np.count_nonzero(known)
    return TensorSpec(tensor.shape[:at] + [count] + after(op, tensor.shape[at:], mask.shape), tensor.dtype)


def dynamic_partition(data: Any, partitions: Any, num_partitions: Any, name: Any = None) -> list[TensorSpec]:
    op, data = "dynamic_partition", convert_to_tensor(data)
    rows = after(op, data.shape, index_tensor(op, partitions).shape)
    if (count := integer(op, "num_partitions", num_partitions)) is None:
        raise TypeError(f"{op}: num_partitions is the number of results, so it must be a Python integer.")
    return [TensorSpec([None] + rows, data.dtype)] * count


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: Any = None) -> list[TensorSpec]:
    x, dtype = convert_to_tensor(x), index_dtype("unique", out_idx)
    return [
        TensorSpec([None], x.dtype),
        TensorSpec(ranked("unique", x.shape, 1), dtype),
        TensorSpec([None], dtype),
    ]


def unique(*args: Any, **kwargs: Any) -> list[TensorSpec]:
    return unique_with_counts(*args, **kwargs)[:2]


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: Any = None
) -> TensorSpec:
    return like(
        convert_alike("searchsorted", sorted_sequence, values)[1], index_dtype("searchsorted", out_type)
    )


# Blocks


def _blocks(op: str, x: Tensor, block_shape: Any, pairs: Any) -> list[tuple[Dim, Dim, Dim]] | None:
    """For each axis that is cut into blocks: its size, the block's size and its margin."""
    blocks = shape_from(op, block_shape, "block_shape")
    added = margins(op, "the paddings or crops", pairs, blocks.rank)
    if added is None or at_least(op, x.shape, len(added) + 1).rank is None:
        return None
    return [(x.shape[i + 1], blocks[i], margin) for i, margin in enumerate(added)]


def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any, name: Any = None) -> TensorSpec:
    op, x = "space_to_batch", convert_to_tensor(input)
    if (axes := _blocks(op, x, block_shape, paddings)) is None:
        return TensorSpec(of_rank(x.ndim), x.dtype)
    batch = product([x.shape[0], *(block for _, block, _ in axes)])
    counts = [_quotient(op, total([size, margin]), block) for size, block, margin in axes]
    return TensorSpec([batch, *counts] + x.shape[len(axes) + 1 :], x.dtype)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: Any = None) -> TensorSpec:
    op, x = "batch_to_space", convert_to_tensor(input)
    if (
        axes := _blocks(op, x, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, crops)
    ) is None:
        return TensorSpec(of_rank(x.ndim), x.dtype)
    batch = _quotient(op, x.shape[0], product(block for _, block, _ in axes))
    space = [computed(lambda size, block, margin: size * block - margin, *axis) for axis in axes]
    return TensorSpec([batch, *space] + x.shape[len(axes) + 1 :], x.dtype)


def required_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: Any = None
) -> tuple[TensorSpec, TensorSpec]:
    op = "required_space_to_batch_paddings"
    count = same_size(op, shape_from(op, input_shape).rank, shape_from(op, block_shape).rank)
    return TensorSpec([count, 2], dtypes.int32), TensorSpec([count, 2], dtypes.int32)


def _image(op: str, input: Any, block_size: Any, data_format: str, to_depth: bool) -> TensorSpec:
    x, k = convert_to_tensor(input), integer(op, "block_size", block_size)
    sizes = dict(zip(data_format, ranked(op, x.shape, 4)))
    for axis, factor in {"H": k, "W": k, "C": product([k, k])}.items():
        grows = (axis == "C") == to_depth
        sizes[axis] = product([sizes[axis], factor]) if grows else _quotient(op, sizes[axis], factor)
    return TensorSpec(sizes.values(), x.dtype)


def space_to_depth(input: Any, block_size: Any, data_format: str = "NHWC", name: Any = None) -> TensorSpec:
    return _image("space_to_depth", input, block_size, data_format, to_depth=True)


def depth_to_space(input: Any, block_size: Any, data_format: str = "NHWC", name: Any = None) -> TensorSpec:
    return _image("depth_to_space", input, block_size, data_format, to_depth=False)
