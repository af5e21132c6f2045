"""What pickles name though no public module exports it. Unlike their neighbours, these names stay."""

from tf2jax_ctrl._core.structure.extension import _assemble
from tf2jax_ctrl._core.structure.specs import BoundedTensorSpec
from tf2jax_ctrl._core.tensor import _unpickled_tensor
from tf2jax_ctrl._core.tracking.containers import ListWrapper, _DictWrapper, _tracked_tuple
from tf2jax_ctrl._core.tracking.trackable import Links
from tf2jax_ctrl._core.variable import _blank_variable
from tf2jax_ctrl._program.function.function import Function

__all__ = [
    "BoundedTensorSpec",
    "Function",
    "Links",
    "ListWrapper",
    "_DictWrapper",
    "_assemble",
    "_blank_variable",
    "_tracked_tuple",
    "_unpickled_tensor",
]
