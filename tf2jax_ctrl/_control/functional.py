"""`tf.scan`, `tf.foldl`, `tf.foldr` and `tf.map_fn`. Compiled, each is one `lax.scan`.

In all of them `parallel_iterations`, `swap_memory` and `infer_shape` are hints.
"""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl import _errors, _nest
from tf2jax_ctrl._control import buffers, packing
from tf2jax_ctrl._control.carry import Carry
from tf2jax_ctrl._control.running import Loop, user_function
from tf2jax_ctrl._control.scanning import row, scan_rows
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.convert import convert_to_tensor, filled
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._structure.specs import TensorSpec


class LengthError(_errors.InvalidArgumentError, ValueError):
    """Elements of unequal lengths. TensorFlow raises either class, depending on the op and the mode."""


class _ScalarError(ValueError, IndexError):
    """Likewise, for elements that have no rows."""


def elements(op: str, elems: Any, broadcasts: bool = False) -> tuple[_nest.Structure, list[Tensor], int]:
    """The structure of `elems`, its tensors and their common length."""
    leaves, structure = _nest.flatten(elems)
    xs, paths = [convert_to_tensor(leaf) for leaf in leaves], structure.paths("elems")
    if not xs:
        raise ValueError(f"{op}: elems holds no tensor. Pass a tensor, or a nest of them.")
    for path, x in zip(paths, xs):
        if not x.ndim:
            raise _ScalarError(
                f"{op}: {path} is a scalar, which has no rows. A Python list is a nest of separate inputs; "
                "to go through its items, pass tf.constant(...)."
            )
    lengths = [x._value.shape[0] for x in xs]
    first = next((k for k, n in enumerate(lengths) if n != 1 or not broadcasts), 0)
    for path, length in zip(paths, lengths):
        if length != lengths[first] and not (broadcasts and length == 1):
            raise LengthError(
                None,
                None,
                f"{op}: {path} has {length} rows but {paths[first]} has {lengths[first]}. Slice or pad them "
                "to one length.",
            )
    return structure, xs, lengths[first]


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
        initializer = structure.unflatten(row(xs, length - 1 if reverse else 0))
        xs = [apply(buffers.between, x, start=1 - reverse, stop=length - reverse) for x in xs]
    carry = Carry.of(loop.op, "the accumulator", initializer)
    if not (loop.strict or keeps or seeded):
        carry = carry.holding(_nest.leaves(initializer))

    def body(state: Any, x: list[Tensor]) -> tuple[Any, Any]:
        state = fn(state, structure.unflatten(x))
        if keeps:
            state = _like_initializer(carry, state, loop.strict)
        return state, state if keeps else None

    if not loop.strict and not len(xs[0]):
        final, stacked = packing.to_tensors(carry.value), _as_rows(carry.value, 0) if keeps else None
    else:
        final, stacked = scan_rows(loop, body, carry, xs, reverse)
    if not keeps:
        return final
    if not seeded:
        return stacked
    layout, rest = packing.pack(stacked)
    pairs = zip(packing.pack(_as_rows(carry.value, 1))[1], rest)
    return loop.finish(layout.rebuild(packing.concatenate(pair[::-1] if reverse else pair) for pair in pairs))


def _as_rows(value: Any, count: int) -> Any:
    layout, tensors = packing.pack(value)
    return layout.rebuild(apply(kernels.broadcast_to, t, shape=(count, *t.shape)) for t in tensors)


def _like_initializer(carry: Carry, state: Any, strict: bool) -> Any:
    try:
        return carry.followed_by(state).value
    except TypeError as error:
        if strict or isinstance(error, ValueError):
            raise
        raise _DtypeError(None, None, str(error)) from None


class _DtypeError(_errors.InvalidArgumentError, TypeError):
    """TensorFlow finds a wrong dtype when it writes the value, eagerly, or while it builds a graph."""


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
    return _accumulate(
        Loop("scan", fn, progress, back_prop), fn, elems, initializer, bool(reverse), keeps=True
    )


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
    return _accumulate(Loop("foldl", fn, progress, back_prop), fn, elems, initializer, False, keeps=False)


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
    return _accumulate(Loop("foldr", fn, progress, back_prop), fn, elems, initializer, True, keeps=False)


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
    loop = Loop("map_fn", fn, progress, back_prop)
    fn = user_function(loop.op, "fn", fn)
    structure, xs, length = elements(loop.op, elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    given, wanted = ([x.dtype for x in xs], structure) if signature is None else _nest.flatten(signature)
    specs = [spec if isinstance(spec, TensorSpec) else TensorSpec(None, spec) for spec in given]

    def body(state: Any, x: list[Tensor]) -> tuple[Any, Any]:
        try:
            leaves = wanted.match(fn(structure.unflatten(x)))
        except _nest.Mismatch as mismatch:
            raise ValueError(
                f"map_fn: in the result of fn, {mismatch}. Describe the result with fn_output_signature."
            ) from None
        return state, wanted.unflatten(map(_as_declared, wanted.paths("result"), leaves, specs))

    if not loop.strict and not length:
        return wanted.unflatten(filled((0, *(n or 0 for n in s.shape or ())), 0, s.dtype) for s in specs)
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
