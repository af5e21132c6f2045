"""`extract`: a function with Variables and random state becomes a pure function and its state."""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config, _nest
from tf2jax_ctrl._core import ownership
from tf2jax_ctrl._core.cells import LOCK, Cell, dry_run
from tf2jax_ctrl._core.checks import FAILURE
from tf2jax_ctrl._core.context import context, runtime, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import unwrapped
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor, release
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._ops.random.state import is_keyed, state_from_key
from tf2jax_ctrl._program.control.running import stage_nest
from tf2jax_ctrl._program.function.modes import call_in_graph
from tf2jax_ctrl._tools.interop.functions import as_array, checked_at_the_end, with_tensors

Values = dict[Cell, Any]


def extract(fn: Callable[..., Any], variables: Any = None) -> tuple[Callable[..., Any], Any]:
    """`(apply, state)`, where `apply(state, *args, key=None)` is pure and returns `(result, new_state)`.

    `state` holds an array for each of `variables`, in the same nest. By default they are `fn.variables`, or
    those of the module that `fn` is a method of. Other Variables are read as constants and cannot be
    assigned. Stateful random ops draw from `key`. To write a state back, `assign` each array.
    """
    if variables is None:
        owner: Any = fn if hasattr(fn, "variables") else getattr(fn, "__self__", None)
        if not hasattr(owner, "variables"):
            raise TypeError(
                f"extract: {fn!r} is no Module, model or method of one. Pass variables=[...], or []."
            )
        variables = owner.variables
    leaves, structure = _nest.flatten(_nest.map_leaves(unwrapped, variables))
    if not all(isinstance(leaf, Variable) for leaf in leaves) or len(set(map(id, leaves))) != len(leaves):
        raise TypeError("extract: `variables` must be a nest of tf.Variable objects, with each one once.")

    def apply(state: Any, /, *args: Any, key: Any = None, **kwargs: Any) -> tuple[Any, Any]:
        try:
            arrays = structure.match(state)
        except _nest.Mismatch as mismatch:
            raise ValueError(
                f"extract: the state must be nested as the variables are, but {mismatch}."
            ) from None
        values = {
            v._cell: _checked(path, v, x) for path, v, x in zip(structure.paths("state"), leaves, arrays)
        }
        args, kwargs = with_tensors((args, kwargs))

        def run() -> Any:
            created: list[Variable] = []
            with setting(created=created):
                result = call_in_graph(fn, True, args, kwargs)
            if created:
                raise ValueError(
                    f"extract: the function has made the Variable {created[0].name!r}, which is not in the "
                    "state. Call it once before extract."
                )
            return result

        def on_arrays() -> Any:
            result, after = (runtime().wide(_on_jax) if _config.on_jax() else _on_numpy)(run, values, key)
            return _nest.map_leaves(
                as_array, (result, structure.unflatten(Tensor(after[v._cell]) for v in leaves))
            )

        return checked_at_the_end(on_arrays, list(values.values()))  # type: ignore[no-any-return]

    with setting(recorders=()):
        return apply, structure.unflatten(_own(v._cell.value) for v in leaves)


def _own(array: Any) -> Any:
    """A copy, which the caller may donate to JAX."""
    return ownership.copy(array, _config.on_jax())


def _checked(path: str, variable: Variable, array: Any) -> Any:
    tensor = convert_to_tensor(array)
    if tensor.dtype is not variable.dtype or not variable.shape.is_compatible_with(tensor.shape):
        raise ValueError(
            f"extract: {path} is {tensor.dtype.name}{tensor.shape}, but {variable.name!r} is "
            f"{variable.dtype.name}{variable.shape}. Pass a state like the one that extract returned."
        )
    return release(tensor)


def _require_purity(written: Any, values: Values, key: Any) -> None:
    for cell in written:
        if is_keyed(cell) and key is None:
            raise ValueError(
                "extract: this function draws random numbers. Call it with key=jax.random.key(seed)."
            )
        if not (cell in values or cell is FAILURE or is_keyed(cell)):
            raise ValueError(
                f"extract: the function assigns to {cell.label}, which is not in the state, so the update "
                "would be lost. Add it to `variables`."
            )


def _on_jax(run: Callable[[], Any], values: Values, key: Any) -> tuple[Any, Values]:
    from tf2jax_ctrl._runtime import staging

    program, layout = stage_nest(lambda _: run())
    _require_purity(program.written, values, key)
    closure = staging.Closure(program)

    def start(cell: Cell) -> Any:
        if is_keyed(cell) and key is not None:
            return state_from_key(cell, runtime().jax.random.key_data(key))
        if cell is FAILURE or context.trace is not None and cell not in values:
            return release(cell.read())
        return values.get(cell, cell.value)

    outside = [release(t) for t in closure.captures] + [start(cell) for cell in closure.cells]
    results, state = closure.run(program, [], outside, closure.state(outside))
    written = dict(zip(closure.written, state))
    if FAILURE in written:
        FAILURE.write(Tensor(written[FAILURE]))
    return layout.rebuild(map(Tensor, results)), {**values, **written}


def _on_numpy(run: Callable[[], Any], values: Values, key: Any) -> tuple[Any, Values]:
    if key is not None:
        raise NotImplementedError(
            "extract: key= is a JAX key, and this thread runs on NumPy. Set JAX_MODE=1."
        )
    with LOCK, dry_run() as journal:
        for cell, value in values.items():
            cell.write(Tensor(value))
        result = packing.to_tensors(run())
        _require_purity(journal, values, key)
        values = {cell: cell.value for cell in values}
    return result, values
