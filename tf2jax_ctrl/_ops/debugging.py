"""Assertions on values, ranks, shapes and dtypes.

A failed assertion on values raises InvalidArgumentError: at once with the values in its message, or,
in compiled code, when the call returns. Ranks, shapes and dtypes are always checked at once.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl import _errors, _nest
from tf2jax_ctrl._core import dtypes, kernels
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import context, invalid_argument, invalid_dtype, runtime
from tf2jax_ctrl._core.convert import convert_alike, convert_to_tensor, filled
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.static import require_static, static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.xp import Array, Namespace

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SUMMARIZE = 3
_switches = {"traceback_filtering": True, "log_device_placement": False}


def _value_now(tensor: Tensor) -> np.ndarray | None:
    return static_value(tensor) if tensor._known else runtime().peek(tensor._value)


def _excerpt(value: np.ndarray, summarize: int | None) -> str:
    count = _SUMMARIZE if summarize is None else value.size if summarize < 0 else summarize
    items = [*map(str, value.ravel()[:count]), *["..."] * (value.size > count)]
    return f"[{' '.join(items)}]" if value.ndim else str(value)


def _show(item: Any, summarize: int | None) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    if not (isinstance(item, Operand | np.ndarray) or hasattr(item, "aval")):
        return str(item)
    tensor = convert_to_tensor(item)
    value = _value_now(tensor)
    return str(tensor) if value is None else _excerpt(value, summarize)


def _prefixed(message: Any, text: str) -> str:
    prefix = "" if message is None else _show(message, None)
    return f"{prefix}\n{text}" if prefix else text


def _verdict(xp: Namespace, ok: Array) -> tuple[Array, Array]:
    """Whether all hold, and the flat index of the first that does not."""
    first = xp.argmin(ok.ravel()) if ok.size else xp.zeros((), np.int32)
    return xp.all(ok), first.astype(np.int32)


def _require(ok: Tensor, claim: str, message: Any, summarize: int | None, **operands: Tensor) -> None:
    """Checks every element of `ok`, which the `operands` broadcast to."""
    holds = _value_now(ok)
    if holds is not None and holds.all():
        return
    lines = [f"Condition {claim} did not hold{' element-wise' * bool(ok.ndim)}."]
    if holds is not None and holds.ndim:
        lines.append(
            f"{np.sum(~holds)} of {holds.size} fail, the first at {np.argwhere(~holds)[0].tolist()}."
        )
    elif ok.ndim:
        lines.append("The first to fail has flat index {detail}.")
    for label, tensor in operands.items():
        value = None if holds is None else _value_now(tensor)
        if holds is not None and value is not None:
            failing = np.broadcast_to(value, holds.shape)[~holds] if holds.ndim else value
            lines.append(f"Failing {label}: {_excerpt(failing, summarize)}")
    text = _prefixed(message, "\n".join(lines))
    if holds is not None and context.frame is None:
        raise _errors.InvalidArgumentError(None, None, text)
    ok, first = apply_many(_verdict, ok)
    check(ok, text, first)


def _check_broadcast(op: str, *tensors: Tensor) -> None:
    shapes = [t._value.shape for t in tensors]
    for sizes in zip(*(((1,) * max(map(len, shapes)) + shape)[::-1] for shape in shapes)):
        if len(set(sizes) - {1}) > 1:
            raise invalid_argument(f"{op}: incompatible shapes {' and '.join(map(str, shapes))}.")


def _relate(xp: Namespace, x: Array, y: Array, *, relation: str) -> Array:
    return _RELATIONS[relation](x, y)


def _related(op: str, relation: str, x: Tensor, y: Tensor) -> Tensor:
    if relation not in ("==", "!=") and not (x.dtype.is_floating or x.dtype.is_integer):
        raise invalid_dtype(f"{op}: values of dtype {x.dtype.name} have no order. Pass real numbers.")
    _check_broadcast(op, x, y)
    return apply(_relate, x, y, relation=relation)


def _compare(op: str, relation: str, x: Any, y: Any, message: Any, summarize: int | None) -> None:
    if isinstance(x, str | bytes | DType) and isinstance(y, str | bytes | DType) and relation in ("==", "!="):
        ok = convert_to_tensor(_RELATIONS[relation](x, y))
        _require(ok, f"{x!r} {relation} {y!r}", message, summarize)
        return
    x, y = convert_alike(op, x, y)
    _require(_related(op, relation, x, y), f"x {relation} y", message, summarize, x=x, y=y)


def _compare_to_zero(op: str, relation: str, x: TensorLike, message: Any, summarize: int | None) -> None:
    x = convert_to_tensor(x)
    _require(_related(op, relation, x, filled((), 0, x.dtype)), f"x {relation} 0", message, summarize, x=x)


def Assert(
    condition: TensorLike, data: Sequence[Any], summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts a scalar condition. The message shows `data`, up to `summarize` elements of each tensor."""
    ok = convert_to_tensor(condition)
    if context.graph and not ok.dtype.is_bool:
        raise TypeError(f"Assert: the condition must be a bool, not {ok.dtype.name}. Compare it with zero.")
    if not ok.dtype.is_bool:
        ok = apply(kernels.cast, ok, dtype=dtypes.bool)
    holds = _value_now(ok)
    if holds is not None and holds.all():
        return
    text = "assertion failed: " + " ".join(_show(item, summarize) for item in _nest.leaves(data))
    if holds is not None and context.frame is None:
        raise _errors.InvalidArgumentError(None, None, text)
    check(ok, text)


