"""`tf.xla.experimental`: the ways to ask for compilation that came before `jit_compile=True`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._program.function.function import function


def jit_scope(
    compile_ops: Any = True, separate_compiled_gradients: bool = False
) -> contextlib.AbstractContextManager[None]:
    """A hint with no effect: every `tf.function` is compiled."""
    if not context.in_function:
        raise RuntimeError("jit_scope does not work in eager code. Use it inside a tf.function.")
    return contextlib.nullcontext()


def compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """`computation(*inputs)`, compiled. A result that is not a deeper nest comes back as a list."""
    if not isinstance(inputs, Sequence | None):
        raise TypeError(f"xla.compile: inputs must be a list, not {inputs!r}.")
    arguments = _nest.map_leaves(convert_to_tensor, list(inputs or ()))
    results = function(computation, jit_compile=True, autograph=False)(*arguments)
    if not _nest.is_nested(results):
        results = [results]
    elif not isinstance(results, Sequence) or any(map(_nest.is_nested, results)):
        return results
    return [convert_to_tensor(result) for result in results if result is not None]
