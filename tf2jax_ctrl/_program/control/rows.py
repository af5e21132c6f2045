"""The tensors whose rows a scan, a fold or a map goes through."""

from collections.abc import Sequence
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import batching


@_errors.shown_as_base
class LengthError(_errors.InvalidArgumentError, ValueError):
    """Elements of unequal lengths. TensorFlow raises either class, depending on the op and the mode."""


@_errors.shown_as_base
class _ScalarError(ValueError, IndexError):
    """Likewise, for elements that have no rows."""


def elements(
    op: str, elems: Any, broadcasts: bool = False
) -> tuple[_nest.Structure, list[Tensor], int | None]:
    """The structure of one row of `elems`, its tensors, and their common length if that is static."""
    if batching.has_uneven(elems):
        raise ValueError(f"{op} cannot go through the rows of a ragged or sparse tensor. Use tf.map_fn.")
    leaves, structure = composites.flatten(packing.stackable(elems))
    xs = [convert_to_tensor(leaf) for leaf in leaves]
    if not xs:
        raise ValueError(f"{op}: elems holds no tensor. Pass a tensor, or a nest of them.")
    length = common_length(op, xs, broadcasts, structure.paths("elems"))
    return composites.unbatched(structure), xs, length


def common_length(
    op: str, xs: Sequence[Tensor], broadcasts: bool = False, paths: Sequence[str] = ()
) -> int | None:
    paths = paths or [f"tensor {k} of elems" for k in range(len(xs))]
    for path, x in zip(paths, xs):
        if x.ndim == 0:
            raise _ScalarError(
                f"{op}: {path} is a scalar, which has no rows. A Python list is a nest of separate inputs; "
                "to go through its items, pass tf.constant(...)."
            )
    lengths = [x.shape[0] for x in xs]
    free = (None, 1) if broadcasts else (None,)
    first = next((k for k, n in enumerate(lengths) if n not in free), None)
    if first is None:
        return None if None in lengths else 1
    for path, length in zip(paths, lengths):
        if length != lengths[first] and length not in free:
            raise LengthError(
                None,
                None,
                f"{op}: {path} has {length} rows but {paths[first]} has {lengths[first]}. Slice or pad them "
                "to one length.",
            )
    return lengths[first]  # symbolic under `jax.export`
