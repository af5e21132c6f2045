"""Python values, arrays and Variables become tensors, by TensorFlow's dtype rules."""

import contextlib
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors, _nest
from tf2jax_ctrl._core import dtypes, kernels, text, tier
from tf2jax_ctrl._core.context import context, invalid_dtype, runtime
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.funnel import SMALL, apply
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor, TensorLike

_DEFAULTS = {"b": dtypes.bool, "i": dtypes.int32, "u": dtypes.int32, "f": dtypes.float32}
_conversions: list[tuple[int, Any, Callable[..., Any]]] = []


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Has `conversion_func(value, dtype=, name=, as_ref=)` convert instances of `base_type`."""
    if not callable(conversion_func):
        raise TypeError(f"conversion_func must be callable, not {conversion_func!r}.")
    _conversions.append((priority, base_type, conversion_func))
    _conversions.sort(key=lambda entry: entry[0])


def converts_itself(value: Any) -> bool:
    """Whether `value` has `__tf_tensor__` or a registered conversion."""
    return hasattr(type(value), "__tf_tensor__") or any(isinstance(value, cls) for _, cls, _ in _conversions)


def convert_to_tensor(
    value: TensorLike, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor. A tensor keeps its dtype; other values take `dtype`, or try `dtype_hint`."""
    if dtype is not None:
        dtype = _usable(dtype)
    if not isinstance(value, Tensor):
        value = _convert(value, dtype or (None if dtype_hint is None else _usable(dtype_hint)), bool(dtype))
    if dtype is not None and value.dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype {value.dtype.name}. "
            "Use tf.cast to change it."
        )
    return value


def _usable(dtype: Any) -> DType:
    dtype = dtypes.as_dtype(dtype)
    if not (dtype.is_numeric or dtype.is_bool or dtype is dtypes.string):
        raise TypeError(f"No array has dtype {dtype.name}. Pass a numeric dtype, tf.bool or tf.string.")
    return dtype if dtypes.X64 else dtypes.narrowed(dtype)


def _convert(value: Any, dtype: DType | None, required: bool) -> Tensor:
    if type(value) in (float, int, bool, complex, str, bytes):
        return _from_python(value, value, dtype, required)
    if type(value) is np.ndarray and not _conversions:
        return _from_array(value, dtype, required)
    for _, base_type, conversion in _conversions:
        if isinstance(value, base_type):
            result = conversion(value, dtype=dtype if required else None, name=None, as_ref=False)
            if result is not NotImplemented:
                return convert_to_tensor(result)
    if hasattr(type(value), "__tf_tensor__"):
        return convert_to_tensor(value.__tf_tensor__(dtype=dtype if required else None, name=None))
    if hasattr(value, "aval"):
        return _from_jax(value, dtype, required)
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"Cannot convert the partly known TensorShape {value} to a tensor.")
        # An empty shape is of integers too, though an empty list is of floats.
        return _from_python(list(value), 0, dtype if dtype or len(value) else dtypes.int32, required)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return _from_sequence(value, dtype, required)
    if hasattr(value, "__array__") and not isinstance(value, str | bytes):
        return _from_array(np.asarray(value), dtype, required)
    return _from_python(value, value, dtype, required)


def _from_array(array: np.ndarray, dtype: DType | None, required: bool) -> Tensor:
    kind = array.dtype.kind
    if kind in "SUT" or (kind == "O" and (not array.size or isinstance(array.flat[0], str | bytes))):
        return _from_strings(array, dtype, required)
    if kind == "O":
        return _from_sequence(array.tolist(), dtype, required)
    if dtype is dtypes.string and array.size:
        if required:
            raise ValueError(f"Cannot convert an array of {array.dtype} to strings. Use tf.as_string.")
        dtype = None
    return _hold(array, dtype)


def _from_strings(value: Any, dtype: DType | None, required: bool) -> Tensor:
    array = text.array(value)
    if dtype is None or dtype is dtypes.string or (array.size and not required):
        return Tensor(array)
    if not array.size:
        return _hold(array, dtype)
    raise TypeError(
        f"Cannot convert {reprlib.repr(value)} to a tensor of dtype {dtype.name}. Use tf.strings.to_number."
    )


def _hold(array: np.ndarray, dtype: DType | None) -> Tensor:
    """A tensor that owns a copy of `array`. One that XLA will read goes to the device once, here."""
    dtype = _usable(dtype or array.dtype)
    if array.dtype == dtype._numpy:
        array = np.array(array)
    else:
        with np.errstate(all="ignore"):
            array = np.asarray(kernels.cast(np, array, dtype=dtype))
    stays = (array.size <= SMALL and not tier.placements) or not _config.on_jax() or tier.keeps(array)
    return Tensor(array if stays else runtime().to_device(array))


def _from_jax(value: Any, dtype: DType | None, required: bool) -> Tensor:
    tensor = Tensor(value)
    if not value.aval.weak_type:
        # Integers widen on request, as those of a NumPy array do. Any other change of dtype needs tf.cast.
        widens = (
            required
            and dtype
            and dtype.is_integer
            and tensor.dtype.is_integer
            and np.can_cast(value.dtype, dtype._numpy)
        )
        return apply(kernels.cast, tensor, dtype=dtype) if widens and dtype is not tensor.dtype else tensor
    # JAX made it from a Python number, so it converts as one.
    kind = value.dtype.kind
    if dtype is None or not _fits(kind, dtype):
        dtype = _DEFAULTS.get(kind, tensor.dtype)
    return apply(kernels.cast, tensor, dtype=dtype)


