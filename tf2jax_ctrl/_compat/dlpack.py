"""DLPack's capsules, by which frameworks hand arrays to one another. Both ways make a copy."""

from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor


class _Capsule:
    """NumPy takes a capsule only from an object that has the protocol's methods."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def to_dlpack(tf_tensor: Tensor) -> Any:
    """A capsule of the tensor's value, on the CPU."""
    if not isinstance(tf_tensor, Tensor):
        raise TypeError(
            f"to_dlpack takes a Tensor, not {type(tf_tensor).__name__}. Use tf.convert_to_tensor."
        )
    return tf_tensor.__dlpack__()


def from_dlpack(dlcapsule: Any) -> Tensor:
    """The tensor in a capsule from the CPU. A capsule can be used once."""
    return convert_to_tensor(np.from_dlpack(_Capsule(dlcapsule)))
