"""`TensorShapeProto`, and the constants of the enum `DataType`, such as `DT_FLOAT`."""

from tf2jax_ctrl._base._wire.tensors import ENUM_NAMES, SHAPES

_CONSTANTS = {"DT_INVALID": 0} | {name: number for number, name in ENUM_NAMES.items()}
globals().update(_CONSTANTS)
__all__ = list(_CONSTANTS)
__getattr__ = SHAPES.attribute
