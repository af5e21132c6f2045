"""`Tensor`: an immutable array of either backend, with TensorFlow's face."""

import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors, _nest, _public
from tf2jax_ctrl._core import origins, ownership
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.dtypes import BY_NUMPY, DType
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.shapes import TensorShape, shape_of

if TYPE_CHECKING:
    from tf2jax_ctrl._core.op import Application
    from tf2jax_ctrl._graph.builder import GraphBuilder
    from tf2jax_ctrl._runtime.frame import Frame

Array = Any  # a NumPy array, a JAX array or a tracer
TensorLike = Any  # whatever `convert_to_tensor` takes

_CONCRETE: set[type] = {np.ndarray}  # the classes of array that are known not to be tracers


@_errors.shown_as_base
class SymbolicValueError(_errors.OperatorNotAllowedInGraphError, NotImplementedError, AttributeError):
    """TensorFlow raises one or another of these, depending on how the value is asked for."""


class Abstract:
    """What an op sees of a tensor of a graph in place of its array."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise _errors.DynamicShapeError("an op needs the value of a tensor, which depends on data")


class Tensor(Operand):
    """An n-dimensional array. Make one with `tf.constant` or `tf.convert_to_tensor`."""

    _traced = False  # `_value` is a tracer
    _known = True  # the value is concrete, or follows from constants alone
    _frame: "Frame | GraphBuilder | None" = None  # the trace that made it
    _node: "Application | None" = None  # the op that made it, when it is traced
    _memo: Any = None  # a traced tensor's value, once `origins` has worked it out
    _frame_input = False  # it differs from step to step or call to call; `_node` gives only its first value
    _passes = 0  # how often its value has gone from the host into a compiled call
    _copy: Any = None  # that value on the device
    _op: Any = None
    _name: str | None = None  # what a constant is called once it joins a graph
    dtype: DType

    def __init__(self, value: Array) -> None:
        self._value = value
        self.dtype = BY_NUMPY[value.dtype]
        if context.trace is not None:
            self._frame = context.trace
        if type(value) not in _CONCRETE:
            if type(value) is Abstract:
                value.__array__()
            if runtime().is_tracer(value):
                self._traced, self._known = True, False
            else:
                _CONCRETE.add(type(value))

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        return shape_of(self._value.shape)

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def device(self) -> str:
        """Where its array is. A small one stays on the host unless `tf.device` says otherwise."""
        from tf2jax_ctrl._core.devices import name_of

        return name_of(self._value)

    @property
    def name(self) -> str:
        if not context.in_function:
            raise AttributeError("Tensor.name is undefined when eager execution is enabled.")
        return f"{context.name_scope}Tensor:0" if context.graph is None else f"{self.op.name}:0"

    @property
    def op(self) -> Any:
        """The node that gives this tensor in the graph that is being recorded."""
        if context.graph is not None:
            return context.graph.capture(self).op
        if self._op is None or not context.in_function or self._op.streams is not context.streams:
            raise AttributeError("Tensor.op is undefined when eager execution is enabled, and on NumPy.")
        return self._op

    def set_shape(self, shape: Any) -> None:
        """Checks `shape`."""
        if not self.shape.is_compatible_with(shape):
            raise ValueError(f"Tensor's shape {self.shape} is not compatible with supplied shape {shape}.")

    def _peek(self) -> np.ndarray | None:
        """The value under a tracer of `jax.grad` or `jax.jvp`. Other traced tensors have none."""
        return runtime().peek(self._value)

    def _array(self) -> Array:
        """The array for plain JAX code."""
        return self._value

    def _concrete(self, action: str) -> np.ndarray:
        if self._known:
            return origins.evaluate(self)
        value = self._peek()
        if value is None or (self.dtype._differentiable and "bool" not in action):
            raise SymbolicValueError(
                f"{_errors.user_site()}: this tensor is being traced, so it has no value yet and Python "
                f"cannot {action}. {_errors.advice_on_tracing()}"
            )
        return value

    @property
    def numpy(self) -> Callable[[], Any]:
        """`x.numpy()` is a copy of the value. As in TensorFlow, a traced tensor lacks the method."""
        value = self._concrete("call .numpy()") if self._traced else np.asarray(self._value)
        return lambda: value.copy()[()]

    def _numpy(self) -> np.ndarray:
        """The value as an array that cannot be written to, with no copy where it is on the host."""
        view = np.asarray(self._concrete("read its memory") if self._traced else self._value).view()
        view.flags.writeable = False
        ownership.lend(self._value)
        return view

    def __buffer__(self, flags: int) -> memoryview:
        """Python looks for this from 3.12 on."""
        if self.dtype._numpy.hasobject:
            raise BufferError("A tensor of strings is no buffer. Use .numpy() for its bytes.")
        return memoryview(np.require(self._numpy(), requirements="C")).toreadonly()  # type: ignore[arg-type]

    def __bytes__(self) -> bytes:
        """The elements' memory, or the one string that the tensor holds. An integer acts as Python's does."""
        if self.dtype.is_integer and not self.ndim:
            return bytes(int(self))
        if self.dtype._numpy.hasobject and not self.ndim:
            return self._numpy().item()  # type: ignore[no-any-return]
        return self.__buffer__(0).tobytes() if self.dtype._numpy.hasobject else self._numpy().tobytes()

    def __dlpack__(self, **options: Any) -> Any:
        """A capsule of a copy, since the taker may write to it."""
        if options.get("copy") is False:
            raise BufferError(
                "A tensor cannot be changed, so DLPack gets a copy of it. Leave out copy=False."
            )
        return np.array(self._numpy(), order="C").__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the first CPU

    def __jax_array__(self) -> Array:
        return runtime().to_jax(release(self))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("Scalar tensor has no `len()`")
        return self._value.shape[0]

    def __copy__(self) -> "Tensor":
        return self

    def __deepcopy__(self, memo: Any) -> "Tensor":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_tensor, (self._concrete("pickle it"),)

    def __format__(self, spec: str) -> str:
        return format(str(self) if self._traced else self.numpy(), spec)

    def __str__(self) -> str:
        if self._traced:
            return f"Tensor(shape={self.shape}, dtype={self.dtype.name})"
        text = str(np.asarray(self._value))
        return f"tf.Tensor({chr(10) * (chr(10) in text)}{text}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        if self._traced:
            return f"<tf.Tensor shape={self.shape} dtype={self.dtype.name}>"
        text = repr(self.numpy()) if self.ndim else repr(np.asarray(self.numpy()).item())
        head = f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}"
        return f"{head}, numpy={chr(10) * (chr(10) in text)}{text}>"


_nest.register_leaf(Operand)


@_public.pickled
def _unpickled_tensor(value: np.ndarray) -> Tensor:
    """A pickle names this and not the class, which under `install()` says that it is TensorFlow's."""
    return Tensor(value)


