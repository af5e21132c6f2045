"""`scan`, `foldl`, `foldr` and `map_fn`, in TensorFlow's signatures. On JAX each is one `lax.scan`.

`parallel_iterations`, `swap_memory`, `infer_shape` and `name` are hints, with no effect. With
`back_prop=False` the results have no derivative. `progress` is a ProgressBar, or True for the default one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest, _progress
from tf2jax_ctrl.backend import _checks, _leaves, _select
from tf2jax_ctrl.backend._protocol import Flat
from tf2jax_ctrl.backend._template import Results, Template, allows, as_invariant, until_settled
from tf2jax_ctrl.backend._watched import watched

Progress = _progress.ProgressBar | bool | None


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
    *,
    progress: Progress = None,
) -> Any:
    """Every value of `state = fn(state, row)` over the rows of `elems`, stacked in line with the rows.

    With no `initializer`, the first row visited is the first state.
    """
    _checks.require_parallel_iterations("scan", parallel_iterations)
    return _accumulate("scan", fn, elems, initializer, back_prop, bool(reverse), progress)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    *,
    progress: Progress = None,
) -> Any:
    """The last value of `state = fn(state, row)`, from the first row of `elems` to the last."""
    _checks.require_parallel_iterations("foldl", parallel_iterations)
    return _accumulate("foldl", fn, elems, initializer, back_prop, False, progress)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    *,
    progress: Progress = None,
) -> Any:
    """The last value of `state = fn(state, row)`, from the last row of `elems` to the first."""
    _checks.require_parallel_iterations("foldr", parallel_iterations)
    return _accumulate("foldr", fn, elems, initializer, back_prop, True, progress)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
    *,
    progress: Progress = None,
) -> Any:
    """The stacked results of `fn(row)` for the rows of `elems`, one after another.

    The results have the structure and dtypes of `elems`, unless `fn_output_signature` (or `dtype`, its old
    name) is a nest of other dtypes, or of specs with a dtype and a shape.
    """
    _checks.require_callable("map_fn", fn=fn)
    _checks.require_parallel_iterations("map_fn", parallel_iterations or None)  # TensorFlow's takes 0
    rows, length = _rows("map_fn", elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        signature = rows.pack([x.dtype for x in rows.arrays])
    results = Results("map_fn", "the first result", "a later call of fn")

    def step(_: Flat, row: Flat) -> tuple[Flat, Flat]:
        with _progress.inside_loop():
            result = fn(rows.pack(row))
        return [], _leaves.detached(results.match(_conformed(result, signature)), back_prop)

    def view(_: Flat, y: Flat | None) -> dict[str, Any]:
        return {"carry": None, "y": results.pack(y or [])}

    impl = watched(_select.current(), _progress.resolve(progress), view)
    return results.pack(impl.scan(step, [], _leaves.detached(rows.arrays, back_prop), length)[1])


def _accumulate(
    op: str,
    fn: Callable[..., Any],
    elems: Any,
    first: Any,
    back_prop: bool,
    reverse: bool,
    progress: Progress,
) -> Any:
    _checks.require_callable(op, fn=fn)
    rows, length = _rows(op, elems)
    xs, stacks, seeded = _leaves.detached(rows.arrays, back_prop), op == "scan", first is None
    if seeded:
        if length == 0:
            message = f"{op}: elems has no rows, so there is no first state. Pass an initializer."
            raise _errors.InvalidArgumentError(None, None, message)
        first = rows.pack([x[-1 if reverse else 0] for x in xs])
        xs, length = [x[:-1] if reverse else x[1:] for x in xs], length - 1
    state = Template(op, "a row of elems" if seeded else "initializer", first, "fn")

    def step(carry: Flat, row: Flat) -> tuple[Flat, Flat]:
        with _progress.inside_loop():
            result = fn(state.pack(carry), rows.pack(row))
        carry = _leaves.detached(state.match(result), back_prop)
        return carry, carry if stacks else []

    def view(carry: Flat, _: Flat | None) -> dict[str, Any]:
        return dict.fromkeys(["carry", "y"], state.pack(carry))

    impl = watched(_select.current(), _progress.resolve(progress), view)
    last, ys = until_settled(
        lambda: impl.scan(step, _leaves.detached(state.arrays, back_prop), xs, length, reverse)
    )
    if stacks and seeded:
        order = -1 if reverse else 1
        ys = [y.__array_namespace__().concat([x[None], y][::order]) for x, y in zip(state.arrays, ys)]
    return state.pack(ys if stacks else last)


def _rows(op: str, elems: Any) -> tuple[Template, int]:
    """The template of `elems`, and the length that its arrays share."""
    rows = Template(op, "elems", elems)
    if not rows.arrays:
        raise ValueError(f"{op}: elems holds no array. Pass an array, or a nest of arrays of one length.")
    for name, array in zip(rows.names, rows.arrays):
        if array.ndim == 0:
            raise ValueError(
                f"{name} is a scalar, so it has no rows. A list counts as a nest: make an array of it."
            )
        if array.shape[0] != rows.arrays[0].shape[0]:
            raise ValueError(
                f"{name} has {array.shape[0]} rows, but {rows.names[0].removeprefix(f'{op}: ')} has "
                f"{rows.arrays[0].shape[0]}. Slice or pad them to one length."
            )
    return rows, rows.arrays[0].shape[0]


def _conformed(result: Any, signature: Any) -> Any:
    """`result` as arrays in the structure of `signature`, with which it must agree."""
    specs, structure = _nest.flatten(signature)
    try:
        leaves = structure.match(result)
    except _nest.Mismatch as error:
        raise ValueError(
            f"map_fn: result{error.path} is {error.found}, but should be {error.expected}. Describe what fn "
            "returns in fn_output_signature."
        ) from None
    wheres = structure.paths("map_fn: result")
    return structure.unflatten([_conformed_leaf(*triple) for triple in zip(leaves, specs, wheres)])


def _conformed_leaf(leaf: Any, spec: Any, where: str) -> Any:
    if spec is None or leaf is None:
        if spec is not leaf:
            raise ValueError(f"{where} and its place in fn_output_signature must both be None, or neither.")
        return None
    is_spec = not isinstance(spec, type | np.dtype) and hasattr(spec, "shape") and hasattr(spec, "dtype")
    dtype = spec.dtype if is_spec else spec
    dtype = getattr(dtype, "as_numpy_dtype", dtype)
    dtype = _leaves.canonical(np.dtype(dtype) if isinstance(dtype, type | str) else dtype)
    array = _leaves.as_array(leaf, where)
    if _leaves.is_weak(leaf) and _leaves.adapts(array.dtype, dtype):
        array = _leaves.as_array(leaf, where, dtype)
    if array.dtype != dtype:
        message = f"{where} is {array.dtype.name}, not {dtype.name}. Pass its dtype in fn_output_signature."
        raise _errors.InvalidArgumentError(None, None, message)
    if is_spec and not allows(as_invariant(spec), array.shape):
        raise ValueError(f"{where} has shape {array.shape}, but fn_output_signature says {spec.shape}.")
    return array
