"""What pickles name though no public module exports it. Unlike their neighbours, these names stay."""

from tf2jax_ctrl._core.trackable import Links
from tf2jax_ctrl._function.function import Function
from tf2jax_ctrl._structure.extension import _assemble
from tf2jax_ctrl._tracking.containers import ListWrapper, _DictWrapper

__all__ = ["Function", "Links", "ListWrapper", "_DictWrapper", "_assemble"]
