"""Stacking and unstacking any value whose spec is batchable, for datasets and `map_fn`.

To be stacked, an element becomes a list of chunks: tensors that are joined along their first axis, whose
length may differ between elements. So a loop can collect them in TensorArrays. Dense, ragged and sparse
tensors have chunks of their own, and any other composite has those of its components.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.composites import is_composite
from tf2jax_ctrl._core.structure.extension import ExtensionTypeBatchEncoder
from tf2jax_ctrl._core.structure.specs import BatchableTypeSpec, TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math, sizes
from tf2jax_ctrl._ops.ragged.spec import RaggedTensorSpec
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor, is_ragged, nrows_of
from tf2jax_ctrl._ops.sizes import INT64, Size, as_tensor
from tf2jax_ctrl._ops.sparse import layout
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor, SparseTensorSpec

_BY_COMPONENTS = ExtensionTypeBatchEncoder()


def _encoder(spec: TypeSpec) -> ExtensionTypeBatchEncoder:
    if not isinstance(spec, BatchableTypeSpec):
        raise TypeError(
            f"{spec} cannot be batched or unbatched. Subclass tf.experimental.BatchableExtensionType."
        )
    return getattr(spec, "__batch_encoder__", _BY_COMPONENTS)


def _is_uneven(value: Any) -> bool:
    spec = value._type_spec if is_composite(value) else value
    if isinstance(spec, TensorSpec) or not isinstance(spec, BatchableTypeSpec):
        return False
    if isinstance(spec, RaggedTensorSpec | SparseTensorSpec) or type(_encoder(spec)) is not type(
        _BY_COMPONENTS
    ):
        return True
    return has_uneven(spec._component_specs)


def has_uneven(*nests: Any) -> bool:
    """Whether, for some value or spec here, a batch is anything but the batches of its components."""
    return any(map(_is_uneven, _nest.leaves(nests)))


def count(batch: Any) -> Size:
    """The size of the first axis."""
    if isinstance(batch, SparseTensor):
        return batch._sizes("Unbatching")[0]
    if is_ragged(batch) or not is_composite(batch):
        return nrows_of(batch)
    first, *others = map(count, _nest.leaves(_encoder(spec := batch._type_spec).encode(spec, batch, 1)))
    for other in others:
        sizes.require_same(
            first, other, f"The tensors in a {type(batch).__name__} differ in their first axis."
        )
    return first


def element(batch: Any, index: TensorLike) -> Any:
    """One slice along the first axis. Its spec is `_unbatch()` of the batch's."""
    if isinstance(batch, SparseTensor):
        return layout.row(batch, index)
    if is_ragged(batch) or not is_composite(batch):
        return batch[index]
    spec = batch._type_spec
    parts = _nest.map_leaves(lambda part: element(part, index), _encoder(spec).encode(spec, batch, 1))
    return _encoder(spec).decode(spec._unbatch(), parts)


def unstack(batch: Any) -> Iterator[Any]:
    """Each slice along the first axis, whose size must be known."""
    return (element(batch, index) for index in range(int(count(batch))))


def chunk_specs(spec: Any) -> list[TensorSpec]:
    """What is known of the chunks of an element with this spec."""
    if isinstance(spec, TensorSpec):
        return [spec._batch(1)]
    if isinstance(spec, RaggedTensorSpec):
        flat = TensorSpec([None] + spec.shape[spec.ragged_rank + 1 :], spec.dtype)
        return [flat, *(TensorSpec([n], spec.row_splits_dtype) for n in (1, *[None] * spec.ragged_rank))]
    if isinstance(spec, SparseTensorSpec):
        indices, values, shape = spec._component_specs
        return [indices, values, shape._batch(1), TensorSpec([1], INT64)]
    return [
        chunk for part in _nest.leaves(_encoder(spec).encoding_specs(spec)) for chunk in chunk_specs(part)
    ]


def to_chunks(spec: Any, value: Any) -> list[Tensor]:
    if isinstance(spec, TensorSpec):
        return [array.expand_dims(convert_to_tensor(value, spec.dtype), 0)]
    if isinstance(spec, RaggedTensorSpec):
        value, dtype = (
            value if is_ragged(value) else convert_to_tensor(value, spec.dtype),
            spec.row_splits_dtype,
        )
        lengths = value.nested_row_lengths() if is_ragged(value) else ()
        if len(lengths) != spec.ragged_rank:
            raise ValueError(
                f"A value with ragged_rank {len(lengths)} does not fit {spec}. Change the spec's."
            )
        flat = value.flat_values if lengths else value
        return [flat, as_tensor([nrows_of(value)], dtype), *(math.cast(each, dtype) for each in lengths)]
    if isinstance(spec, SparseTensorSpec):
        return [value.indices, value.values, value.dense_shape[None], as_tensor([sizes.dim(value.values)])]
    parts = (
        _nest.leaves(_encoder(spec).encoding_specs(spec)),
        _nest.leaves(_encoder(spec).encode(spec, value)),
    )
    return [chunk for pair in zip(*parts, strict=True) for chunk in to_chunks(*pair)]


def _rebuild(spec: Any, chunks: Iterator[Tensor], size: int | None) -> Any:
    if isinstance(spec, TensorSpec):
        stacked = next(chunks)
        stacked.set_shape([size] + spec.shape)
        return stacked
    batched = spec._batch(size)
    if isinstance(spec, RaggedTensorSpec):
        flat, *lengths = (next(chunks) for _ in range(spec.ragged_rank + 2))
        rows = RaggedTensor.from_nested_row_lengths(flat, lengths, validate=False)
        for axis, each in enumerate(lengths):
            if spec.shape[axis] is not None:
                sizes.require(each == spec.shape[axis], f"An element does not have the shape {spec.shape}.")
        return batched._from_components(batched._to_components(rows))
    if isinstance(spec, SparseTensorSpec):
        indices, values, shapes, counts = (next(chunks) for _ in range(4))
        rows = RaggedTensor.from_row_lengths(values, counts, validate=False).value_rowids()
        shape = array.concat([as_tensor([sizes.dim(counts)]), math.maximum(math.reduce_max(shapes, 0), 0)], 0)
        return batched._from_components([array.concat([rows[:, None], indices], 1), values, shape])
    parts = _nest.map_leaves(lambda part: _rebuild(part, chunks, size), _encoder(spec).encoding_specs(spec))
    return _encoder(spec).decode(batched, parts)


def no_chunks(specs: Sequence[Any]) -> list[Tensor]:
    """The joined chunks of no elements. A size that the specs leave open is 0."""
    chunks = [chunk for spec in specs for chunk in chunk_specs(spec)]
    return [array.zeros([0, *(n or 0 for n in chunk.shape[1:] or ())], chunk.dtype) for chunk in chunks]


def from_chunks(spec: Any, chunks: Iterable[Tensor], size: int | None = None) -> Any:
    """The batch of `size` elements with this spec, from each of their chunks joined."""
    return _rebuild(spec, iter(chunks), size)


def stack(spec: Any, values: Sequence[Any]) -> Any:
    """The batch of these elements. Its spec is `spec._batch(len(values))`."""
    chunks = [array.concat(list(each), 0) for each in zip(*(to_chunks(spec, value) for value in values))]
    return from_chunks(spec, chunks if values else no_chunks([spec]), len(values))
