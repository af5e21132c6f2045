"""The parts of TensorFlow 1's graph API that eager TensorFlow runs too, where they do next to nothing."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._compat.v1 import variables
from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.graph import forget_eager_names
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec


class VariableScope:
    """Defaults for `get_variable`, which is out of scope. So only its name has an effect, as a name scope."""

    def __init__(self, reuse: Any, name: str = "", **defaults: Any) -> None:
        self.reuse, self.name, self.caching_device = reuse, name, defaults.get("caching_device")

    def set_caching_device(self, caching_device: Any) -> None:
        """A hint with no effect."""

    def reuse_variables(self) -> None:
        self.reuse = True


def get_variable_scope() -> VariableScope:
    """A scope with the name of the present name scope."""
    return VariableScope(False, scopes.get_current_name_scope())


class variable_scope(contextlib.ContextDecorator):
    """A name scope. The other arguments concern only `get_variable`, which is out of scope."""

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        *,
        reuse: Any = None,
        auxiliary_name_scope: bool = True,
        **defaults: Any,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("variable_scope needs name_or_scope or default_name.")
        self._given: Any = default_name if name_or_scope is None else name_or_scope
        self._reuse, self._names = reuse, auxiliary_name_scope

    def __enter__(self) -> VariableScope:
        named = self._names and isinstance(self._given, str) and self._given
        self._scope = scopes.name_scope(named or context.name_scope)
        prefix = self._scope.__enter__()
        return VariableScope(self._reuse, prefix.rstrip("/")) if isinstance(self._given, str) else self._given

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__(*exception)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor with no value, in a graph that is recorded only for its shapes, as Keras's are."""
    if context.graph is None:
        raise NotImplementedError(
            "tf.compat.v1.placeholder: the v1 graph and session API is out of scope for tf2jax_ctrl. Put the "
            "code in a tf.function, and pass the value as an argument."
        )
    return context.graph.placeholder(shape, dtype, name=name)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """`placeholder`, for a SparseTensor."""
    spec = SparseTensorSpec(shape, dtype)
    return spec._from_components([placeholder(part.dtype, part.shape) for part in spec._component_specs])


def placeholder_with_default(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`input`, since nothing can be fed in its place."""
    tensor = convert_to_tensor(input)
    if not tensor.shape.is_compatible_with(shape):
        raise ValueError(f"placeholder_with_default: the default has shape {tensor.shape}, not {shape}.")
    return tensor


def global_variables_initializer() -> None:
    """Nothing: a Variable has its value as soon as it is made."""


def variables_initializer(var_list: Any, name: str = "init") -> None:
    """Nothing, likewise."""


def reset_default_graph() -> None:
    """Forgets the global step and the unique names, which is all that eager code leaves in a graph."""
    variables._global_step.clear()
    forget_eager_names()


class RegisterGradient:
    """Decorates the gradient of a compiled op. No such op can be loaded, so the function is never called."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"RegisterGradient: op_type must be a string, not {op_type!r}.")

    def __call__(self, f: Any) -> Any:
        return f


def control_flow_v2_enabled() -> bool:
    """True."""
    return True


@contextlib.contextmanager
def eager_mode() -> Iterator[None]:
    """A block of eager code, outside any `tf.function`."""
    if context.in_function:
        raise NotImplementedError("eager_mode() cannot leave a tf.function. Use tf.init_scope().")
    yield