def _fits(kind: str, dtype: DType) -> bool:
    if dtype is dtypes.string:
        return False
    if kind == "c":
        return dtype.is_complex
    return dtype._differentiable if kind in "fV" else kind == "b" or not dtype.is_bool


def _from_python(value: Any, first: Any, dtype: DType | None, required: bool) -> Tensor:
    if isinstance(first, str | bytes) or (isinstance(first, np.ndarray) and first.dtype.kind in "SUO"):
        return _from_strings(value, dtype, required)
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"Can't convert non-rectangular {reprlib.repr(value)} to a tensor.") from None
    kind = array.dtype.kind
    if kind in "SU":
        raise ValueError(f"Can't convert {reprlib.repr(value)}, a sequence of mixed types, to a tensor.")
    if kind == "O":
        raise ValueError(
            f"Attempt to convert a value ({reprlib.repr(value)}) with an unsupported type ({type(value)}) "
            "to a Tensor. Pass numbers, strings, arrays or tensors."
        )
    if dtype is not None and (not array.size or _fits(kind, dtype)):
        return _hold(array, dtype)
    if dtype is not None and required:
        way = "tf.as_string" if dtype is dtypes.string else "tf.cast"
        raise TypeError(f"Cannot convert {reprlib.repr(value)} to a tensor of dtype {dtype.name}. Use {way}.")
    if isinstance(first, np.generic | np.ndarray) and first.dtype.kind in "fcV" and kind != "c":
        return _hold(array, dtypes.as_dtype(first.dtype))
    if kind in "iu" and array.size and not -(2**31) <= array.min() <= array.max() < 2**31:
        if kind == "u" and isinstance(first, int):
            raise ValueError(f"{reprlib.repr(value)} is out of range for int64. Pass dtype=tf.uint64.")
        return _hold(array, None)
    return _hold(array, _DEFAULTS.get(kind))


def _items(value: Sequence[Any], depth: int = 0) -> Iterator[Any]:
    if depth == _nest.MAX_DEPTH:
        raise ValueError("Cannot convert a list that contains itself to a tensor.")
    for item in value:
        if isinstance(item, list | tuple):
            yield from _items(item, depth + 1)
        else:
            yield item


def _is_tensor_like(value: Any) -> bool:
    """Whether `value` has a dtype that TensorFlow would not change."""
    if isinstance(value, AnyTensor):
        return True
    return hasattr(value, "aval") and not value.aval.weak_type


def _from_sequence(value: Any, dtype: DType | None, required: bool) -> Tensor:
    items = list(_items(value)) if isinstance(value, Sequence) else [value]
    arrays = [item for item in items if isinstance(item, AnyTensor) or hasattr(item, "aval")]
    if not arrays:
        return _from_python(value, items[0] if items else None, dtype, required)
    if required and dtype is not None:
        return _pack(value, dtype, cast=True)
    own = convert_to_tensor(arrays[0], dtype_hint=dtype).dtype
    if dtype is not None and dtype is not own and dtypes.string not in (dtype, own):
        # TensorFlow casts the tensors in a list even to a dtype that is only hinted at, as in `x / [h, w]`.
        with contextlib.suppress(TypeError):  # a Python number in the list does not fit the hint
            return _pack(value, dtype, cast=True)
    return _pack(value, own, cast=False)


def _pack(value: Any, dtype: DType, cast: bool) -> Tensor:
    if isinstance(value, list | tuple) and value:
        first, *rest = (_pack(item, dtype, cast) for item in value)
        if not rest and first.shape.is_fully_defined() and first.ndim > 1:  # `[weights]` needs no copy
            return apply(kernels.reshape, first, shape=(1, *first.shape))
        return apply(kernels.stack, first, *rest)
    if not _is_tensor_like(value):
        return convert_to_tensor(value, dtype)
    tensor = convert_to_tensor(value)
    if tensor.dtype is not dtype and (not cast or dtypes.string in (dtype, tensor.dtype)):
        raise invalid_dtype(
            f"Cannot pack tensors of dtypes {dtype.name} and {tensor.dtype.name} into one. Use tf.cast."
        )
    return tensor if tensor.dtype is dtype else apply(kernels.cast, tensor, dtype=dtype)


def convert_alike(op: str, *values: TensorLike, dtype_hint: DType | None = None) -> list[Tensor]:
    """Tensors of one dtype: that of the first tensor among `values`, or else of the first value."""
    dtype = next((dtypes.as_dtype(v.dtype) for v in values if _is_tensor_like(v)), None)
    tensors = []
    for value in values:
        tensor = convert_to_tensor(value, None, dtype or dtype_hint)
        dtype = dtype or tensor.dtype
        if tensor.dtype is not dtype:
            message = f"{op}: cannot mix {dtype.name} and {tensor.dtype.name}. Use tf.cast on one of them."
            if _is_tensor_like(value) or context.in_function:
                raise invalid_dtype(message)
            raise _MixedDtypeError(None, None, message)
        tensors.append(tensor)
    return tensors


@_errors.shown_as_base
class _MixedDtypeError(_errors.InvalidArgumentError, TypeError):
    """For a Python number that does not fit, TensorFlow's operators raise one and its functions the other."""


def filled(shape: Sequence[int], value: Any, dtype: DType) -> Tensor:
    """A tensor of `shape` with one value everywhere. The zero of strings is the empty one."""
    scalar = Tensor(np.asarray((value or b"") if dtype is dtypes.string else value, _usable(dtype)._numpy))
    return apply(kernels.broadcast_to, scalar, shape=tuple(shape)) if len(shape) else scalar


def zeros_like(tensor: Any) -> Tensor:
    return filled(tensor.shape, 0, tensor.dtype)
