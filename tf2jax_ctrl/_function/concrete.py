"""What `get_concrete_function` returns."""

import functools
from typing import Any

import numpy as np

from tf2jax_ctrl import _nest
from tf2jax_ctrl._control import packing
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.convert import filled
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._function.arguments import Signature, as_argument, conform
from tf2jax_ctrl._structure.specs import TensorSpec


def example(leaf: Any) -> Any:
    """Zeros for a spec, with 1 for each unknown size."""
    if not isinstance(leaf, TensorSpec):
        return leaf
    return filled([1 if size is None else size for size in leaf.shape or ()], 0, leaf.dtype)


def _as_spec(leaf: Any) -> Any:
    leaf = as_argument(leaf)
    return TensorSpec.from_tensor(leaf) if isinstance(leaf, Tensor) else leaf


class ConcreteFunction:
    """A `tf.function` for one signature. Arguments that were Python values may be left out of a call."""

    _owner: Any = None

    def __init__(self, function: Any, signature: Signature, args: Any, kwargs: Any) -> None:
        self._function, self._signature, self.name = function, signature, function.name
        self.structured_input_signature = _nest.map_leaves(_as_spec, signature.bind(args, kwargs))
        specs = [
            leaf for leaf in _nest.leaves(self.structured_input_signature) if isinstance(leaf, TensorSpec)
        ]
        self._is_fully_defined = all(spec.shape.is_fully_defined() for spec in specs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fixed, named = self.structured_input_signature
        left_out = {**dict(list(zip(self._signature.names, fixed))[len(args) :]), **named}
        defaults = {name: value for name, value in left_out.items() if not _has_spec(value)}
        given = conform(self.name, (fixed, named), self._signature.bind(args, {**defaults, **kwargs}))
        structure = _nest.flatten((fixed, named))[1]
        for wanted, found in zip(_nest.leaves((fixed, named)), structure.match(given, shallow=True)):
            if not isinstance(wanted, TensorSpec) and found is not wanted and (found == wanted) is not True:
                raise TypeError(f"{self.name}() was made concrete for {wanted!r}, and cannot take {found!r}.")
        with setting(loose_shapes=not self._is_fully_defined):
            return self._function(*given[0], **given[1])

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Nothing: there is no graph to register with."""

    def add_gradient_functions_to_graph(self, g: Any = None) -> None:
        """Nothing, likewise."""

    @functools.cached_property
    def structured_outputs(self) -> Any:
        """A `TensorSpec` for each result. Its shape is unknown if any argument's is."""
        args, kwargs = _nest.map_leaves(example, self.structured_input_signature)
        trace = self._function._compiled_for(args, kwargs)
        if trace is not None and not trace.room:
            layout, tensors = trace.layout, [Tensor(_stand_in(t)) for t in trace.program.types]
        else:
            with journaled() as journal, setting(recorders=()):
                layout, tensors = packing.pack(self._function(*args, **kwargs))
                journal.undo()
        known = self._is_fully_defined

        def describe(leaf: Any) -> Any:
            return TensorSpec(leaf.shape if known else None, leaf.dtype) if isinstance(leaf, Tensor) else leaf

        return _nest.map_leaves(describe, layout.rebuild(tensors))

    @property
    def output_dtypes(self) -> Any:
        return _nest.map_leaves(lambda spec: getattr(spec, "dtype", None), self.structured_outputs)

    @property
    def output_shapes(self) -> Any:
        return _nest.map_leaves(lambda spec: getattr(spec, "shape", None), self.structured_outputs)


def _has_spec(value: Any) -> bool:
    return any(isinstance(leaf, TensorSpec) for leaf in _nest.leaves(value))


def _stand_in(argument: Any) -> Any:
    return np.broadcast_to(np.zeros((), argument.dtype), argument.shape)
