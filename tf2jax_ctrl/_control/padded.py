"""The stack of a TensorArray whose size is not known while tracing."""

from collections.abc import Iterator

import numpy as np

from tf2jax_ctrl import _errors
from tf2jax_ctrl._control import buffers, packing
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.tensor import Array, Tensor


class Padded(Tensor):
    """The first `size` rows of `buffer`. A compiled function can return it; any other use raises."""

    _traced, _known = True, False

    def __init__(self, buffer: Tensor, size: Tensor) -> None:
        self.parts, self.dtype = [buffer, size], buffer.dtype
        self._frame, self._site = context.frame, _errors.user_site()

    @property
    def _value(self) -> Array:  # type: ignore[override]
        raise _errors.DynamicShapeError("the size of a TensorArray depends on data", self._site)


class Trimmed(packing.Composite):
    """Such a result, which is cut to its size once the function has run."""

    def __init__(self, padded: Padded) -> None:
        self._parts = padded.parts

    def _decompose(self) -> tuple[packing.Form, list[Tensor]]:
        return Trimmed, self._parts  # type: ignore[return-value]

    @staticmethod
    def rebuild(tensors: Iterator[Tensor]) -> Tensor:
        buffer, size = next(tensors), int(next(tensors))
        if context.recorders or context.keep_origins or runtime().jax.default_backend() != "cpu":
            return buffers.resized(buffer, size)
        # A view copies nothing, and compiles nothing for each new size.
        return Tensor(np.asarray(buffer._value)[:size])
