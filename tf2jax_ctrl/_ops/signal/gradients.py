"""Rules for Fourier and cosine transforms, and for frames."""

import numpy as np

from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.array.arguments import Shape, dims_of
from tf2jax_ctrl._ops.gradient_rules.table import each
from tf2jax_ctrl._ops.gradient_rules.tools import like, moves
from tf2jax_ctrl._ops.signal import fourier, frames

# The adjoint of a transform is the inverse one, with the factor of 1 / n on the other side.
_OTHER_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
_ADJOINT = {"fftn": "ifftn", "ifftn": "fftn", "rfftn": "ifftn", "irfftn": "rfftn"}


def _fitted(g: Tensor, x: Tensor) -> Tensor:
    """Undoes the cutting or padding of `x` to a transform's length."""
    g = g[tuple(slice(size) for size in dims_of(x))]
    return array.pad(g, [(0, want - have) for want, have in zip(dims_of(x), dims_of(g))])


def _fft(
    g: Tensor, z: Tensor, x: Tensor, *, kind: str, sizes: Shape, axes: Shape, norm: str | None
) -> Tensor:
    found = apply(fourier._fft, g, kind=_ADJOINT[kind], sizes=sizes, axes=axes, norm=_OTHER_NORM[norm])
    if kind == "irfftn":  # each frequency but the first and the middle one stands for its mirror image too
        k = np.arange(dims_of(found)[axes[-1]]).reshape(-1, *[1] * (x.ndim - 1 - axes[-1]))
        found = found * like(np.where((k == 0) | (2 * k == sizes[-1]), 1, 2), found)
    return _fitted(math.cast(found, x.dtype), x)


def _dct(g: Tensor, z: Tensor, x: Tensor, *, type: int, size: int, ortho: bool) -> Tensor:
    k = np.arange(size)
    ends = like(np.where((k == 0) | ((k == size - 1) & (type == 1)), 2, 1), g)
    g = g * ends if type in (1, 2) and not ortho else g
    found = apply(fourier._dct, g, type={2: 3, 3: 2}.get(type, type), size=size, ortho=ortho)
    return _fitted(found / ends if type in (1, 3) and not ortho else found, x)


def _overlap_and_add(g: Tensor, z: Tensor, x: Tensor, *, step: int) -> Tensor | None:
    if not x._value.size:
        return None
    return apply(frames._frame, g, length=dims_of(x)[-1], step=step, axis=g.ndim - 1)


each(fourier._fft, _fft)
each(fourier._dct, _dct)
each(frames._overlap_and_add, _overlap_and_add)
moves(frames._frame)