def assert_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x == y` for every element."""
    _compare("assert_equal", "==", x, y, message, summarize)


def assert_none_equal(
    x: TensorLike, y: TensorLike, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Asserts `x != y` for every element."""
    _compare("assert_none_equal", "!=", x, y, message, summarize)


def assert_less(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x < y` for every element."""
    _compare("assert_less", "<", x, y, message, summarize)


def assert_less_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x <= y` for every element."""
    _compare("assert_less_equal", "<=", x, y, message, summarize)


def assert_greater(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x > y` for every element."""
    _compare("assert_greater", ">", x, y, message, summarize)


def assert_greater_equal(
    x: TensorLike, y: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x >= y` for every element."""
    _compare("assert_greater_equal", ">=", x, y, message, summarize)


def assert_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x > 0` for every element."""
    _compare_to_zero("assert_positive", ">", x, message, summarize)


def assert_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x < 0` for every element."""
    _compare_to_zero("assert_negative", "<", x, message, summarize)


def assert_non_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x >= 0` for every element."""
    _compare_to_zero("assert_non_negative", ">=", x, message, summarize)


def assert_non_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> None:
    """Asserts `x <= 0` for every element."""
    _compare_to_zero("assert_non_positive", "<=", x, message, summarize)


def _near(xp: Namespace, x: Array, y: Array, rtol: Array, atol: Array) -> Array:
    return xp.abs(x - y) < atol + rtol * xp.abs(y)


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Asserts `|x - y| < atol + rtol * |y|` for every element. Both tolerances default to 10 epsilon."""
    x, y = convert_alike("assert_near", x, y)
    if not x.dtype._differentiable:
        raise ValueError(f"assert_near: x must be floating or complex, not {x.dtype.name}. Use assert_equal.")
    real = x.dtype.real_dtype
    default = 10 * float(real._range().eps)
    rtol, atol = (convert_to_tensor(default if tol is None else tol, real) for tol in (rtol, atol))
    _check_broadcast("assert_near", x, y, rtol, atol)
    claim = f"|x - y| < atol + rtol * |y|, with rtol = {_show(rtol, None)} and atol = {_show(atol, None)},"
    _require(apply(_near, x, y, rtol, atol), claim, message, summarize, x=x, y=y)


def _finiteness(xp: Namespace, x: Array) -> tuple[Array, Array]:
    return ~xp.any(xp.isnan(x)), ~xp.any(xp.isinf(x))


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns `tensor`, having asserted that it is finite. TensorFlow checks its gradient too."""
    tensor = convert_to_tensor(tensor)
    if not tensor.dtype.is_floating:
        raise invalid_dtype(f"check_numerics: the tensor must be floating, not {tensor.dtype.name}.")
    no_nan, no_inf = apply_many(_finiteness, tensor)
    head = f"{_show(message, None)} : Tensor had"
    if no_nan._known and no_inf._known and not (static_value(no_nan) or static_value(no_inf)):
        check(no_nan, f"{head} Inf and NaN values")
    check(no_nan, f"{head} NaN values")
    check(no_inf, f"{head} Inf values")
    return apply(kernels.identity, tensor)


def assert_all_finite(x: TensorLike, message: str, name: str | None = None) -> Tensor:
    """Returns `x`, having asserted that it holds no NaN or infinity."""
    return check_numerics(x, message)


def _shape(x: Any) -> tuple[int, ...]:
    return () if isinstance(x, str | bytes) else convert_to_tensor(x)._value.shape


def _rank(op: str, rank: TensorLike) -> int:
    value = require_static(op, "the rank", rank)
    if value.dtype.kind not in "iu":
        raise TypeError(f"{op}: the rank must be an integer, not {value.dtype}.")
    if value.ndim:
        raise ValueError(f"{op}: Rank must be a scalar, not of shape {value.shape}.")
    return int(value)


def _wrong_rank(shape: tuple[int, ...], wanted: str, message: Any) -> ValueError:
    text = f"Tensor must have rank {wanted}. Received rank {len(shape)}, shape {shape}."
    return ValueError(_prefixed(message, text))


def assert_rank(x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless `x` has this rank."""
    shape, rank = _shape(x), _rank("assert_rank", rank)
    if len(shape) != rank:
        raise _wrong_rank(shape, str(rank), message)


def assert_rank_at_least(
    x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless `x` has this rank or more."""
    shape, rank = _shape(x), _rank("assert_rank_at_least", rank)
    if len(shape) < rank:
        raise _wrong_rank(shape, f"at least {rank}", message)


def assert_rank_in(
    x: TensorLike, ranks: Iterable[TensorLike], message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless `x` has one of these ranks."""
    shape, allowed = _shape(x), tuple(_rank("assert_rank_in", rank) for rank in ranks)
    if len(shape) not in allowed:
        raise _wrong_rank(shape, f"in {allowed}", message)


def assert_scalar(tensor: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless `tensor` has rank 0."""
    if shape := _shape(tensor):
        raise ValueError(_prefixed(message, f"Expected scalar shape, saw shape: {shape}."))


def _is_ellipsis(symbol: Any) -> bool:
    return symbol is ... or (isinstance(symbol, str) and symbol == "*")


def _symbols_and_sizes(shape: tuple[int, ...], spec: Any, message: Any) -> list[tuple[Any, int]]:
    """Pairs the entries of one specification with the sizes that they describe."""
    if not (hasattr(spec, "__iter__") or hasattr(spec, "__getitem__")):
        raise ValueError(f"assert_shapes: a specified shape must be an iterable, not {spec!r}.")
    symbols = list(spec)
    if any(map(_is_ellipsis, symbols[1:])):
        raise ValueError(f"assert_shapes: `...` or '*' is only allowed as the first entry, unlike in {spec}.")
    open_ended = bool(symbols) and _is_ellipsis(symbols[0])
    symbols = symbols[1:] if open_ended else symbols or [1]
    sizes = shape or (1,)  # a scalar and a vector of one element stand for each other
    if len(sizes) < len(symbols) or (len(sizes) > len(symbols) and not open_ended):
        raise _wrong_rank(shape, f"{'at least ' * open_ended}{len(symbols)}", message)
    return list(zip(symbols, sizes[len(sizes) - len(symbols) :]))


def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless each `(tensor, shape)` pair agrees.

    An entry of a shape is a size, a name that stands for one size everywhere, or None or "." for any
    size. A leading `...` or "*" stands for any outer dimensions. `data` is added to the message.
    """
    if data is not None:
        message = _prefixed(message, " ".join(_show(item, summarize) for item in _nest.leaves(data)))
    named: dict[Any, int] = {}
    for position, (x, spec) in enumerate(shapes.items() if isinstance(shapes, dict) else shapes):
        if spec is None or getattr(spec, "rank", 0) is None:
            continue
        shape = _shape(x)
        for symbol, size in _symbols_and_sizes(shape, spec, message):
            if symbol is None or (isinstance(symbol, str) and symbol == "."):
                continue
            text = f"assert_shapes: a dimension of tensor {position}, of shape {shape}, must have size"
            if isinstance(symbol, Operand) and static_value(symbol) is None:
                assert_equal(symbol, size, _prefixed(message, f"{text} x, and has {size}."))
                continue
            try:
                wanted, source = int(symbol), ""
            except (TypeError, ValueError):
                wanted, source = named.setdefault(symbol, size), f", which {symbol!r} had before"
            if size != wanted:
                raise ValueError(_prefixed(message, f"{text} {wanted}{source}. Received size {size}."))


def _dtype(x: Any) -> DType:
    return dtypes.string if isinstance(x, str | bytes) else convert_to_tensor(x).dtype


def assert_type(tensor: TensorLike, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `tensor` has this dtype."""
    found, wanted = _dtype(tensor), dtypes.as_dtype(tf_type)
    if found is not wanted:
        raise TypeError(_prefixed(message, f"tensor must be of type {wanted!r}; got {found!r}"))


def assert_integer(x: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `x` has an integer dtype."""
    if not (found := _dtype(x)).is_integer:
        raise TypeError(_prefixed(message, f'Expected "x" to be integer type. Found: {found!r}'))


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """The one floating dtype of `tensors` and `dtype`, or float32 if neither gives any."""
    found = [dtypes.as_dtype(t.dtype) for t in tensors or () if t is not None]
    wanted = dtypes.as_dtype(dtype) if dtype is not None else found[0] if found else dtypes.float32
    for other in found:
        if other is not wanted:
            raise ValueError(f"A tensor of type {other!r} must be of the same type as {wanted!r}.")
    if not wanted.is_floating:
        raise ValueError(f"Expected floating point type, got {wanted!r}.")
    return wanted


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless `values` is an iterable other than a tensor, an array or a string."""
    if isinstance(values, Tensor | np.ndarray | str | bytes) or hasattr(values, "aval"):
        raise TypeError(f'Expected argument "values" to be a "proper" iterable. Found: {type(values)}')
    if not hasattr(values, "__iter__"):
        raise TypeError(f'Expected argument "values" to be iterable. Found: {type(values)}')


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether `tensor` is a Tensor of numbers, not of bools."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric


def enable_traceback_filtering() -> None:
    """A hint with no effect: tracebacks are always whole."""
    _switches["traceback_filtering"] = True


def disable_traceback_filtering() -> None:
    """A hint with no effect: tracebacks are always whole."""
    _switches["traceback_filtering"] = False


def is_traceback_filtering_enabled() -> bool:
    """Which of the two hints was given last."""
    return _switches["traceback_filtering"]


def set_log_device_placement(enabled: bool) -> None:
    """A hint with no effect: JAX places the ops."""
    _switches["log_device_placement"] = enabled


def get_log_device_placement() -> bool:
    """The last value given to `set_log_device_placement`."""
    return _switches["log_device_placement"]
