"""`tf.function`."""

import functools
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tf2jax_ctrl import _config, _nest, _progress
from tf2jax_ctrl._autodiff.symbolic import OriginsNeeded
from tf2jax_ctrl._control import packing
from tf2jax_ctrl._control.growth import Room
from tf2jax_ctrl._control.running import Fallback
from tf2jax_ctrl._control.tensor_array import BufferFullError
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.context import can_run_op_by_op, context, setting, tracing
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._errors import DynamicShapeError, NotCompilableError, Site
from tf2jax_ctrl._function import graph
from tf2jax_ctrl._function.arguments import Call, Signature
from tf2jax_ctrl._function.concrete import ConcreteFunction, example
from tf2jax_ctrl._ops.array import IndexedSlices
from tf2jax_ctrl._structure.specs import TensorSpec, TypeSpec

MOST_TRACES = 512  # for each function; the oldest is dropped


class Function:
    """A Python function that is traced once for each kind of arguments, and compiled. See `function`."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
        jit_compile: bool | None = None,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function needs a callable, not a {type(python_function).__name__}.")
        specs = (
            _nest.leaves(input_signature) if isinstance(input_signature, list | tuple) else [input_signature]
        )
        if input_signature is not None and not (_nest.is_nested(input_signature) and _all_specs(specs)):
            raise TypeError(
                f"input_signature must be a list or tuple of tf.TensorSpec, not {input_signature!r}."
            )
        functools.update_wrapper(self, python_function, updated=())
        self._fn, self._autograph, self._jit_compile = python_function, autograph, jit_compile
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._specs = None if input_signature is None else tuple(input_signature)
        self._signature = Signature(python_function, self._name, self._specs)
        self._loose = any(isinstance(s, TensorSpec) and not s.shape.is_fully_defined() for s in specs)
        self._traces: dict[Hashable, Any] = {}  # each is Compiled, or a Fallback
        self._methods: dict[int, Function] = {}
        self._warned: set[Site] = set()
        self._trace_count, self._lock = 0, threading.RLock()

    @property
    def python_function(self) -> Callable[..., Any]:
        return self._fn

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        return self._specs

    @property
    def name(self) -> str:
        return self._name

    def experimental_get_tracing_count(self) -> int:
        return self._trace_count

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The function for just these arguments, where a `TensorSpec` may stand for a tensor."""
        if self._specs is not None and not (args or kwargs):
            args = self._specs
        concrete = ConcreteFunction(self, Signature(self._fn, self._name), args, kwargs)
        # Inside another function it waits for a call: it may be a form for a device that is never chosen.
        if concrete._is_fully_defined and not context.graph:
            self._compiled_for(*_nest.map_leaves(example, concrete.structured_input_signature))
        return concrete

    def _compiled_for(self, args: Any, kwargs: Any) -> Any:
        """The trace for these arguments, or None if the function runs op by op."""
        trace = self._trace_for(self._signature.split(args, kwargs)) if _config.on_jax() else None
        return None if isinstance(trace, Fallback) else trace

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Each object has its own traces, and may make its own Variables."""
        if instance is None:
            return self
        key = id(instance)
        with self._lock:
            if key not in self._methods:
                try:
                    weakref.finalize(instance, self._methods.pop, key, None)
                    fn: Any = _WeakMethod(self._fn, instance, self._autograph)
                except TypeError:
                    fn = types.MethodType(self._fn, instance)
                self._methods[key] = Function(fn, self._specs, self._autograph, self._jit_compile)
        return _BoundFunction(self._methods[key], instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._fn, self._specs, self._autograph, self._jit_compile)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if graph.functions_run_eagerly():
            args, kwargs = self._signature.bind(args, kwargs)
            return self._fn(*args, **kwargs)
        try:
            call = self._signature.split(args, kwargs)
        except DynamicShapeError:
            # An argument is a tf.range that has no length, which a `for` can still go through.
            return graph.call_in_graph(self._fn, self._autograph, args, kwargs)
        if not _config.on_jax():
            with journaled():
                return self._run_python(call, call.tensors)
        trace = self._traces.get(self._key(call))
        if trace is None or not trace.fits_any_call:
            trace = self._trace_for(call)
        while not isinstance(trace, Fallback):
            try:
                return trace(call.tensors)
            except BufferFullError:
                trace = self._trace_anew(call, trace.room.enlarged())
            except DynamicShapeError as error:
                trace = self._traces[self._key(call)] = self._give_up(error)
        return self._op_by_op(call, trace)

    def _key(self, call: Call) -> Hashable:
        return call.key, _progress.ambient(), context.observer, context.loose_shapes

    def _trace_for(self, call: Call) -> Any:
        trace = self._traces.get(self._key(call))
        if trace is None or not (isinstance(trace, Fallback) or trace.is_reusable()):
            with self._lock:
                if self._traces.get(self._key(call)) is trace:
                    return self._trace_anew(call, None if self._jit_compile or tracing() else Room())
            return self._trace_for(call)
        # Inside another trace, a call cannot be tried again with more room.
        return Fallback() if getattr(trace, "room", None) and tracing() else trace

    def _trace_anew(self, call: Call, room: Room | None) -> Any:
        if context.observer and context.observer.op_by_op:
            return Fallback()
        try:
            trace = self._trace(call, room)
        except DynamicShapeError as error:
            if context.frame is not None:
                return Fallback()  # the caller's trace may know more of the arguments
            trace = self._give_up(error)
        if context.observer is None:
            with self._lock:
                self._traces[self._key(call)] = trace
                if len(self._traces) > MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
        return trace

    def _trace(self, call: Call, room: Room | None) -> Any:
        from tf2jax_ctrl._function.compiled import Compiled

        self._trace_count += 1
        # A trace that makes Variables may do other things once only, so the second one is kept.
        for _ in range(2):
            created: list[Any] = []
            with setting(created=created):
                trace = Compiled(self._name, functools.partial(self._run_python, call), call.tensors, room)
            if not created:
                return trace
        raise ValueError(
            f"tf.function only supports singleton tf.Variables created on the first call, but {self._name} "
            f"makes {created[0].name!r} on every call. Make it outside, or only `if self.v is None`."
        )

    def _run_python(self, call: Call, tensors: Sequence[Tensor]) -> Any:
        result = graph.call_in_graph(self._fn, self._autograph, *call.arguments(tensors), self._loose)
        return _nest.map_leaves(lambda x: x if isinstance(x, IndexedSlices) else packing.to_tensor(x), result)

    def _give_up(self, error: DynamicShapeError) -> Fallback:
        if self._jit_compile:
            raise NotCompilableError(error.cause, error.site).with_traceback(error.__traceback__) from None
        if not can_run_op_by_op():
            raise error
        if context.observer:
            context.observer.fell_back(self._name, error)
        elif error.site not in self._warned:
            self._warned.add(error.site)
            message = (
                f"{error.site}: {error.cause}, so tf.function runs {self._name} op by op. Its loops still "
                "compile where they can. For full speed, use a fixed size and a mask."
            )
            warnings.warn_explicit(message, UserWarning, *error.site)
        return Fallback()

    def _op_by_op(self, call: Call, fallback: Fallback) -> Any:
        if not can_run_op_by_op():
            return self._run_python(call, call.tensors)
        keep_origins = fallback.keep_origins or context.keep_origins
        try:
            with journaled(), setting(fallback=fallback, loose_shapes=True, keep_origins=keep_origins):
                result = self._run_python(call, call.tensors)
        except OriginsNeeded:
            fallback.keep_origins = True
            return self._op_by_op(call, fallback)
        if keep_origins and not context.keep_origins:
            for tensor in packing.pack(result)[1]:
                tensor._node = None
        return result


def _all_specs(leaves: Sequence[Any]) -> bool:
    return all(isinstance(leaf, TypeSpec) for leaf in leaves)


class _WeakMethod:
    """A method that does not keep its object alive."""

    def __init__(self, fn: Callable[..., Any], instance: Any, autograph: bool) -> None:
        self._fn, self._instance, self._autograph = fn, weakref.ref(instance), autograph
        functools.update_wrapper(self, fn, updated=())
        self.__signature__ = Signature(types.MethodType(fn, instance), "")._python

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fn = context.convert(self._fn) if context.convert and self._autograph else self._fn
        return fn(self._instance(), *args, **kwargs)


class _BoundFunction:
    """An object's own Function. Like a bound method, it keeps the object alive."""

    def __init__(self, function: Function, instance: Any) -> None:
        self._function, self.__self__ = function, instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        concrete = self._function.get_concrete_function(*args, **kwargs)
        concrete._owner = self.__self__
        return concrete

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BoundFunction) and other._function is self._function

    def __hash__(self) -> int:
        return hash(self._function)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Compiles `func` with `jax.jit`, once for each combination of shapes, dtypes and Python arguments.

    Where a shape depends on data it warns once and runs op by op, unless `jit_compile=True` makes that an
    error. On NumPy it runs `func` on every call, with a graph's semantics. `reduce_retracing` and the
    experimental options, other than `experimental_compile`, are hints.
    """
    jit_compile = experimental_compile if jit_compile is None else jit_compile
    make = functools.partial(
        Function, input_signature=input_signature, autograph=autograph, jit_compile=jit_compile
    )
    return make if func is None else make(func)
