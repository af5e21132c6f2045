"""Variables, and assignment by functions."""

from typing import Any

from tf2jax_ctrl._compat.v1.respelling import Function
from tf2jax_ctrl._core import scopes, variable
from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices
from tf2jax_ctrl._program.function.modes import init_scope


class Variable(variable.Variable):
    """`collections`, `expected_shape` and `use_resource` have no effect, as in eager TensorFlow."""

    _goes_through_creators = True

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: Any = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = variable.VariableSynchronization.AUTO,
        aggregation: Any = variable.VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        first = initial_value, trainable, validate_shape, caching_device, name, variable_def, dtype
        super().__init__(*first, import_scope, constraint, synchronization, aggregation, shape)


def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """`ref.assign(value)`."""
    return ref.assign(value)


def assign_add(ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None) -> Any:
    """`ref.assign_add(value)`."""
    return ref.assign_add(value)


def assign_sub(ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None) -> Any:
    """`ref.assign_sub(value)`."""
    return ref.assign_sub(value)


def _scatter(method: str) -> Function:
    def scatter(
        ref: Any, indices: TensorLike, updates: TensorLike, use_locking: bool = False, name: str | None = None
    ) -> Any:
        arguments = (indices, updates) if "_nd_" in method else (IndexedSlices(updates, indices),)
        return getattr(ref, method)(*arguments)

    return scatter


scatter_add = _scatter("scatter_add")
scatter_sub = _scatter("scatter_sub")
scatter_update = _scatter("scatter_update")
scatter_nd_add = _scatter("scatter_nd_add")
scatter_nd_sub = _scatter("scatter_nd_sub")
scatter_nd_update = _scatter("scatter_nd_update")


def resource_variables_enabled() -> bool:
    """True."""
    return True


def is_variable_initialized(variable: Any) -> Any:
    """True, as a tensor."""
    return variable.is_initialized()


_global_step: list[variable.Variable] = []  # none or one, until `reset_default_graph`


def get_global_step(graph: Any = None) -> variable.Variable | None:
    """The process's counter of training steps, if it has been made."""
    return _global_step[0] if _global_step else None


def get_or_create_global_step(graph: Any = None) -> variable.Variable:
    """That counter, an int64 that starts at 0."""
    if not _global_step:
        with init_scope(), scopes.name_scope(""):
            first = variable.VariableAggregation.ONLY_FIRST_REPLICA
            _global_step.append(
                variable.Variable(0, False, name="global_step", dtype="int64", aggregation=first)
            )
    return _global_step[0]
