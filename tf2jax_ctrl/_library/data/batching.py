"""The transformations that add or remove the first axis."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors, _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.data import elements, stacking
from tf2jax_ctrl._library.data.applying import Plain, mapped
from tf2jax_ctrl._library.data.base import DatasetBase, build, constant, flag, integer, invalid, positive
from tf2jax_ctrl._library.data.elements import Element, ElementLayout
from tf2jax_ctrl._library.data.flattening import flattened
from tf2jax_ctrl._library.data.pipeline import UNKNOWN, Pipeline, Stream
from tf2jax_ctrl._ops.ragged.spec import RaggedTensorSpec
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2


@dataclasses.dataclass(eq=False)
class _Batched(Stream):
    size: int
    drops: bool
    stack: stacking.Stack
    fails_whole: bool  # an error takes the rest of its batch with it, so that later batches are unchanged

    def __next__(self) -> Element:
        rows: list[Element] = []
        try:
            rows.extend(itertools.islice(self.source, self.size))
        except _errors.OpError:
            for _ in range(self.size - len(rows) - 1 if self.fails_whole else 0):
                with contextlib.suppress(_errors.OpError):
                    if next(self.source, None) is None:
                        break
            raise
        if not rows or (self.drops and len(rows) < self.size):
            raise StopIteration
        return self.stack(rows)

    def at(self, index: int) -> Element:
        end = min((index + 1) * self.size, self.place.pipeline.sources[0].size)
        return self.stack(list(map(self.source_at, range(index * self.size, end))))


def in_batches(
    op: str, source: Pipeline, size: Any, drop: Any, stack: stacking.Stack, fuses: bool = False
) -> Pipeline:
    size, count = positive(op, "batch_size", size), source.size
    if count >= 0:
        count = count // size if drop else -(-count // size)
    # TensorFlow fuses a plain `batch` with a `map` just before it.
    fails_whole = fuses and source.name in ("map", "parallel map")
    return Pipeline(
        op, lambda: _Batched(size, bool(drop), stack, fails_whole), [source], count, batch_size=size
    )


def sizing(op: str, batch_size: Any, drop_remainder: Any) -> tuple[Tensor, Tensor, int | None]:
    """The two arguments as tensors, and the size of every batch if that is known."""
    size, drop = integer(op, "batch_size", batch_size), flag(drop_remainder)
    return size, drop, constant(size) if constant(drop) else None


def _marked(dataset: "DatasetV2", size: Tensor) -> "DatasetV2":
    """By this attribute Keras's `split_dataset` knows to split the rows, and not the batches."""
    vars(dataset)["_batch_size"] = size
    return dataset


def batch(
    self: DatasetBase,
    batch_size: Any,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: str | None = None,
) -> "DatasetV2":
    """Stacks `batch_size` elements into one. `num_parallel_calls` and `deterministic` are hints."""
    size, drop, known = sizing("batch", batch_size, drop_remainder)
    layout = stacking.batched("batch", self._layout, known)
    stack = stacking.stacker(self._layout, layout)
    kind = "Batch" if num_parallel_calls is None else "ParallelBatch"
    make = functools.partial(in_batches, "batch", stack=stack, fuses=num_parallel_calls is None)
    return _marked(build(kind, layout, make, self, size, drop), size)


def _as_ragged(spec: Any, splits: Any) -> Any:
    """The spec under which a dense tensor with unknown sizes becomes a row of a ragged batch."""
    if not isinstance(spec, TensorSpec) or spec.shape.rank is None or spec.shape.is_fully_defined():
        return spec
    last = max(axis for axis, size in enumerate(spec.shape) if size is None)
    return RaggedTensorSpec(spec.shape, spec.dtype, last, splits)


