"""What pickles name though no public module exports it. Unlike their neighbours, these names stay."""

from tf2jax_ctrl._core.structure.extension import _assemble
from tf2jax_ctrl._core.tracking.containers import ListWrapper, _DictWrapper
from tf2jax_ctrl._core.tracking.trackable import Links
from tf2jax_ctrl._program.function.function import Function

__all__ = ["Function", "Links", "ListWrapper", "_DictWrapper", "_assemble"]
