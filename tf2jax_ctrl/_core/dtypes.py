"""`DType`, and the dtypes that TensorFlow has."""

import builtins
import os
from typing import Any

import ml_dtypes
import numpy as np

# JAX's own reading of the variable. The user may keep JAX at 32 bits, and then so are tensors.
X64 = os.environ.get("JAX_ENABLE_X64", "1").lower() not in ("n", "no", "f", "false", "off", "0")

_by_name: dict[str, "DType"] = {}
BY_NUMPY: dict[np.dtype, "DType"] = {}


class DType:
    """The type of a tensor's elements. There is one object for each."""

    name: str
    as_datatype_enum: int
    as_numpy_dtype: Any
    is_floating: builtins.bool
    is_complex: builtins.bool
    is_integer: builtins.bool
    is_unsigned: builtins.bool
    is_bool: builtins.bool
    is_numeric: builtins.bool
    is_quantized = False
    is_numpy_compatible = True
    _numpy: np.dtype
    _differentiable: builtins.bool

    def __new__(cls, type_enum: Any) -> "DType":
        return as_dtype(type_enum)

    @property
    def base_dtype(self) -> "DType":
        return self

    @property
    def real_dtype(self) -> "DType":
        return BY_NUMPY[np.finfo(self._numpy).dtype] if self.is_complex else self

    @property
    def size(self) -> int:
        return 0 if self._numpy.hasobject else self._numpy.itemsize

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        return (0, self.max) if self.is_integer else (0, 1)

    def _range(self) -> Any:
        if not (self.is_floating or self.is_integer):
            raise TypeError(f"{self.name} has no smallest or largest value.")
        return (ml_dtypes.finfo if self.is_floating else np.iinfo)(self._numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


def _define(name: str, enum: int, scalar: Any = None) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.as_datatype_enum = name, enum
    dtype.as_numpy_dtype = scalar or np.dtype(name).type
    dtype._numpy = np.dtype(dtype.as_numpy_dtype)
    dtype.is_floating, dtype.is_complex = "float" in name, "complex" in name
    dtype.is_integer, dtype.is_unsigned, dtype.is_bool = "int" in name, "uint" in name, name == "bool"
    dtype._differentiable = dtype.is_floating or dtype.is_complex
    dtype.is_numeric = dtype._differentiable or dtype.is_integer
    _by_name[name] = dtype
    if dtype.is_numeric or dtype.is_bool:
        BY_NUMPY[dtype._numpy] = dtype
    return dtype


float16 = half = _define("float16", 19)
bfloat16 = _define("bfloat16", 14, ml_dtypes.bfloat16)
# Only `cast` and the ops that move elements take these two.
float8_e4m3fn = _define("float8_e4m3fn", 25, ml_dtypes.float8_e4m3fn)
float8_e5m2 = _define("float8_e5m2", 24, ml_dtypes.float8_e5m2)
float32 = _define("float32", 1)
float64 = double = _define("float64", 2)
complex64 = _define("complex64", 8)
complex128 = _define("complex128", 18)
int8 = _define("int8", 6)
int16 = _define("int16", 5)
int32 = _define("int32", 3)
int64 = _define("int64", 9)
uint8 = _define("uint8", 4)
uint16 = _define("uint16", 17)
uint32 = _define("uint32", 22)
uint64 = _define("uint64", 23)
bool = _define("bool", 10)
string = BY_NUMPY[np.dtype(object)] = _define("string", 7, object)
# These can be named and compared, as libraries do on import, but no array has them.
resource = _define("resource", 20, np.object_)
variant = _define("variant", 21, np.object_)

_ALIASES: dict[Any, DType] = {
    **_by_name,
    **{dtype.as_datatype_enum: dtype for dtype in _by_name.values()},
    **{"half": float16, "float": float32, "double": float64},
    **{float: float32, builtins.bool: bool, str: string, bytes: string},
}
_NARROW = {float64: float32, complex128: complex64, int64: int32, uint64: uint32}


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a NumPy or JAX dtype, a name or TensorFlow's enum value."""
    if isinstance(type_value, DType):
        return type_value
    try:
        if isinstance(type_value, str | int | type) and type_value in _ALIASES:
            return _ALIASES[type_value]
        if type_value is not None and type_value is not int and not isinstance(type_value, str):
            found = np.dtype(type_value)
            return string if found.kind in "OSU" else BY_NUMPY[found]
    except (KeyError, TypeError, ValueError):
        pass
    raise TypeError(f"{type_value!r} is not a dtype. Pass one such as tf.float32.")


def narrowed(dtype: DType) -> DType:
    """The 32-bit counterpart of a 64-bit dtype."""
    return _NARROW.get(dtype, dtype)