def ragged_batch(
    self: DatasetBase,
    batch_size: Any,
    drop_remainder: Any = False,
    row_splits_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> "DatasetV2":
    """Like `batch`, but tensors whose specs have unknown sizes stack into ragged ones."""
    dense = self._layout
    ragged = dense.with_leaves([_as_ragged(leaf, row_splits_dtype) for leaf in dense.leaves])
    ranks = [0 if new is old else new.ragged_rank for old, new in zip(dense.leaves, ragged.leaves)]

    def convert(element: Element) -> Element:
        leaves = zip(dense.rebuild_leaves(dense.tensors(element)), ranks)
        with _config.use_backend("numpy"):
            return ragged.element(
                [
                    RaggedTensor.from_tensor(x, ragged_rank=rank, row_splits_dtype=row_splits_dtype)
                    if rank
                    else x
                    for x, rank in leaves
                ]
            )

    def make(source: Pipeline) -> Pipeline:
        return mapped(source, Plain(convert)) if any(ranks) else source

    return batch(build("DenseToRagged", ragged, make, self), batch_size, drop_remainder)


def _sparse(rows: Sequence[Element], row_shape: np.ndarray) -> Element:
    arrays = [row[0] for row in rows]
    shape = _covering("sparse_batch", arrays, row_shape)
    indices = [np.insert(np.argwhere(np.ones(x.shape, bool)), 0, at, 1) for at, x in enumerate(arrays)]
    values = np.concatenate([array.ravel() for array in arrays])
    return [np.concatenate(indices, dtype=np.int64), values, np.array([len(arrays), *shape], np.int64)]


def sparse_batch(self: DatasetBase, batch_size: Any, row_shape: Any, name: str | None = None) -> "DatasetV2":
    """Batches of single dense tensors, as sparse tensors whose rows have `row_shape`."""
    if not isinstance(spec := self.element_spec, TensorSpec):
        raise TypeError(f"sparse_batch needs elements that are single dense tensors, not {spec}.")
    vector, shape = _target(TensorSpec(None), row_shape if _is_tensor(row_shape) else TensorShape(row_shape))

    def make(source: Pipeline, size: np.ndarray, row_shape: np.ndarray) -> Pipeline:
        return in_batches("sparse_batch", source, size, False, lambda rows: _sparse(rows, row_shape))

    layout = ElementLayout(SparseTensorSpec([None, *shape], spec.dtype))
    return build(
        "DenseToSparseBatch", layout, make, self, integer("sparse_batch", "batch_size", batch_size), vector
    )


def _rows(source: Pipeline, batch: ElementLayout, row: ElementLayout, size: int = UNKNOWN) -> Pipeline:
    slices = Plain(lambda element: [stacking.rows_of(batch, row, element)])
    return flattened(mapped(source, slices, makes_datasets=True), size)


def unbatch(self: DatasetBase, name: str | None = None) -> "DatasetV2":
    """The slices of each element along its first axis."""
    layout = self._layout
    row, each = stacking.unbatched("unbatch", layout), stacking.leading_size(layout)

    def make(source: Pipeline) -> Pipeline:
        size = source.size if source.size < 0 else UNKNOWN if not each else source.size * each
        return _rows(source, layout, row, size)

    return build("Unbatch", row, make, self)


@dataclasses.dataclass(eq=False)
class _Rebatched(Stream):
    saved = ("source", "turn", "has_ended")
    sizes: list[int]
    drops: bool
    stack: stacking.Stack
    layout: ElementLayout
    turn: int = 0
    has_ended: bool = False

    def __next__(self) -> Element:
        if self.has_ended:
            raise StopIteration
        size = self.sizes[self.turn % len(self.sizes)]
        rows = list(itertools.islice(self.source, size))
        self.turn, self.has_ended = self.turn + 1, len(rows) < size
        if self.has_ended and (self.drops or not rows):
            raise StopIteration
        return self.stack(rows) if rows else stacking.no_rows(self.layout)


def rebatch(
    self: DatasetBase, batch_size: Any, drop_remainder: Any = False, name: str | None = None
) -> "DatasetV2":
    """The same rows in batches of another size, or of each of a list of sizes in turn."""
    before, sizes, drop = self._layout, convert_to_tensor(batch_size, dtypes.int64), flag(drop_remainder)
    if (sizes.shape.rank or 0) > 1:
        raise ValueError(f"rebatch: batch_size must be a scalar or a vector, not of shape {sizes.shape}.")
    row, each = stacking.unbatched("rebatch", before), stacking.leading_size(before)
    found, known = static_value(sizes), None
    if found is not None and len(set(found.flat)) == 1:
        size = positive("rebatch", "batch_size", found.flat[0], 0)
        known = size if constant(drop) or (each is not None and (not size or each % size == 0)) else None
    layout = stacking.batched("rebatch", row, known)
    stack = stacking.stacker(row, layout)

    def make(source: Pipeline, sizes: np.ndarray, drop: np.ndarray) -> Pipeline:
        if not (turns := [positive("rebatch", "batch_size", size, 0) for size in sizes.flat]):
            raise invalid("rebatch needs at least one batch size.")
        return _rows(source, before, row).then(
            "rebatch", lambda: _Rebatched(turns, bool(drop), stack, layout)
        )

    return build("Rebatch", layout, make, self, sizes, drop)


def _for_each_leaf(layout: ElementLayout, what: str, value: Any) -> list[Any]:
    try:
        return layout.structure.match(value, shallow=True)
    except _nest.Mismatch as mismatch:
        raise ValueError(
            f"padded_batch: {what} must be nested as the elements are, but {mismatch}."
        ) from None


def _with_default_padding(spec: Any, values: Any) -> Any:
    """`values`, where a None that stands for a whole tuple or dict becomes one for each of its tensors."""
    if values is None:
        leaves, structure = elements.flatten(spec)
        return structure.unflatten([None] * len(leaves))
    if isinstance(spec, Mapping) and isinstance(values, Mapping) and spec.keys() == values.keys():
        return {key: _with_default_padding(spec[key], values[key]) for key in spec}
    if isinstance(spec, tuple) and isinstance(values, tuple) and len(spec) == len(values):
        items = map(_with_default_padding, spec, values)
        return values._make(items) if hasattr(values, "_make") else tuple(items)
    return values


def _target(spec: TensorSpec, wanted: Any) -> tuple[Tensor, TensorShape]:
    """A padded shape as a vector with -1 for the longest in the batch, and what is known of it."""
    if isinstance(wanted, Tensor) or (isinstance(wanted, list | tuple) and any(map(_is_tensor, wanted))):
        listed = wanted if isinstance(wanted, Tensor) else [-1 if n is None else n for n in wanted]
        vector = convert_to_tensor(listed, dtype_hint=dtypes.int64)
        if vector.shape.rank != 1 or not vector.dtype.is_integer:
            kind = ValueError if vector.shape.rank != 1 else TypeError
            raise kind(f"padded_batch: a padded shape is a vector of integers, not {wanted!r}.")
        found = static_value(vector)
        sizes = [-1] * vector.shape[0] if found is None else found.tolist()
    else:
        if wanted is None or (isinstance(wanted, TensorShape) and wanted.rank is None):
            raise ValueError("padded_batch needs the rank of each tensor. Pass padded_shapes that give it.")
        if any(isinstance(n, list | tuple) for n in (wanted if isinstance(wanted, list | tuple) else ())):
            raise ValueError(f"padded_batch: a padded shape is a vector of integers, not {wanted!r}.")
        sizes = [-1 if n is None else int(n) for n in ([wanted] if np.ndim(wanted) == 0 else wanted)]
        vector = convert_to_tensor(sizes, dtypes.int64)
    shape = TensorShape([None if size < 0 else size for size in sizes])
    if spec.shape.rank is not None and (
        spec.shape.rank != shape.rank
        or any(None not in (own, size) and own > size for own, size in zip(spec.shape, shape))
    ):
        raise ValueError(f"padded_batch: a tensor of shape {spec.shape} cannot be padded to {shape}.")
    return vector, shape


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def _filler(spec: TensorSpec, value: Any) -> Tensor:
    if value is None:
        value = b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.as_numpy_dtype)
    tensor = convert_to_tensor(value, dtype_hint=spec.dtype)
    if tensor.shape.rank:
        raise ValueError(f"padded_batch: a padding value must be a scalar, not of shape {tensor.shape}.")
    if tensor.dtype is not spec.dtype:
        raise TypeError(f"padded_batch: {spec.dtype!r} cannot be padded with a value of {tensor.dtype!r}.")
    return tensor


