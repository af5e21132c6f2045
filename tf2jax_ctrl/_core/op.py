"""`Op`, a function of arrays that the funnel can run and differentiate, and `Application`, one call of it."""

import contextvars
import functools
import importlib
import itertools
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import ml_dtypes
import numpy as np

from tf2jax_ctrl._core import kernels, text
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.kernel import facts_of
from tf2jax_ctrl._core.xp import Array, Kernel

Flat = list[Array]
Indices = tuple[int, ...]
# For each output, the inputs that it has a derivative with respect to.
Reach = Sequence[frozenset[int]]
# From the numbers of some outputs and their cotangents to the cotangents of chosen inputs.
Pullback = Callable[[Indices, Flat], Flat]

_MOST_PROGRAMS = 512  # each holds about 1 MB


def calculus() -> Any:
    """The module that differentiates ops. It imports jax."""
    return importlib.import_module("tf2jax_ctrl._core.calculus")


class Op:
    """A JAX function from a flat list of arrays to another."""

    kernel: Kernel | None = None
    options: dict[str, Any] = {}  # the kernel's
    has_effects = False  # it is the user's JAX code, and prints or calls back

    def __init__(
        self, name: str, run: Callable[[Flat], Flat], reach: Reach | None = None, closed: bool = True
    ) -> None:
        self.name, self.run = name, run
        self.closed = closed  # the inputs alone decide the results
        self._reach = reach

    def reach(self, node: "Application") -> Reach | None:
        """None stands for every input, for every output."""
        return self._reach

    def evaluate(self, values: Flat) -> Flat:
        """The results on the host, whatever is being traced, with no side effects."""
        with runtime().evaluating(), calculus().silent():
            return [np.asarray(result) for result in runtime().wide(self.run)(values)]

    def linearize(self, values: Flat, wrt: Indices) -> tuple[Flat, Pullback | None]:
        """The results, and a pullback where keeping one is cheaper than running the op again."""
        return calculus().linearize(self, values, wrt)

    def vjp(self, count: int, wrt: Indices, used: Indices) -> "Op":
        """The op from `count` inputs and the cotangents of outputs `used` to those of inputs `wrt`."""
        return Op(f"{self.name} gradient", calculus().vjp(self.run, count, wrt, used), closed=self.closed)

    def jvp(self, count: int, wrt: Indices, used: Indices) -> "Op":
        """The op from `count` inputs and the tangents of inputs `wrt` to those of outputs `used`."""
        return Op(f"{self.name} tangent", calculus().jvp(self.run, count, wrt, used), closed=self.closed)


@functools.lru_cache(maxsize=_MOST_PROGRAMS)
def _program(op: "CachedOp", types: tuple[Any, ...]) -> Callable[[Flat], Flat]:
    """A `jit` for these shapes alone. JAX frees what it compiled when the cache lets go of it."""
    return calculus().compile_inline(op._plain, op.name)


class CachedOp(Op):
    """An op that is used again and again, so it and its derivatives are compiled once for each shape."""

    _any_shape = False  # it meets shapes without end, so its programs share one bounded cache

    def __init__(self, name: str, plain: Callable[[Flat], Flat], reach: Reach | None = None) -> None:
        super().__init__(name, self._compile_and_run, reach)
        self._plain = plain
        self._compiled: Callable[[Flat], Flat] | None = None
        self._derivatives: dict[Any, Op] = {}

    def _compile_and_run(self, values: Flat) -> Flat:
        if self._any_shape and not runtime().transforming():
            return _program(self, tuple([(value.shape, value.dtype) for value in values]))(values)
        if self._compiled is None:
            self._compiled = calculus().compile_inline(self._plain, self.name)
        return self._compiled(values)

    def linearize(self, values: Flat, wrt: Indices) -> tuple[Flat, Pullback | None]:
        return self.run(values), None

    def _derivative(self, kind: str, *key: Any) -> Op:
        if (kind, key) not in self._derivatives:
            plain = getattr(calculus(), kind)(self._plain, *key)
            self._derivatives[kind, key] = derivative = _Derivative(f"{self.name} {kind}", plain)
            derivative._any_shape = self._any_shape
        return self._derivatives[kind, key]

    def vjp(self, count: int, wrt: Indices, used: Indices) -> Op:
        return self._derivative("vjp", count, wrt, used)

    def jvp(self, count: int, wrt: Indices, used: Indices) -> Op:
        return self._derivative("jvp", count, wrt, used)


class _Derivative(CachedOp):
    """The gradient of `x + y` uses neither input, and so the second derivative is None, not zero."""

    def reach(self, node: "Application") -> Reach:
        types = tuple((t._value.shape, t._value.dtype) for t in node.inputs)
        return calculus().data_flow(self._plain, types)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


class _Underflow(threading.local):
    seen = False

    def __call__(self, *_: Any) -> None:
        self.seen = True


# NumPy keeps its handling of floating-point errors in a context variable. Running a kernel in a copy of this
# context costs a tenth of what `np.errstate` does.
_underflow, _quiet = _Underflow(), contextvars.Context()
_quiet.run(np.seterr, all="ignore", under="call")
_quiet.run(np.seterrcall, _underflow)


