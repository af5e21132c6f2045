"""`tf.function`."""

import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import cachetools

from tf2jax_ctrl._base import _config, _nest, _progress, _public
from tf2jax_ctrl._base._errors import DynamicShapeError, NotCompilableError
from tf2jax_ctrl._core.context import as_users_code, context, setting
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import filtered, hide_own_frames
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._graph.tensors import is_static
from tf2jax_ctrl._program.autograph.calls import converted_on_request
from tf2jax_ctrl._program.function import modes
from tf2jax_ctrl._program.function.arguments import Arguments, Call, Signature, unchanged
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.directives import Feature
from tf2jax_ctrl._program.function.forms import CallForm
from tf2jax_ctrl._program.function.guards import Unguarded, are_simple, guard_of
from tf2jax_ctrl._program.function.reachable import may_use
from tf2jax_ctrl._program.function.trace import Trace
from tf2jax_ctrl._program.function.trace_types import FunctionType, declared_type
from tf2jax_ctrl._program.function.unrecorded import run_python
from tf2jax_ctrl._runtime import policy

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

MOST_TRACES = 512  # for each function; the oldest is dropped


class _Known:
    """What serves the calls of one key."""

    compiled: Any = None  # runs such a call by itself, once there is compiled code for it

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


@_public.pickled
class Function(Generic[P, R]):
    """A Python function that is recorded as a graph, once for each form of arguments. See `function`."""

    def __init__(
        self,
        python_function: Callable[P, R],
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
        jit_compile: bool | None = None,
        reduce_retracing: bool = False,
        features: Sequence[Feature] = (),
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
        self._fn: Callable[..., Any] = python_function
        self._autograph, self._jit_compile = autograph, jit_compile
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._specs = None if input_signature is None else tuple(input_signature)
        self._signature = Signature(python_function, self._name, self._specs)
        self._relaxes, self._features = reduce_retracing, tuple(features)
        self._traces: list[Trace] = []
        self._calls: cachetools.FIFOCache[Hashable, _Known] = cachetools.FIFOCache(MOST_TRACES)
        self._guarded: dict[Hashable, _Known] = {}
        self._asks_for_gradients: cachetools.FIFOCache[Hashable, bool] = cachetools.FIFOCache(MOST_TRACES)
        # On NumPy a call leaves no trace. Its form is kept, for a SavedModel to be made of.
        self._untraced: cachetools.FIFOCache[Hashable, CallForm] = cachetools.FIFOCache(MOST_TRACES)
        self._methods: dict[int, Function] = {}
        self._streams: dict[Hashable, Any] = {}  # the positions of seeded random ops that Python runs
        self._trace_count, self._lock = 0, threading.RLock()

    def __getattr__(self, name: str) -> Any:
        """The public attributes of the callable, such as a module's Variables, show through."""
        own = {} if name.startswith("_") else getattr(self._fn, "__dict__", {})
        if name not in own:
            raise AttributeError(f"'Function' object has no attribute {name!r}")
        return own[name]

    def _options(self) -> tuple[Any, ...]:
        return self._specs, self._autograph, self._jit_compile, self._relaxes, self._features

    def _decorate(self, decorator: Callable[[Any], Any]) -> None:
        """Wraps the Python function. It must not have been traced."""
        if self._trace_count:
            raise ValueError("Functions cannot be decorated after they have been traced.")
        self._fn = decorator(self._fn)
        self._signature = Signature(self._fn, self._name, self._specs)

    @property
    def python_function(self) -> Callable[..., Any]:
        return self._fn

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        return self._specs

    @property
    def name(self) -> str:
        return self._name

    @property
    def function_type(self) -> FunctionType:
        return declared_type(self._signature._python, self._specs or ())

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace. On NumPy only `get_concrete_function` makes one."""
        return "\n\n".join(function.pretty_printed_signature(verbose) for function in self._concrete())

    def _concrete(self) -> list[ConcreteFunction]:
        traces = [trace for trace in self._traces if trace.form.is_alive()]
        return [ConcreteFunction(self, trace, trace.form.stand_ins()) for trace in traces]

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """What a SavedModel holds of it: a trace for its input signature, or one for each form of call."""
        if self._specs is not None:
            self.get_concrete_function()
        for form in [form for form in self._untraced.values() if form.is_alive()]:
            self._trace_for(form.stand_ins(), None, exact=True)
        return self._concrete()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        traces = () if save_type == "checkpoint" else self._list_all_concrete_functions()
        return {f"trace_{k}": concrete for k, concrete in enumerate(traces)}

    def experimental_get_tracing_count(self) -> int:
        return self._trace_count

    @filtered
    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The graph for just these arguments, where a spec may stand for a tensor or a composite."""
        if self._specs is not None and not (args or kwargs):
            args = self._specs
        given = self._signature.bind(args, kwargs)
        trace = self._trace_for(given, None, exact=True)
        names = tuple(x.name for x in _nest.leaves(given) if isinstance(x, TensorSpec))
        if names not in trace.concrete:
            trace.concrete[names] = ConcreteFunction(self, trace, given)
        return trace.concrete[names]  # type: ignore[no-any-return]

    def _compiles_whole(self, args: Any, kwargs: Any) -> bool:
        call = self._signature.split(args, kwargs)
        trace = self._trace_for(call.given, call.values)
        return trace.compiles_whole(call.values)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "Function[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Function[Q, R]": ...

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
                self._methods[key] = Function(fn, *self._options())
        return _BoundFunction(self._methods[key], instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._fn, *self._options())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if modes.functions_run_eagerly():
                given = self._signature.bind(args, kwargs)
                return self._fn(*given[0], **given[1])
            tensors, setup = list[Any](), (_progress.ambient(), context.distribution)
            try:
                guard: Any = guard_of((*args, kwargs) if kwargs else args, tensors), not kwargs, setup
            except Unguarded:
                guard = None
            if (known := self._guarded.get(guard)) is None:
                try:
                    call = self._signature.split(args, kwargs)
                except DynamicShapeError:
                    # An argument is a tf.range that has no length, which a `for` can still go through.
                    return self._python(args, kwargs)
                known = self._calls.get((call.key, *setup))
                if known is None or known.compiled is None:
                    return self._call(call, known)
                self._guard(guard, tensors, call.values, known, bool(kwargs))
                tensors = call.values
            if known.compiled and _is_plain_call():
                try:
                    return known.trace.rebuild(known.compiled(tensors))
                except DynamicShapeError:
                    known.compiled = None  # it has changed nothing, and the graph will find its break
            return self._call(self._signature.split(args, kwargs), known)
        except Exception as error:
            hide_own_frames(error)
            raise

    def _guard(
        self, guard: Hashable, passed: list[Any], values: list[Any], known: _Known, has_keywords: bool
    ) -> None:
        """Has later calls go straight to `known`, if the long way only hands on what was passed."""
        ids = list(map(id, passed))
        is_same = ids == list(map(id, values)) and (len(set(ids)) == len(ids) or not has_keywords)
        is_same &= are_simple(self._signature._defaults.values())
        if guard and is_same and len(self._guarded) < MOST_TRACES:
            self._guarded[guard] = known

    def _call(self, call: Call, known: _Known | None) -> Any:
        # Ctrl-C can come just as a block is about to put the context back.
        state = vars(context)
        before = state.copy()
        try:
            return self._dispatch(call, known)
        except KeyboardInterrupt:
            state.clear()
            state.update(before)
            raise

    def _dispatch(self, call: Call, known: _Known | None) -> Any:
        is_reference = not _config.on_jax() or (context.observer and context.observer.op_by_op)
        if is_reference or (known is None and any(map(_has_symbolic_sizes, call.values))):
            if not _config.on_jax() and self._specs is None and call.key not in self._untraced:
                self._note_form(call)
            return run_python(
                self._python, call, self._has_unknown_sizes(), self._asks_for_gradients, self._names_gradients
            )
        if known is None or not (known.trace.fits_any_call or known.trace.serves(call.values)):
            known = _Known(self._trace_for(call.given, call.values))
            with self._lock:
                self._calls[call.key, _progress.ambient(), context.distribution] = known
        result = self._run(known.trace, call)
        if _is_plain_call():
            known.compiled = known.trace.shortcut(call.values)
        return result

    def _note_form(self, call: Call) -> None:
        if all(isinstance(value, Tensor) for value in call.values):
            with self._lock:
                self._untraced[call.key] = CallForm.of(call.given)

    def _run(self, trace: Trace, call: Call) -> Any:
        if self._jit_compile and trace.python_call is not None:
            reason = passes.break_reason(trace.python_call)
            raise NotCompilableError(reason.cause, reason.site)
        return trace(call.values)

    def _replace(self, old: Any, new: Any) -> Any:
        with self._lock:
            self._traces = [trace for trace in self._traces if trace is not old and trace.form.is_alive()]
            self._traces = [*self._traces[1 - MOST_TRACES :], new]
            kept = set(map(id, self._traces))
            self._guarded.clear()
            for key in [key for key, known in self._calls.items() if id(known.trace) not in kept]:
                del self._calls[key]
        return new

    @functools.cached_property
    def _names_gradients(self) -> bool:
        return may_use(("gradients", "hessians"), self._fn)

    def _has_unknown_sizes(self) -> bool:
        shapes = [getattr(spec, "shape", None) for spec in _nest.leaves(self._specs or ())]
        return any(shape is not None and not shape.is_fully_defined() for shape in shapes)

    def _python(self, args: Any, kwargs: Any, loose_shapes: bool = False) -> Any:
        jit_compile = context.jit_compile or bool(self._jit_compile)
        with (
            setting(streams=self._streams, features=self._features, jit_compile=jit_compile),
            unchanged(self._name, (args, kwargs)),
        ):
            return modes.call_in_graph(self._fn, self._autograph, args, kwargs, loose_shapes)

    def _trace_for(self, given: Arguments, values: Sequence[Any] | None, exact: bool = False) -> Trace:
        """The narrowest trace that covers the arguments, or with `exact` one for just them. It may be new."""
        args, kwargs = given
        count = len(self._specs or ())
        form = CallForm.of(
            ((*(self._specs or ()), *args[count:]), kwargs),
            None if exact else len(_nest.leaves(self._specs or ())),
        )
        with self._lock:
            best, stale = None, None
            for trace in self._traces:
                if trace.form.covers(form) and (not exact or form.covers(trace.form)):
                    if not trace.serves(values):
                        stale = None if trace.takes_variables else trace
                    elif best is None or best.form.covers(trace.form):
                        best = trace
            if best is not None:
                return best
            for trace in self._traces if self._relaxes else ():
                form = trace.form.joined(form) or form
            return self._replace(stale, self._recorded(form, given))  # type: ignore[no-any-return]

    def _recorded(self, form: CallForm, given: Arguments) -> Trace:
        self._trace_count += 1
        # A trace that makes Variables may do other things once only, so the second one is kept.
        for is_second in (False, True):
            created = list[Any]()
            with as_users_code(), setting(created=created, loose_shapes=False):
                trace = Trace(self._name, self._python, form, given, self._signature.names)
            if not created and (is_second or not trace.lifts_variables):
                takes_numbers = any(type(x) in (int, float) for x in _nest.leaves(given))
                may_be_replaced = self._relaxes and not self._jit_compile
                trace.compile_on_first_call = policy.compile_on_first_call(
                    trace.graph, self._trace_count, takes_numbers, may_be_replaced
                )
                if may_be_replaced and policy.has_loops(trace.graph):
                    trace.waits_one_call = self._trace_count <= 2 and all(map(is_static, trace.graph.inputs))
                    trace.compile_on_first_call = not trace.waits_one_call
                return trace
        raise ValueError(
            f"tf.function only supports singleton tf.Variables created on the first call, but {self._name} "
            f"makes {created[0].name!r} on every call. Make it outside, or only `if self.v is None`."
        )


def _has_symbolic_sizes(value: Any) -> bool:
    """JAX's export passes sizes that are neither numbers nor unknown, and that Python may compute with."""
    return getattr(value, "_traced", False) and not all(
        n is None or type(n) is int for n in value.shape or ()
    )


def _is_plain_call() -> bool:
    return context.trace is None and not (context.recorders or context.observer) and _config.on_jax()


def _all_specs(leaves: Sequence[Any]) -> bool:
    return all(isinstance(leaf, TypeSpec) for leaf in leaves)


class _WeakMethod:
    """A method that does not keep its object alive."""

    def __init__(self, fn: Callable[..., Any], instance: Any, autograph: bool) -> None:
        self._fn, self._instance, self._autograph = fn, weakref.ref(instance), autograph
        functools.update_wrapper(self, fn, updated=())
        self.__signature__ = Signature(types.MethodType(fn, instance), "")._python

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fn = converted_on_request(self._fn) if context.convert and self._autograph else self._fn
        return fn(self._instance(), *args, **kwargs)


class _BoundFunction:
    """An object's own Function. Like a bound method, it keeps the object alive."""

    def __init__(self, function: Function, instance: Any) -> None:
        self._function, self.__self__ = function, instance

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return Function  # for `isinstance`, since TensorFlow has one class for both

    def __reduce__(self) -> tuple[Any, ...]:
        return _BoundFunction, (self._function, self.__self__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._function(*args, **kwargs)
        except Exception as error:
            hide_own_frames(error)
            raise

    @filtered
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


class _Alternative(Function):
    """A form of another function for cuDNN, as Keras 2 offers for an RNN. It is never run or traced."""

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> Any:
        return types.SimpleNamespace(add_to_graph=lambda: None, add_gradient_functions_to_graph=lambda: None)


@overload
def function(
    func: Callable[P, R],
    input_signature: Sequence[Any] | None = ...,
    autograph: bool = ...,
    jit_compile: bool | None = ...,
    reduce_retracing: bool = ...,
    **experimental: Any,
) -> Function[P, R]: ...


@overload
def function(
    func: None = ...,
    input_signature: Sequence[Any] | None = ...,
    autograph: bool = ...,
    jit_compile: bool | None = ...,
    reduce_retracing: bool = ...,
    **experimental: Any,
) -> Callable[[Callable[P, R]], Function[P, R]]: ...


def function(  # type: ignore[misc]  # (the overloads give the experimental options no names)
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
    """Records `func` as a graph, once for each set of shapes, dtypes and Python arguments, and runs that.

    The graph is compiled whole, or has a graph break where a shape depends on data or Python is called. On
    NumPy `func` runs on every call, with a graph's semantics. `experimental_implements`,
    `experimental_attributes` and `experimental_follow_type_hints` are hints.
    """
    jit_compile = experimental_compile if jit_compile is None else jit_compile
    features = [] if experimental_autograph_options is None else _nest.leaves(experimental_autograph_options)
    make = functools.partial(
        _Alternative if (experimental_attributes or {}).get("api_preferred_device") == "GPU" else Function,
        input_signature=input_signature,
        autograph=autograph,
        jit_compile=jit_compile,
        reduce_retracing=bool(reduce_retracing or experimental_relax_shapes),
        features=features,
    )
    return make if func is None else make(func)
