"""`map_fn` and lanes for values that cannot be cut or stacked component by component, such as ragged ones."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.composites import is_composite, type_spec_from_value
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, batching, sizes
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.control.while_loop import while_loop


def _loose_element(batch: Any) -> TypeSpec:
    if hasattr(batch, "_shape_invariant_to_type_spec"):
        return batch._shape_invariant_to_type_spec(None)._unbatch()
    return batch._type_spec._unbatch() if is_composite(batch) else TensorSpec(None, batch.dtype)


def _fitted(path: str, value: Any, spec: TypeSpec) -> Any:
    value = (
        value if is_composite(value) else convert_to_tensor(value, dtype_hint=getattr(spec, "dtype", None))
    )
    if not spec.is_compatible_with(value):
        raise ValueError(
            f"map_fn: fn's {path} is {type_spec_from_value(value)}, which does not fit {spec}. Describe one "
            "result with fn_output_signature."
        )
    return value


def map_rows(fn: Callable[[Any], Any], elems: Any, signature: Any, back_prop: bool, progress: Any) -> Any:
    """A loop that collects the chunks of each result, to join them at the end."""
    leaves, structure = _nest.flatten(elems)
    batches = [leaf if is_composite(leaf) else convert_to_tensor(leaf) for leaf in leaves]
    if not batches:
        raise ValueError("map_fn: elems is empty. Pass a tensor, a composite or a nest of them.")
    counts = [batching.count(batch) for batch in batches]
    if len(static := set(map(sizes.known, counts)) - {None}) > 1:
        raise ValueError(f"map_fn: the parts of elems must have one length, not {sorted(map(str, static))}.")
    count = static.pop() if static else counts[0]
    for other in counts:
        sizes.require_same(count, other, "map_fn: the parts of elems must have one length.")
    given, wanted = (
        ([*map(_loose_element, batches)], structure) if signature is None else _nest.flatten(signature)
    )
    specs = [spec if isinstance(spec, TypeSpec) else TensorSpec(None, spec) for spec in given]
    groups, length = [batching.chunk_specs(spec) for spec in specs], sizes.as_tensor(count, dtypes.int32)
    seen: list[Tensor] = []  # one step's chunks, whose shapes may say more than the signature does

    def step(index: Tensor, arrays: list[TensorArray]) -> tuple[Tensor, list[TensorArray]]:
        result = fn(structure.unflatten([batching.element(batch, index) for batch in batches]))
        try:
            values = map(_fitted, wanted.paths("result"), wanted.match(result), specs)
        except _nest.Mismatch as mismatch:
            raise ValueError(
                f"map_fn: in the result of fn, {mismatch}. Describe the result with fn_output_signature."
            ) from None
        seen[:] = [chunk for spec, value in zip(specs, values) for chunk in batching.to_chunks(spec, value)]
        return index + 1, [chunks.write(index, chunk) for chunks, chunk in zip(arrays, seen)]

    empty = [
        TensorArray(chunk.dtype, length, element_shape=chunk.shape, infer_shape=False)
        for group in groups
        for chunk in group
    ]
    _, arrays = while_loop(lambda index, _: index < length, step, (0, empty), progress=progress)
    joined = [chunks.concat() for chunks in arrays] if seen else batching.no_chunks(specs)
    for whole, chunk in zip(joined, seen):
        whole.set_shape([None] + chunk.shape[1:])
    rest = iter(joined if back_prop else map(array.stop_gradient, joined))
    return wanted.unflatten([batching.from_chunks(spec, rest, sizes.known(count)) for spec in specs])


class _InChunks:
    """One lane's result on its way through the stacking of lanes, which sees only the chunks."""

    def __init__(self, spec: TypeSpec, chunks: Any) -> None:
        self.spec, self.chunks = spec, chunks

    def __tf_flatten__(self) -> tuple[Any, Any]:
        return self.spec, tuple(self.chunks)

    @classmethod
    def __tf_unflatten__(cls, spec: TypeSpec, chunks: Any) -> "_InChunks":
        return cls(spec, chunks)


def from_lane(result: Any) -> Any:
    def chunked(leaf: Any) -> Any:
        if not batching.has_uneven(leaf):
            return leaf
        return _InChunks(leaf._type_spec, batching.to_chunks(leaf._type_spec, leaf))

    return _nest.map_leaves(chunked, result) if batching.has_uneven(result) else result


def from_lanes(stacked: Any) -> Any:
    """Undoes `from_lane` on the lanes' stacked results."""

    def split(value: Any, depth: int) -> _nest.Level | None:
        return None if isinstance(value, _InChunks) else _nest.split(value, depth)

    def joined(leaf: _InChunks) -> Any:
        chunks = [sizes.merged(chunk, 0, 1) for chunk in leaf.chunks]
        return batching.from_chunks(leaf.spec, chunks, leaf.chunks[0].shape[0])

    leaves, structure = _nest.flatten(stacked, split)
    return structure.unflatten([joined(leaf) if isinstance(leaf, _InChunks) else leaf for leaf in leaves])
