"""The ops that only a graph has.

Those of loops, branches and derivatives stand with their public functions.
"""

from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core import checks, funnel, kernels
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.kernel import Kernel
from tf2jax_ctrl._core.op import Op, kernel_op, sized_op
from tf2jax_ctrl._core.registry import FROM_PARTS, Effects, OpDef, register
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Array, Tensor


def _unfed() -> Tensor:
    raise invalid_argument("A placeholder has no value. Pass it as an argument of a tf.function.")


def _constant(value: Array) -> Tensor:
    return Tensor(value)


def _read(variable: Cell) -> Tensor:
    return variable.read()


def _assign(variable: Cell, value: Tensor) -> None:
    variable.write(value)


def _kernel(kernel: Kernel, inputs: list[Tensor], options: Any = (), size: int = 0) -> list[Tensor]:
    op = sized_op(kernel, size, **dict(options)) if size else kernel_op(kernel, **dict(options))
    return funnel.call(op, inputs)


def _jax(fn: Op, inputs: list[Tensor]) -> list[Tensor]:
    return funnel.call(fn, inputs)


def _set_shape(tensor: Tensor, shape: TensorShape) -> None:
    if not shape.is_compatible_with(tensor.shape):
        raise invalid_argument(
            f"set_shape: the shape is {tensor.shape}, which is not compatible with {shape}."
        )


def _call(function: Callable[..., list[Any]], args: list[Any]) -> list[Any]:
    return function(args, is_body=False)


PLACEHOLDER = register(OpDef("Placeholder", _unfed, tf="Placeholder"))
CONST = register(OpDef("Const", _constant, tf="Const"))
READ = register(
    OpDef("ReadVariableOp", _read, effects=Effects.READS, tf="ReadVariableOp", kernel=kernels.identity)
)
ASSIGN = register(OpDef("AssignVariableOp", _assign, effects=Effects.WRITES, tf="AssignVariableOp"))
KERNEL = register(OpDef("Kernel", _kernel, FROM_PARTS))  # one that is applied outside any public op
JAX = register(OpDef("Jax", _jax))
CHECK = register(OpDef("Check", checks.check, effects=Effects.CHECKS))
SET_SHAPE = register(OpDef("SetShape", _set_shape, effects=Effects.GUARDS))
CALL = register(OpDef("Call", _call, tf="PartitionedCall"))