def _covering(op: str, arrays: Sequence[np.ndarray], target: np.ndarray) -> list[int]:
    """`target`, with the largest of the arrays' sizes for each -1."""
    if any(array.ndim != len(target) for array in arrays):
        ranks = sorted({array.ndim for array in arrays})
        raise invalid(f"{op}: the shape of a row has rank {len(target)}, but tensors have {ranks}.")
    longest = [max(sizes) for sizes in zip(*(array.shape for array in arrays))]
    shape = [own if size < 0 else size for own, size in zip(longest, target.tolist())]
    if any(own > size for own, size in zip(longest, shape)):
        message = f"{op}: tensors as large as {longest} do not fit {shape}. Cut them, or pad to more."
        raise _errors.DataLossError(None, None, message)
    return shape


def _padded(arrays: Sequence[np.ndarray], target: np.ndarray, filler: np.ndarray) -> np.ndarray:
    result = np.full([len(arrays), *_covering("padded_batch", arrays, target)], filler, filler.dtype)
    for at, array in enumerate(arrays):
        corner: Any = at, *map(slice, array.shape), ...
        result[corner] = array
    return result


def padded_batch(
    self: DatasetBase,
    batch_size: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: Any = False,
    name: str | None = None,
) -> "DatasetV2":
    """Like `batch`, after padding each axis to `padded_shapes`, or to the longest in the batch for None."""
    row = self._layout
    if not row.is_dense:
        raise TypeError(f"padded_batch takes only dense tensors, not {row.spec}. Use ragged_batch or batch.")
    size, drop, known = sizing("padded_batch", batch_size, drop_remainder)
    if padded_shapes is None:
        padded_shapes = row.structure.unflatten([spec.shape for spec in row.specs])
    if not _nest.is_nested(padding_values):
        padding_values = row.structure.unflatten([padding_values] * len(row.specs))
    padding_values = _with_default_padding(row.spec, padding_values)
    targets = list(map(_target, row.specs, _for_each_leaf(row, "padded_shapes", padded_shapes)))
    fillers = list(map(_filler, row.specs, _for_each_leaf(row, "padding_values", padding_values)))
    specs = [TensorSpec([known, *shape], spec.dtype) for spec, (_, shape) in zip(row.specs, targets)]

    def make(source: Pipeline, size: Any, drop: Any, *given: np.ndarray) -> Pipeline:
        def stack(rows: Sequence[Element]) -> Element:
            return list(map(_padded, zip(*rows), given[: len(specs)], given[len(specs) :]))

        return in_batches("padded_batch", source, size, drop, stack)

    vectors = [vector for vector, _ in targets]
    return _marked(
        build("PaddedBatch", row.with_leaves(specs), make, self, size, drop, *vectors, *fillers), size
    )