def _flushed(x: np.ndarray) -> np.ndarray:
    """On a CPU, TensorFlow and XLA give zero for a result that is too small to be a normal float."""
    if x.dtype.kind not in "fcV" or x.dtype == np.float16:
        return x
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).tiny, x * np.zeros((), x.dtype), x)


class KernelOp(CachedOp):
    """A kernel with its options. It runs on either backend."""

    kernel: Kernel
    result_size: Any = 0  # how many elements it makes, where that may be far more than it takes
    _any_shape = True

    def __init__(self, kernel: Kernel, **options: Any) -> None:
        super().__init__(kernel.__name__.lstrip("_"), self._on_jax)
        self.kernel, self.options, self.facts = kernel, options, facts_of(kernel)

    def _on_jax(self, values: Flat) -> Flat:
        return listed(self.kernel(runtime().jnp, *values, **self.options))

    def evaluate(self, values: Flat) -> Flat:
        return self.on_numpy([np.asarray(value) for value in values])

    def on_numpy(self, arrays: Flat) -> Flat:
        found = _quiet.copy().run(self.kernel, np, *arrays, **self.options)
        if isinstance(found, (np.ndarray, np.generic)) and not found.dtype.hasobject:
            results = [np.asarray(found)]
        else:
            results = [text.settled(result, arrays) for result in listed(found)]
        if _underflow.seen:
            results = [_quiet.copy().run(_flushed, result) for result in results]
            _underflow.seen = False
        return results

    def reach(self, node: "Application") -> Reach | None:
        return None if self.facts.differentiable else [frozenset()] * len(node.outputs)


kernel_op = functools.lru_cache(maxsize=8192, typed=True)(KernelOp)


@functools.lru_cache(maxsize=2048, typed=True)
def sized_op(kernel: Kernel, result_size: Any, /, **options: Any) -> KernelOp:
    """`kernel_op`, for a kernel that makes so many elements."""
    op = KernelOp(kernel, **options)
    op.result_size = result_size
    return op


IDENTITY = kernel_op(kernels.identity)
next_serial = itertools.count().__next__


class Application:
    """One call of an op. A tape keeps these, and so does every traced tensor."""

    __slots__ = ("backward", "depth", "in_function", "inputs", "op", "outputs", "pullback", "serial", "wrt")

    def __init__(self, op: Op, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs
        self.serial, self.depth, self.in_function = next_serial(), context.depth, context.in_function
        self.pullback: Pullback | None = None  # kept from the forward pass, for the inputs `wrt`
        self.wrt: Indices = ()
        self.backward: Callable[[list[Any]], Sequence[Any]] | None = None  # a custom gradient, on tensors

    @property
    def reach(self) -> Reach | None:
        return self.op.reach(self)

    @property
    def kernel(self) -> Kernel | None:
        return self.op.kernel

    def affected(self, wrt: Indices) -> Indices:
        return affected_outputs(self.outputs, self.op.reach(self), wrt)


class Taped(Protocol):
    """What a tape sees: an application, or a node of a graph."""

    @property
    def inputs(self) -> Sequence[Any]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...
    @property
    def reach(self) -> Reach | None: ...
    @property
    def kernel(self) -> Kernel | None: ...
    @property
    def serial(self) -> int: ...
    def affected(self, wrt: Indices) -> Indices: ...


def affected_outputs(outputs: Sequence[Any], reach: Reach | None, wrt: Indices) -> Indices:
    """The outputs that have a derivative with respect to any of the inputs `wrt`."""
    if reach is None and len(outputs) == 1:
        return (0,) if outputs[0].dtype._differentiable else ()
    return tuple(
        j
        for j, output in enumerate(outputs)
        if output.dtype._differentiable and (reach is None or not reach[j].isdisjoint(wrt))
    )


def depends_on(nodes: Iterable[Taped], sources: Sequence[Any], stops: Sequence[Any] = ()) -> dict[int, int]:
    """By id, each value that has a derivative with respect to some sources, with a bit for each of those.

    `nodes` are in the order in which they ran. No derivative passes through `stops`.
    """
    table: dict[int, int] = {}
    for k, source in enumerate(sources):
        if hasattr(source, "dtype") and source.dtype._differentiable:
            table[id(source)] = table.get(id(source), 0) | 1 << k
    stopped = set(map(id, stops))
    for node in nodes:
        bits = 0
        for value in node.inputs:
            bits |= table.get(id(value), 0)
        if bits:
            reach = node.reach
            for j, output in enumerate(node.outputs):
                if reach is not None:
                    bits = functools.reduce(
                        operator.or_, [table.get(id(node.inputs[i]), 0) for i in reach[j]], 0
                    )
                if bits and output.dtype._differentiable and id(output) not in stopped:
                    table[id(output)] = table.get(id(output), 0) | bits
    return table


def reach_of(nodes: Iterable[Taped], sources: Sequence[Any], results: Sequence[Any]) -> list[frozenset[int]]:
    """For each result, the numbers of the sources that it has a derivative with respect to."""
    table = depends_on(nodes, sources)
    bits = [table.get(id(result), 0) for result in results]
    return [frozenset(k for k in range(each.bit_length()) if each >> k & 1) for each in bits]
