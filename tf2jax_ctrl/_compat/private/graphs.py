"""Scratch graphs, name scopes and AutoGraph, as Keras drives them."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tf2jax_ctrl._compat.private.inspection import make_decorator
from tf2jax_ctrl._compat.v1 import program
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._program.autograph.calls import converted
from tf2jax_ctrl._program.function import function

uid = itertools.count(1).__next__


class FuncGraph(GraphBuilder):
    """A graph that is recorded only for its shapes."""

    def __getattr__(self, name: str) -> Any:
        """TensorFlow has one object for a graph and its builder."""
        return getattr(object.__getattribute__(self, "graph"), name)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        # A new graph starts at the top name scope. That shows in the names of the weights made in it, and
        # some files are loaded by those names.
        convert = converted if control_status_ctx() else None
        with super().as_default() as graph, setting(name_scope="", convert=convert):
            yield graph


class _AnyFunction(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, function.Function)


class Function(metaclass=_AnyFunction):
    """The class of `tf.function`s, with TensorFlow's constructor, whose second parameter is a name."""

    def __new__(cls, python_function: Callable[..., Any], name: str, *args: Any, **options: Any) -> Any:
        return function.function(python_function, *args, **options)


def control_status_ctx() -> bool:
    """Whether AutoGraph may convert here. Only a function that has turned it off says no."""
    return context.convert is not None or not context.in_function


def tf_convert(
    f: Callable[..., Any], ctx: bool, convert_by_default: bool = True, user_requested: bool = False
) -> Callable[..., Any]:
    """`f`, converted if `ctx` says so. AutoGraph skips Keras, which hands it a layer's `call` by this."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with setting(convert=converted if ctx else None):
            return (converted(f) if ctx else f)(*args, **kwargs)

    return make_decorator(f, call)


def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None, skip_on_eager: bool = True
) -> Any:
    """The scope that TensorFlow's own ops open, which eager code skips."""
    if skip_on_eager and not context.in_function:
        return contextlib.nullcontext()
    return program.name_scope(name, default_name)


def name_from_scope_name(name: str) -> str:
    return name.removesuffix("/")
