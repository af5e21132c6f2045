"""`Variable`: a tensor that can be assigned, also inside compiled loops and branches."""

import abc
import enum
import functools
import inspect
import operator
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors, _public
from tf2jax_ctrl._core import in_place, kernels
from tf2jax_ctrl._core.cells import LOCK, Cell
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import context, invalid_argument, outside_traces, setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.operand import OPERATORS, Operand, Reference
from tf2jax_ctrl._core.registry import Effects, operation
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.tensor import Array, Tensor, TensorLike
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._core.xp import Kernel


class VariableSynchronization(enum.Enum):
    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


_OWN_ATTRIBUTES = frozenset(
    ["_name", "_shape", "_constraint", "_shows_its_shape", "_synchronization", "_aggregation", "_cell"]
)


def _initial_array(initial_value: Any, dtype: Any) -> Array:
    with setting(recorders=()):
        tensor = convert_to_tensor(initial_value() if callable(initial_value) else initial_value, dtype)
    if context.trace is not None:
        return context.trace.lift(tensor)
    return tensor._concrete("start a Variable") if tensor._traced and tensor._known else tensor._value


def _scatter_method(op: str, how: str, verb: str, **options: Any) -> Any:
    def method(
        self: "Variable", sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        return OPERATORS["scatter"](self, op, how, sparse_delta, **options)

    method.__name__, method.__doc__ = (
        op,
        f"{verb} the rows that an IndexedSlices names. Returns the Variable.",
    )
    return method


def _scatter_nd_method(op: str, how: str, verb: str) -> Any:
    def method(self: "Variable", indices: TensorLike, updates: TensorLike, name: str | None = None) -> Any:
        return OPERATORS["scatter_nd"](self, op, how, indices, updates)

    method.__name__, method.__doc__ = op, f"{verb} the slices at some index vectors. Returns the Variable."
    return method


class _Created(abc.ABCMeta):
    """Sends `tf.Variable(...)` through the creators in scope, which may return any object."""

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.signature(functools.partial(cls.__init__, None))  # type: ignore[misc]

    __instancecheck__ = type.__instancecheck__  # far quicker than ABCMeta's

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if not context.creators or "_goes_through_creators" not in vars(cls):
            return super().__call__(*args, **kwargs)
        bound = inspect.signature(cls.__init__).bind(None, *args, **kwargs)  # type: ignore[misc]
        bound.apply_defaults()
        create: Any = super().__call__
        for creator in context.creators:
            create = functools.partial(creator, create)
        # Creators see the parameters of this class. Those that TensorFlow 1 had besides have no effect.
        return create(**{name: bound.arguments[name] for name in _PARAMETERS})


class Variable(Operand, Trackable, metaclass=_Created):
    """A named tensor that changes.

    `synchronization` and `aggregation` matter in a strategy's scope. `caching_device` and
    `experimental_enable_variable_lifting` are hints with no effect on results.
    """

    _shares_traces = True  # as an argument of a tf.function, with others of its shape and dtype
    _shows_its_shape = False
    _goes_through_creators = True  # as this class does; a subclass must say so itself
    _in_graph_mode = False
    _distribute_strategy: Any = None

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: Any = None,
        constraint: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if initial_value is None or variable_def is not None or import_scope is not None:
            raise ValueError("Variable needs an initial_value. Saved graphs (variable_def) are out of scope.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"Variable: constraint must be callable, not {constraint!r}.")
        value = _initial_array(initial_value, dtype)
        declared = TensorShape(shape if shape is not None or not validate_shape else value.shape)
        if not declared.is_compatible_with(value.shape):
            raise ValueError(f"Variable: the initial value has shape {value.shape}, but shape is {declared}.")
        self._name, self._shape, self._constraint = (
            f"{context.name_scope}{name or 'Variable'}:0",
            declared,
            constraint,
        )
        self._shows_its_shape = shape is None and not validate_shape
        synchronization = VariableSynchronization(synchronization or 0)
        self._synchronization, self._aggregation = (
            synchronization,
            VariableAggregation(getattr(aggregation, "value", aggregation) or 0),
        )
        self._cell = cell = Cell(value, f"Variable {self._name!r}")
        cell.owner, cell.fixed_shape = self, self._is_traceable()
        cell.trainable = (
            synchronization != VariableSynchronization.ON_READ if trainable is None else trainable
        )
        if context.created is not None:
            context.created.append(self)

    def _is_traceable(self) -> bool:
        return self._shape.is_fully_defined() and not self.dtype._numpy.hasobject

    @property
    def name(self) -> str:
        self._note_question()
        return self._name

    def _note_question(self) -> None:
        """Python that asks which Variable it was passed ties the function's trace to this one."""
        trace = context.trace
        while trace is not None:
            trace.asked_about.add(self._cell)
            trace = trace.parent

    def _is_plain(self) -> bool:
        """Whether it has none of the user's own attributes, by which Python could tell it from another."""
        return self._constraint is None and _OWN_ATTRIBUTES.issuperset(vars(self))

    def ref(self) -> Reference:
        self._note_question()
        return Reference(self)

    experimental_ref = ref

    @property
    def shape(self) -> TensorShape:  # type: ignore[override]
        return (
            shape_of(self._cell.value.shape) if self._shows_its_shape and not context.trace else self._shape
        )

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self._cell.dtype

    @property
    def device(self) -> str:
        return Tensor(self._cell.value).device

    @property
    def trainable(self) -> bool:
        return self._cell.trainable

    @property
    def constraint(self) -> Any:
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        self._note_question()
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        self._note_question()
        return self._aggregation

    def read_value(self) -> Tensor:
        """The value now. Later assignments do not change the result."""
        return self._cell.read()

    def value(self) -> Tensor:
        return self.read_value()

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.read_value()

    def __jax_array__(self) -> Array:
        return self.read_value().__jax_array__()

    def _concrete(self, action: str) -> np.ndarray:
        with setting(recorders=()):
            return self._cell.read()._concrete(action)

    def numpy(self) -> Any:
        return self._concrete("call .numpy()").copy()[()]

    def set_shape(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)

    def assign(
        self,
        value: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replaces the value. Returns the Variable, or None without `read_value`."""
        _assign(self, convert_to_tensor(value, self.dtype))
        return self if read_value else None

    def assign_add(
        self,
        delta: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._update("assign_add", kernels.add, delta, read_value)

    def assign_sub(
        self,
        delta: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        return self._update("assign_sub", kernels.subtract, delta, read_value)

    def _update(self, op: str, kernel: Kernel, delta: TensorLike, read_value: bool) -> Any:
        _update(self, op, kernel, convert_to_tensor(delta, self.dtype))
        return self if read_value else None

    @property
    def op(self) -> None:
        """An assignment returns the Variable, and has no op that is still to be run."""

    @property
    def initializer(self) -> None:
        """There is no op to run: a Variable has its value as soon as it is made."""

    def is_initialized(self, name: str | None = None) -> Tensor:
        return convert_to_tensor(True)

    def count_up_to(self, limit: int) -> Tensor:
        """The value now, to which one is then added. At `limit` it raises OutOfRangeError."""
        before = self.read_value()
        check(before < limit, f"Reached limit of {limit}", error=_errors.OutOfRangeError)
        self.assign_add(1)
        return before

    def __copy__(self) -> "Variable":
        """Another object for the same value, as in TensorFlow."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    scatter_update = _scatter_method("scatter_update", "set", "Replaces")
    scatter_add = _scatter_method("scatter_add", "add", "Adds to")
    scatter_sub = _scatter_method("scatter_sub", "subtract", "Subtracts from")
    scatter_min = _scatter_method("scatter_min", "min", "Lowers")
    scatter_max = _scatter_method("scatter_max", "max", "Raises")
    scatter_mul = _scatter_method("scatter_mul", "multiply", "Multiplies")
    scatter_div = _scatter_method("scatter_div", "divide", "Divides")
    batch_scatter_update = _scatter_method("batch_scatter_update", "set", "Replaces", batched=True)
    scatter_nd_update = _scatter_nd_method("scatter_nd_update", "set", "Replaces")
    scatter_nd_add = _scatter_nd_method("scatter_nd_add", "add", "Adds to")
    scatter_nd_sub = _scatter_nd_method("scatter_nd_sub", "subtract", "Subtracts from")
    scatter_nd_min = _scatter_nd_method("scatter_nd_min", "min", "Lowers")
    scatter_nd_max = _scatter_nd_method("scatter_nd_max", "max", "Raises")

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        return OPERATORS["gather"](self, indices)

    def gather_nd(self, indices: TensorLike, name: str | None = None) -> Tensor:
        return OPERATORS["gather_nd"](self, indices)

    def _refuse_in_place(self, other: Any) -> Any:
        raise RuntimeError("An operator such as += would not change the Variable. Use assign_add or assign.")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_in_place

    @property
    def handle(self) -> Reference:
        """What a wrapper hands on, so that a tape or an optimizer can find this Variable."""
        return self.ref()

    @property
    def _handle_name(self) -> str:
        return self._name

    @_handle_name.setter
    def _handle_name(self, name: str) -> None:
        """Keras 2 gives a loaded weight its saved name by this."""
        self._name = name

    @property
    def _shared_name(self) -> str:
        return self.name.removesuffix(":0")

    @property
    def _unique_id(self) -> str:
        return f"{self._shared_name}_{self._cell.serial}"

    def _serialize_to_tensors(self) -> dict[str, Any]:
        with setting(recorders=()):
            return {"VARIABLE_VALUE": self.read_value()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self.assign(restored_tensors["VARIABLE_VALUE"])

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) is Variable:
            return _blank_variable, (), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cell": (np.asarray(self._cell.value), self._cell.trainable)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        value, trainable = state["_cell"]
        vars(self).update(state)
        with outside_traces():
            self._cell = cell = Cell(convert_to_tensor(value)._value, f"Variable {self._name!r}")
        cell.owner, cell.fixed_shape, cell.trainable = self, self._is_traceable(), trainable

    def __repr__(self) -> str:
        head = f"<tf.Variable {self._name!r} shape={self._shape} dtype={self.dtype.name}"
        if context.trace is not None or Tensor(self._cell.value)._traced:
            return f"{head}>"
        return f"{head}, numpy={repr(self.numpy()) if self._shape.rank else self.numpy()}>"


@_public.pickled
def _blank_variable() -> Variable:
    """A pickle names this and not the class, which under `install()` says that it is TensorFlow's."""
    return object.__new__(Variable)


_PARAMETERS = list(inspect.signature(Variable).parameters)


def no_results(*args: Any, **kwargs: Any) -> None:
    """The shape rule of an op that only changes a Variable."""


@operation(
    "variable.assign", shape=no_results, tf="AssignVariableOp", effects=Effects.WRITES, resource="variable"
)
def _assign(variable: Variable, tensor: Tensor) -> None:
    if not variable._shape.is_compatible_with(tensor.shape):
        raise ValueError(
            f"Cannot assign shape {tensor.shape} to {variable._cell.label} of shape {variable._shape}. "
            "Make the Variable with shape=tf.TensorShape(None) to let its shape change."
        )
    variable._cell.write(tensor)


_OVERWRITES = {kernels.add: operator.iadd, kernels.subtract: operator.isub}


@operation("variable.update", shape=no_results, effects=Effects.WRITES, resource="variable")
def _update(variable: Variable, op: str, kernel: Kernel, delta: Tensor) -> None:
    with LOCK, setting(recorders=()):
        if (shape := variable._cell.read().shape)._dims != delta.shape._dims or not variable.dtype.is_numeric:
            raise invalid_argument(
                f"{op}: {variable._cell.label} is {variable.dtype.name} of shape {shape}, so it cannot "
                f"change by a tensor of shape {delta.shape}."
            )
        in_place.write(variable._cell, in_place.Edit(kernel, _OVERWRITES[kernel], [delta], {}))
