"""How the ops on arrays and Variables, and the core's own kernels, are written."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops.resource_rules import SCATTERS
from tf2jax_ctrl._library.saved_model.writing.lowering import raw, writers, writes
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.array.subscripts import is_mask

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def vector(value: Any) -> Tensor:
    """Integers as a vector, also from a scalar, a TensorShape or an empty list."""
    value = value.as_list() if isinstance(value, TensorShape) else value
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int32)
    tensor = tensor if tensor.dtype in (dtypes.int32, dtypes.int64) else math.cast(tensor, dtypes.int32)
    if tensor.ndim == 0:
        return array.stack([tensor])
    return tensor if tensor.ndim == 1 else raw("Reshape", tensor, [-1])  # type: ignore[no-any-return]


def axis_of(op: str, axis: Any, rank: int | None = None) -> int:
    known = static_value(axis)
    if known is None or (known < 0 and rank is None):
        raise NotImplementedError(f"{op} needs a constant axis, and for a negative one a known rank")
    return int(known.item()) % rank if rank else int(known.item())


def _filled(shape: Any, value: Any, dtype: Any) -> Tensor:
    return raw(
        "Fill",
        vector(shape),
        convert_to_tensor(b"" if dtype is dtypes.string else dtype._numpy.type(value), dtype),
    )  # type: ignore[no-any-return]


def _like(op: str, value: int) -> Any:
    def rule(input: Any, dtype: Any, result: Any) -> Tensor:
        x = convert_to_tensor(input)
        return raw(op, x) if x.dtype is result else _filled(array.shape(x), value, result)  # type: ignore[no-any-return]

    return rule


def _shaped(x: Any, shape: Sequence[int], op: str) -> Any:
    return raw(op, x, vector(list(shape)))


# For each kernel that is applied outside any public op, by its name.
_KERNELS: dict[str, Any] = {
    "identity": lambda x: raw("Identity", x),
    "dense_identity": lambda x: raw("Reshape", x, array.shape(x)),
    "stop_gradient": lambda x: raw("StopGradient", x),
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "negative": lambda x: -x,
    "add_n": lambda *terms: raw("AddN", terms),
    "cast": lambda x, dtype: math.cast(x, dtype),
    "stack": lambda *parts, axis=0: raw("Pack", parts, axis=axis),
    "unstack": lambda x, axis=0: array.unstack(x, axis=axis),
    "reshape": lambda x, shape: _shaped(x, shape, "Reshape"),
    "broadcast_to": lambda x, shape: _shaped(x, shape, "BroadcastTo"),
    "row": lambda x, index: raw("GatherV2", x, index, 0),
    "either": lambda flag, x, y: array.where(flag, x, y),
}


@writes("Kernel")
def _kernel(kernel: Any, inputs: list[Tensor], options: Any, size: int) -> Any:
    name = kernel.__name__
    if name == "_or_last":
        index, last = inputs[0], dict(options)["last"]
        return math.cast(array.where((index < 0) | (index > last), last, index), dtypes.int32)
    if name not in _KERNELS or getattr(kernels, name) is not kernel:
        raise NotImplementedError("TensorFlow's graphs have no such op")
    return _KERNELS[name](*inputs, **dict(options))


writers(
    shape=lambda input, out_type: raw("Shape", input, out_type=out_type),
    size=lambda input, out_type, result: math.cast(
        raw("Size", input, out_type=dtypes.int32 if result is dtypes.int32 else dtypes.int64), result
    ),
    rank=lambda input: raw("Rank", input),
    ensure_shape=lambda x, shape: x if shape.rank is None else raw("EnsureShape", x, shape=shape),
    zeros=lambda shape, dtype, result: _filled(shape, 0, result),
    ones=lambda shape, dtype, result: _filled(shape, 1, result),
    zeros_like=_like("ZerosLike", 0),
    ones_like=_like("OnesLike", 1),
    fill=lambda dims, value: raw("Fill", vector(dims), value),
    reshape=lambda tensor, shape: raw("Reshape", tensor, vector(shape)),
    broadcast_to=lambda input, shape: raw("BroadcastTo", input, vector(shape)),
    broadcast_dynamic_shape=lambda shape_x, shape_y: raw("BroadcastArgs", vector(shape_x), vector(shape_y)),
    concat=lambda values, axis: (
        raw("ConcatV2", values, axis) if len(values) > 1 else raw("Identity", values[0])
    ),
    unstack=lambda value, num, axis: raw(
        "Unpack", value, num=convert_to_tensor(value).shape[axis] if num is None else num, axis=axis
    ),
    predicate=lambda op, value: math.cast(array.reshape(value, []), dtypes.bool),
    where=lambda condition, x, y: raw("Where", condition) if x is None else raw("SelectV2", condition, x, y),
    reverse_sequence=lambda input, seq_lengths, seq_axis, batch_axis: raw(
        "ReverseSequence", input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis or 0
    ),
)
writes("array.counted")(lambda start, limit, delta: raw("Range", start, limit, delta))
writes("tensors.where_rows")(lambda condition, x, y: raw("Select", condition, x, y))


@writes("squeeze")
def _squeeze(input: Any, axis: Any) -> Any:
    axes: Any = [] if axis is None else static_value(vector(axis))
    if axes is None:
        raise NotImplementedError("its axis is not a constant")
    return raw("Squeeze", input, squeeze_dims=list(axes))


@writes("transpose")
def _transpose(a: Any, perm: Any, conjugate: bool) -> Any:
    a = convert_to_tensor(a)
    perm = array.range(array.rank(a) - 1, -1, -1) if perm is None else vector(perm)
    return raw("ConjugateTranspose" if conjugate and a.dtype.is_complex else "Transpose", a, perm)


@writes("split")
def _split(value: Any, num_or_size_splits: Any, axis: Any, num: int | None) -> Any:
    parts = convert_to_tensor(num_or_size_splits)
    if parts.ndim == 0:
        return raw("Split", axis, value, num_split=axis_of("split", parts))
    return raw("SplitV", value, parts, axis, num_split=num or parts.shape[0])


@writes("gather")
def _gather(params: Any, indices: Any, validate_indices: Any, axis: Any, batch_dims: int) -> Any:
    indices = convert_to_tensor(indices, dtype_hint=dtypes.int32)
    batch_dims = batch_dims if batch_dims >= 0 else batch_dims + sizes.rank_of("gather", indices)
    return raw("GatherV2", params, indices, batch_dims if axis is None else axis, batch_dims=batch_dims)


@writes("gather_nd")
def _gather_nd(params: Any, indices: Any, batch_dims: int, bad_indices_policy: str) -> Any:
    indices = convert_to_tensor(indices, dtype_hint=dtypes.int32)
    if batch_dims:  # each index vector gets its place in the batch in front
        shape, rank = array.shape(indices, indices.dtype), sizes.rank_of("gather_nd", indices)
        axes = [array.reshape(array.range(shape[k]), [-1] + [1] * (rank - 1 - k)) for k in range(batch_dims)]
        indices = array.concat([*(x + array.zeros_like(indices[..., :1]) for x in axes), indices], -1)
    return raw("GatherNd", params, indices, bad_indices_policy=bad_indices_policy)


@writes("batch_to_space")
def _batch_to_space(input: Any, block_shape: Any, crops: Any) -> Any:
    return raw(
        "BatchToSpaceND", input, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, crops
    )


@writes("experimental.numpy.swapaxes")
def _swap_axes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(sizes.rank_of("swapaxes", a)))
    one, other = (axis_of("swapaxes", axis, len(order)) for axis in (axis1, axis2))
    order[one], order[other] = other, one
    return array.transpose(a, order)


@writes("one_hot")
def _one_hot(
    indices: Any, depth: Any, on_value: Any, off_value: Any, axis: Any, dtype: Any, result: Any
) -> Any:
    pairs = ((on_value, 1), (off_value, 0))
    values = [convert_to_tensor(result._numpy.type(k) if x is None else x, result) for x, k in pairs]
    return raw("OneHot", convert_to_tensor(indices), depth, *values, axis=axis)


@writes("pad")
def _pad(tensor: Any, paddings: Any, mode: str, constant_values: Any) -> Any:
    tensor = convert_to_tensor(tensor)
    if mode.upper() != "CONSTANT":
        return raw("MirrorPad", tensor, paddings, mode=mode.upper())
    if isinstance(constant_values, int | float) and constant_values == 0:
        return raw("Pad", tensor, paddings)
    return raw("PadV2", tensor, paddings, constant_values)


@writes("eye")
def _eye(num_rows: Any, num_columns: Any, batch_shape: Any, dtype: Any, result: Any) -> Any:
    columns = num_rows if num_columns is None else num_columns
    rows, columns = (array.range(math.cast(count, dtypes.int32)) for count in (num_rows, columns))
    matrix = math.cast(math.equal(rows[:, None], columns), result)
    if batch_shape is None:
        return matrix
    return array.broadcast_to(
        matrix, array.concat([math.cast(vector(batch_shape), dtypes.int32), array.shape(matrix)], 0)
    )


@writes("sequence_mask")
def _sequence_mask(lengths: Any, maxlen: Any, dtype: Any) -> Any:
    lengths = convert_to_tensor(lengths)
    maxlen = math.maximum(math.reduce_max(lengths), 0) if maxlen is None else convert_to_tensor(maxlen)
    return math.cast(array.range(maxlen) < math.cast(array.expand_dims(lengths, -1), maxlen.dtype), dtype)


@writes("boolean_mask")
def _boolean_mask(tensor: Any, mask: Any, axis: Any) -> Any:
    tensor, mask = convert_to_tensor(tensor), convert_to_tensor(mask)
    start, shape = axis_of("boolean_mask", axis or 0, tensor.ndim), array.shape(tensor)
    end = start + sizes.rank_of("boolean_mask", mask)
    sizes.require_same(shape[start:end], array.shape(mask), "boolean_mask: the shapes do not match.")
    flat = array.reshape(tensor, array.concat([shape[:start], [array.size(mask)], shape[end:]], 0))
    return array.gather(flat, array.where(array.reshape(mask, [-1]))[:, 0], axis=start)


@writes("repeat")
def _repeat(input: Any, repeats: Any, axis: Any) -> Any:
    x = (
        array.reshape(input, [-1])
        if axis is None or convert_to_tensor(input).ndim == 0
        else convert_to_tensor(input)
    )
    along = axis_of("repeat", axis or 0, x.ndim)
    ends = math.cumsum(array.broadcast_to(math.cast(repeats, dtypes.int32), [array.shape(x)[along]]))
    places = array.range(math.reduce_sum(ends[-1:]))
    return array.gather(x, array.searchsorted(ends, places, "right"), axis=along)


@writes("searchsorted")
def _searchsorted(sorted_sequence: Any, values: Any, side: str, out_type: Any) -> Any:
    rows, values = convert_alike("searchsorted", sorted_sequence, values)
    count = math.reduce_prod(array.shape(rows)[:-1])
    flat = [array.reshape(x, [count, array.shape(x)[-1]]) for x in (rows, values)]
    return array.reshape(
        raw("LowerBound" if side == "left" else "UpperBound", *flat, out_type=out_type), array.shape(values)
    )


def along_last(fn: Any, x: Any, axis: Any) -> Any:
    """For an op of TensorFlow that works only on the last axis."""
    x = convert_to_tensor(x)
    if axis is None or static_value(axis) == -1:
        return fn(x)
    order = list(range(sizes.rank_of("This op", x)))
    along = axis_of("This op", axis, x.ndim)
    order[along], order[-1] = order[-1], order[along]
    return array.transpose(fn(array.transpose(x, order)), order)


@writes("argsort")
def _argsort(values: Any, axis: Any, direction: str, stable: bool) -> Any:
    def order(x: Tensor) -> Any:
        if direction == "ASCENDING":  # unlike the negative, the complement of an integer never overflows
            x = raw("Invert", x, like=x) if x.dtype.is_integer else -x
        return raw("TopKV2", x, array.shape(x)[-1])[1]

    return along_last(order, values, axis)


@writes("sort")
def _sort(values: Any, axis: Any, direction: str) -> Any:
    def ordered(x: Tensor) -> Any:
        if direction == "ASCENDING" and x.dtype.is_floating:
            return -raw("TopKV2", -x, array.shape(x)[-1])[0]
        descending = raw("TopKV2", x, array.shape(x)[-1])[0]
        return descending if direction == "DESCENDING" else raw("ReverseV2", descending, [-1])

    return along_last(ordered, values, axis)


@writes("linspace")
def _linspace(start: Any, stop: Any, num: Any, axis: Any, result: Any) -> Any:
    start, stop = (math.cast(x, result) for x in convert_alike("linspace", start, stop))
    start, stop = (
        array.expand_dims(x + array.zeros_like(y), axis) for x, y in ((start, stop), (stop, start))
    )
    rank, count = sizes.rank_of("linspace", start), math.cast(num, dtypes.int32)
    along = axis_of("linspace", axis, rank)
    steps = array.reshape(array.range(count), [-1 if k == along else 1 for k in range(rank)])
    points = start + (stop - start) / math.cast(math.maximum(count - 1, 1), result) * math.cast(steps, result)
    return array.where(math.equal(steps, count - 1) & (count > 1), stop, points)


@writes("array.grid")
def _grid(x: Any, vectors: Any, axis: int) -> Any:
    column = array.reshape(x, [-1 if k == axis else 1 for k in range(len(vectors))])
    return array.broadcast_to(column, [array.size(each) for each in vectors])


def _window(items: Sequence[Any]) -> tuple[list[Any], dict[str, int]]:
    """The begin, end and strides of what stands between brackets, and the masks."""
    columns: list[list[Any]] = [[], [], []]
    masks = dict.fromkeys(_MASKS, 0)
    for place, item in enumerate(items):
        if isinstance(item, slice):
            bounds = [
                default if x is None else x
                for x, default in zip((item.start, item.stop, item.step), (0, 0, 1))
            ]
            flags = [name for name, x in zip(_MASKS, (item.start, item.stop)) if x is None]
        elif item is None or item is ...:
            bounds, flags = [0, 0, 1], ["new_axis_mask" if item is None else "ellipsis_mask"]
        else:
            bounds, flags = [item, item + 1, 1], ["shrink_axis_mask"]
        masks.update({name: masks[name] | 1 << place for name in flags})
        for column, bound in zip(columns, bounds):
            column.append(convert_to_tensor(bound))
    is_wide = any(x.dtype is dtypes.int64 for column in columns for x in column)
    dtype = dtypes.int64 if is_wide else dtypes.int32
    return [convert_to_tensor([math.cast(x, dtype) for x in column], dtype) for column in columns], masks


@writes("array.indexed")
def _indexed(operand: Any, key: Any) -> Any:
    if is_mask(key):
        return array.boolean_mask(operand, key)
    bounds, masks = _window(key if isinstance(key, tuple | list) else [key])
    return raw("StridedSlice", operand, *bounds, **masks)


@writes("array.strided_slice")
def _strided_slice(input_: Any, begin: Any, end: Any, strides: Any, masks: Sequence[int]) -> Any:
    strides = array.ones_like(begin) if strides is None else strides
    return raw("StridedSlice", input_, *map(vector, (begin, end, strides)), **dict(zip(_MASKS, masks)))


# Variables


def _changed(op: str, variable: Any, *inputs: Any, **attrs: Any) -> None:
    raw(op, variable, *inputs, **attrs)


writes("variable.assign")(lambda variable, tensor: _changed("AssignVariableOp", variable, tensor))
writes("AssignVariableOp")(lambda variable, value: _changed("AssignVariableOp", variable.owner, value))


@writes("variable.update")
def _update(variable: Any, op: str, kernel: Any, delta: Tensor) -> None:
    _changed("AssignAddVariableOp" if kernel is kernels.add else "AssignSubVariableOp", variable, delta)


@writes("array.update_rows")
def _update_rows(variable: Any, op: str, how: str, indices: Tensor, updates: Tensor, batched: bool) -> None:
    if batched:
        raise NotImplementedError("TensorFlow's graphs have no such op")
    _changed(next(name for name, method in SCATTERS.items() if method == op), variable, indices, updates)


@writes("array.update_slices")
def _update_slices(variable: Any, op: str, how: str, indices: Tensor, updates: Tensor) -> None:
    variable.assign(getattr(array, f"tensor_{op}")(variable, indices, updates))


@writes("array.assign_window")
def _assign_window(variable: Any, items: Sequence[Any], val: Any) -> None:
    """The positions of the window's elements are sliced, and then scattered to."""
    old = variable.read_value()
    places = array.reshape(array.range(array.size(old)), array.shape(old))[tuple(items)]
    values = array.reshape(array.broadcast_to(convert_to_tensor(val, old.dtype), array.shape(places)), [-1])
    new = array.tensor_scatter_nd_update(array.reshape(old, [-1]), array.reshape(places, [-1, 1]), values)
    variable.assign(array.reshape(new, array.shape(old)))
