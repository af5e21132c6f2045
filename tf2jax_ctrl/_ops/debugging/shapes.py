"""Assertions on ranks, shapes and dtypes, which are always checked at once."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import Effects, F, operation
from tf2jax_ctrl._core.static import require_static, static_value
from tf2jax_ctrl._core.structure.composites import is_composite
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.debugging.messages import prefixed, with_data
from tf2jax_ctrl._ops.debugging.values import assert_equal


def _shape(x: Any) -> tuple[Any, ...]:
    """While a graph is recorded, a size may be None."""
    shape = () if isinstance(x, str | bytes) else convert_to_tensor(x).shape._dims
    if shape is None:
        raise DynamicShapeError("a tensor's rank is unknown")
    return shape


def _rank_check(fn: F) -> F:
    """Defines an assertion that a graph also makes as it is recorded, if the ranks are known by then."""

    def rule(*args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(DynamicShapeError):
            fn(*args, **kwargs)

    return operation(f"debugging.{fn.__name__}", shape=rule, effects=Effects.CHECKS)(fn)


def _rank(op: str, rank: TensorLike) -> int:
    value = require_static(op, "the rank", rank)
    if value.dtype.kind not in "iu":
        raise TypeError(f"{op}: the rank must be an integer, not {value.dtype}.")
    if value.ndim:
        raise ValueError(f"{op}: Rank must be a scalar, not of shape {value.shape}.")
    return int(value)


def _wrong_rank(shape: tuple[int, ...], wanted: str, message: Any) -> ValueError:
    text = f"Tensor must have rank {wanted}. Received rank {len(shape)}, shape {shape}."
    return ValueError(prefixed(message, text))


@_rank_check
def assert_rank(x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless `x` has this rank."""
    shape, rank = _shape(x), _rank("assert_rank", rank)
    if len(shape) != rank:
        raise _wrong_rank(shape, str(rank), message)


@_rank_check
def assert_rank_at_least(
    x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless `x` has this rank or more."""
    shape, rank = _shape(x), _rank("assert_rank_at_least", rank)
    if len(shape) < rank:
        raise _wrong_rank(shape, f"at least {rank}", message)


@_rank_check
def assert_rank_in(
    x: TensorLike, ranks: Iterable[TensorLike], message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless `x` has one of these ranks."""
    shape, allowed = _shape(x), tuple(_rank("assert_rank_in", rank) for rank in ranks)
    if len(shape) not in allowed:
        raise _wrong_rank(shape, f"in {allowed}", message)


@_rank_check
def assert_scalar(tensor: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless `tensor` has rank 0."""
    if shape := _shape(tensor):
        raise ValueError(prefixed(message, f"Expected scalar shape, saw shape: {shape}."))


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


def _unsettled(shapes: Any, message: Any) -> list[tuple[Any, int, str]]:
    """Checks the sizes that are known. Gives those that a tensor specifies, each with its message."""
    named: dict[Any, int] = {}
    left = []
    for position, (x, spec) in enumerate(shapes.items() if isinstance(shapes, dict) else shapes):
        if spec is None or getattr(spec, "rank", 0) is None:
            continue
        if getattr(x, "ndim", 0) is None:
            continue
        shape = _shape(x)
        for symbol, size in _symbols_and_sizes(shape, spec, message):
            if size is None or symbol is None or (isinstance(symbol, str) and symbol == "."):
                continue
            text = f"assert_shapes: a dimension of tensor {position}, of shape {shape}, must have size"
            if isinstance(symbol, Operand) and static_value(symbol) is None:
                left.append((symbol, size, prefixed(message, f"{text} x, and has {size}.")))
                continue
            try:
                wanted, source = int(symbol), ""
            except (TypeError, ValueError):
                wanted, source = named.setdefault(symbol, size), f", which {symbol!r} had before"
            if size != wanted:
                raise ValueError(prefixed(message, f"{text} {wanted}{source}. Received size {size}."))
    return left


def _check_known_sizes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    _unsettled(shapes, with_data(message, data, summarize))


@operation("debugging.assert_shapes", shape=_check_known_sizes, effects=Effects.CHECKS)
def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Raises ValueError unless each `(tensor, shape)` pair agrees.

    An entry of a shape is a size, a name that stands for one size everywhere, or None or "." for any
    size. A leading `...` or "*" stands for any outer dimensions. `data` is added to the message.
    """
    for symbol, size, text in _unsettled(shapes, with_data(message, data, summarize)):
        assert_equal(symbol, size, text)


def _dtype(x: Any) -> DType:
    if is_composite(x) and hasattr(x, "dtype"):
        return x.dtype
    return dtypes.string if isinstance(x, str | bytes) else convert_to_tensor(x).dtype


def assert_type(tensor: TensorLike, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `tensor` has this dtype."""
    found, wanted = _dtype(tensor), dtypes.as_dtype(tf_type)
    if found is not wanted:
        raise TypeError(prefixed(message, f"tensor must be of type {wanted!r}; got {found!r}"))


def assert_integer(x: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `x` has an integer dtype."""
    if not (found := _dtype(x)).is_integer:
        raise TypeError(prefixed(message, f'Expected "x" to be integer type. Found: {found!r}'))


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