def resolve(tensor: Tensor) -> Tensor:
    """The tensor that stands for `tensor` in the code that is now running or being traced."""
    frame = context.trace
    if tensor._frame is frame or tensor.dtype._numpy.hasobject:  # a string is never traced
        return tensor
    owner = tensor._frame
    if owner is not None and (tensor._traced or owner.is_body) and not owner.encloses(frame):
        if owner.is_body or not tensor._known:
            raise inaccessible(tensor)
        return Tensor(origins.evaluate(tensor))
    return tensor if frame is None else frame.capture(tensor)


def inaccessible(tensor: Tensor) -> Exception:
    return _errors.InaccessibleTensorError(
        f"{tensor!r} was made inside a traced function, loop body or branch, and is used outside "
        "it. Return it from there, make it a loop variable, or keep it in a TensorArray or Variable."
    )


def release(tensor: Tensor) -> Array:
    """The array, for JAX code whose ops no tape can see."""
    tensor = resolve(tensor)
    for recorder in context.recorders:
        recorder._lose(tensor)
    ownership.lend(tensor._value)
    return tensor._array()


def load_jax() -> None:
    """Turns on JAX's 64-bit mode, and makes tensors pytrees."""
    runtime()
    importlib.import_module("tf2jax_ctrl._core.pytrees")
