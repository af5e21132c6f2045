"""`tf.scan`, `tf.foldl`, `tf.foldr` and `tf.map_fn`. Compiled, each is one `lax.scan`.

In all of them `parallel_iterations`, `swap_memory` and `infer_shape` are hints.
"""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.registry import composed
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._ops import array, batching
from tf2jax_ctrl._program.control import uneven
from tf2jax_ctrl._program.control.carry import Carry
from tf2jax_ctrl._program.control.rows import elements
from tf2jax_ctrl._program.control.running import Loop, user_function
from tf2jax_ctrl._program.control.scanning import scan_rows
from tf2jax_ctrl.backend import _checks


def _accumulate(loop: Loop, fn: Any, elems: Any, initializer: Any, reverse: bool, keeps: bool) -> Any:
    """The last value of `fn`'s accumulator or, if it `keeps` them, all its values."""
    fn = user_function(loop.op, "fn", fn)
    structure, xs, length = elements(loop.op, elems)
    seeded = initializer is None
    if seeded:
        if length == 0:
            error = _errors.InvalidArgumentError if loop.strict else _errors.OutOfRangeError
            raise error(
                None, None, f"{loop.op}: elems is empty, so it has no first element. Pass an initializer."
            )
        initializer = structure.unflatten([x[-1 if reverse else 0] for x in xs])
        xs = [x[:-1] if reverse else x[1:] for x in xs]
    carry = Carry.of(loop.op, "the accumulator", initializer)
    if not (loop.strict or keeps or seeded):
        carry = carry.holding(composites.flatten(initializer)[0])

    def body(state: Any, x: list[Tensor]) -> tuple[Any, Any]:
        state = fn(state, structure.unflatten(x))
        if keeps:
            state = _like_initializer(carry, state, loop.strict)
        return state, state if keeps else None

    if not loop.strict and not xs[0].shape[0]:
        final, stacked = packing.to_tensors(carry.value), _no_rows_of(carry.value) if keeps else None
    else:
        final, stacked = scan_rows(loop, body, carry, xs, reverse)
    if not keeps:
        return final
    if not seeded:
        return stacked
    layout, first = packing.pack_row(carry.value, length)
    pairs = zip([array.expand_dims(t, 0) for t in first], packing.pack(stacked)[1])
    return loop.finish(layout.rebuild(array.concat(pair[::-1] if reverse else pair, 0) for pair in pairs))


def _no_rows_of(value: Any) -> Any:
    layout, tensors = packing.pack_row(value, 0)
    return layout.rebuild(apply(kernels.broadcast_to, t, shape=(0, *t.shape)) for t in tensors)


def _like_initializer(carry: Carry, state: Any, strict: bool) -> Any:
    try:
        return carry.followed_by(state).value
    except TypeError as error:
        if strict or isinstance(error, ValueError):
            raise
        raise _DtypeError(None, None, str(error)) from None


@_errors.shown_as_base
class _DtypeError(_errors.InvalidArgumentError, TypeError):
    """TensorFlow finds a wrong dtype when it writes the value, eagerly, or while it builds a graph."""


@filtered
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
    progress: Any = None,
) -> Any:
    """Every value of `accumulator = fn(accumulator, row)` over the rows of `elems`, stacked."""
    _checks.require_parallel_iterations("scan", parallel_iterations)
    return _accumulate(
        Loop("scan", fn, progress, back_prop, name), fn, elems, initializer, bool(reverse), keeps=True
    )


@filtered
def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    *,
    progress: Any = None,
) -> Any:
    """The last value of `accumulator = fn(accumulator, row)`, from the first row of `elems` to the last."""
    _checks.require_parallel_iterations("foldl", parallel_iterations)
    return _accumulate(
        Loop("foldl", fn, progress, back_prop, name), fn, elems, initializer, False, keeps=False
    )


@filtered
def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    *,
    progress: Any = None,
) -> Any:
    """As `foldl`, from the last row to the first."""
    _checks.require_parallel_iterations("foldr", parallel_iterations)
    return _accumulate(
        Loop("foldr", fn, progress, back_prop, name), fn, elems, initializer, True, keeps=False
    )


@composed("map_fn")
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
    progress: Any = None,
) -> Any:
    """`fn` of each row of `elems`, one after another, stacked.

    The result is nested and typed as `elems` is, unless `fn_output_signature` (or `dtype`) says otherwise.
    """
    _checks.require_parallel_iterations("map_fn", parallel_iterations or None)  # TensorFlow's takes 0
    loop = Loop("map_fn", fn, progress, back_prop, name)
    fn = user_function(loop.op, "fn", fn)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if batching.has_uneven(elems, signature):
        return uneven.map_rows(fn, elems, signature, back_prop, progress)
    structure, xs, length = elements(loop.op, elems)
    given, wanted = ([x.dtype for x in xs], structure) if signature is None else composites.flatten(signature)
    specs = [spec if isinstance(spec, TensorSpec) else TensorSpec(None, spec) for spec in given]

    def body(state: Any, x: list[Tensor]) -> tuple[Any, Any]:
        found: dict[str, Any] = {}
        try:
            leaves = wanted.match(fn(structure.unflatten(x)), specs=found)
        except _nest.Mismatch as mismatch:
            raise ValueError(
                f"map_fn: in the result of fn, {mismatch}. Describe the result with fn_output_signature."
            ) from None
        return state, wanted.with_specs(found.get).unflatten(
            map(_as_declared, wanted.paths("result"), leaves, specs)
        )

    if not loop.strict and not length:
        return composites.batched(wanted, 0).unflatten(
            filled((0, *(n or 0 for n in s.shape or ())), 0, s.dtype) for s in specs
        )
    return scan_rows(loop, body, Carry.of(loop.op, "state", ()), xs)[1]


def _as_declared(path: str, value: Any, spec: TensorSpec) -> Tensor:
    dtype, shape = spec.dtype, spec.shape
    tensor = convert_to_tensor(value, dtype_hint=dtype)
    if tensor.dtype is not (dtype if dtypes.X64 else dtypes.narrowed(dtype)):
        raise _DtypeError(
            None,
            None,
            f"map_fn: fn's {path} is {tensor.dtype.name}, not {dtype.name}. Pass "
            f"fn_output_signature with tf.{tensor.dtype.name} there.",
        )
    if not shape.is_compatible_with(tensor.shape):
        raise ValueError(
            f"map_fn: fn's {path} has shape {tensor.shape}, but fn_output_signature says {shape}."
        )
    return tensor
