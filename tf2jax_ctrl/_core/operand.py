"""Python's operators for tensors and Variables. `_ops.operators` says what each one does."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.tracebacks import hide_own_frames

if TYPE_CHECKING:
    from tf2jax_ctrl._core.tensor import Tensor

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHERS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "getitem")
OPERATORS: dict[str, Callable[..., Any]] = {}


def _forward(name: str) -> Callable[..., "Tensor"]:
    def operator(self: Any, *others: Any) -> Any:
        try:
            return OPERATORS[name](self, *others)
        except Exception as error:
            hide_own_frames(error)
            raise

    return operator


def _reflected(name: str) -> Callable[..., "Tensor"]:
    def operator(self: Any, other: Any) -> Any:
        try:
            return OPERATORS[name](other, self)
        except Exception as error:
            hide_own_frames(error)
            raise

    return operator


class Reference:
    """A hashable stand-in for a tensor or Variable, equal by identity."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __lt__(self, other: "Reference") -> bool:
        return id(self._target) < id(other._target)  # so that a dict with such keys is a nest

    def __hash__(self) -> int:
        return id(self._target)


class AnyTensor:
    """The base of tensors and Variables, and of other libraries' wrappers of them, such as Keras's Variable.

    A wrapper has `__tf_tensor__` and a `shape`, but its `dtype` may be only a name.
    """

    # Libraries that must not import TensorFlow know a tensor by the name and the module of one of its bases.
    __module__, __qualname__ = "tf2jax_ctrl.tensorflow.python.types.core", "Tensor"
    OVERLOADABLE_OPERATORS = frozenset(
        [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")]
        + [f"__{name}__" for name in _OTHERS]
    )
    shape: Any
    dtype: Any

    @property
    def graph(self) -> Any:
        """The graph that is being recorded."""
        if not context.in_function:
            raise AttributeError(f"{type(self).__name__}.graph is undefined when eager execution is enabled.")
        return OPERATORS["graph"]()


AnyTensor.__name__ = "Tensor"


def unwrapped(value: Any) -> Any:
    """The Variable behind a wrapper that says it has one. Anything else comes back as it is."""
    if not getattr(type(value), "_should_act_as_resource_variable", False):
        return value
    handle = getattr(value, "handle", None)  # it has none while it reads as another dtype
    return value if handle is None else handle.deref()


class Operand(AnyTensor):
    """What a Tensor and a Variable share. Subclasses supply `shape`, `dtype` and `_concrete`."""

    # NumPy's and JAX's arrays leave `array * tensor` to us, so that TensorFlow's dtype rules apply.
    __array_priority__ = 1000

    def _concrete(self, action: str) -> Any:
        """The value as a NumPy array, for Python to do `action` with."""
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lt__ = _forward("lt")
    __le__ = _forward("le")
    __gt__ = _forward("gt")
    __ge__ = _forward("ge")
    __eq__: Callable[..., Any] = _forward("eq")  # a bool, for None or a shape that does not broadcast
    __ne__: Callable[..., Any] = _forward("ne")
    __neg__ = _forward("neg")
    __abs__ = _forward("abs")
    __invert__ = _forward("invert")
    __getitem__ = _forward("getitem")

    def __pos__(self) -> Any:
        return self

    def __hash__(self) -> int:
        raise TypeError(f"A {type(self).__name__} is unhashable. Use its .ref() as the key.")

    def ref(self) -> Reference:
        """A hashable reference to this object."""
        return Reference(self)

    experimental_ref = ref

    def get_shape(self) -> Any:
        return self.shape

    def __iter__(self) -> Iterator[Any]:
        if not self.shape.rank:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return (self[i] for i in range(self.shape[0]))

    def __bool__(self) -> bool:
        return bool(self._concrete("use it as a bool"))

    def _scalar(self, kind: str) -> Any:
        value = self._concrete(f"convert it to {kind}")
        if value.size != 1:
            raise TypeError(f"Only a tensor of one element converts to {kind}; its shape is {value.shape}.")
        return value.item()

    __nonzero__ = __bool__

    def __int__(self) -> int:
        return int(self._scalar("an int"))

    def __float__(self) -> float:
        return float(self._scalar("a float"))

    def __complex__(self) -> complex:
        return complex(self._scalar("a complex"))

    def __index__(self) -> int:
        return self._concrete("use it as an index or a range").__index__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        value = self._concrete("convert it to a NumPy array")
        return value.astype(dtype or value.dtype)
