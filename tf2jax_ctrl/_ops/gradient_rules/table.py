"""The table of gradient rules, and the five ways to state one.

A rule's functions take tensors and the kernel's own options. `g` is the gradient of the result `z`; for a
kernel with `several` results both are lists, with None for a result that has no gradient. Complex numbers
follow TensorFlow's convention, in which the gradient of `a * x` is `g * conj(a)`. A rule must be linear in
`g`, since forward mode transposes it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tf2jax_ctrl._core.kernel import facts_of
from tf2jax_ctrl._core.op import Application, Indices
from tf2jax_ctrl._core.registry import definition_of
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import math

F = TypeVar("F", bound=Callable[..., Any])
Formula = Callable[..., Any]


class Rows(NamedTuple):
    """A gradient that is zero but for some rows. A loop that reads a row a step adds these up only once."""

    indices: Any  # NumPy integers
    values: Tensor


@dataclasses.dataclass(frozen=True)
class Rule:
    """One of `pull`, `push` and `restate` is enough. `backprop` works out the others."""

    # From the node, the numbers of some inputs and the cotangents, to those inputs' gradients. Each may
    # still have the shape that its input was broadcast to, and None stands for zeros.
    pull: Callable[[Application, Indices, list[Any]], Sequence[Tensor | Rows | None]] | None = None
    # From the node and a tangent or None for each input, to the results' tangents.
    push: Callable[[Application, list[Any]], Any] | None = None
    restate: Formula | None = None


def _enter(kernel: Any, rule: Rule) -> None:
    """An op that `unary` or `binary` has made stands for its kernel."""
    op = definition_of(kernel)
    facts_of(op.kernel if op and op.kernel else kernel).gradient = rule


def each(kernel: Any, *formulas: Formula | None) -> None:
    """One `formula(g, z, *inputs, **options)` for each input's gradient, or None where that is zero."""

    def pull(node: Application, wrt: Indices, g: list[Any]) -> list[Any]:
        arguments, options = (g[0], node.outputs[0], *node.inputs), node.op.options
        return [formula(*arguments, **options) if (formula := formulas[i]) else None for i in wrt]

    _enter(kernel, Rule(pull))


def slopes(kernel: Any, *formulas: Formula | None) -> None:
    """`each`, for a kernel that works element by element. Write the formulas for real numbers."""

    def pull(node: Application, wrt: Indices, g: list[Any]) -> list[Any]:
        values, options = [node.outputs[0], *node.inputs], node.op.options
        if values[0].dtype.is_complex:
            values = [math.conj(x) if x.dtype.is_complex else x for x in values]
        return [formula(g[0], *values, **options) if (formula := formulas[i]) else None for i in wrt]

    def push(node: Application, tangents: list[Any]) -> Tensor | None:
        pairs = [(formula, t) for formula, t in zip(formulas, tangents) if formula and t is not None]
        terms = [formula(t, node.outputs[0], *node.inputs, **node.op.options) for formula, t in pairs]
        return sum(terms[1:], terms[0]) if terms else None

    _enter(kernel, Rule(pull, push))


def joint(*kernels: Any, several: bool = False) -> Callable[[F], F]:
    """Decorates `fn(g, z, *inputs, **options)`, which lists every input's gradient.

    One that is dear to compute may be a function of no arguments.
    """

    def register(fn: F) -> F:
        def pull(node: Application, wrt: Indices, g: list[Any]) -> list[Any]:
            first = (g, node.outputs) if several else (g[0], node.outputs[0])
            found = fn(*first, *node.inputs, **node.op.options)
            return [found[i]() if callable(found[i]) else found[i] for i in wrt]

        for kernel in kernels:
            _enter(kernel, Rule(pull))
        return fn

    return register


def tangent(kernel: Any, several: bool = False) -> Callable[[F], F]:
    """Decorates `fn(t, z, x, **options)`, the tangent of the results when that of the one input is `t`."""

    def register(fn: F) -> F:
        def push(node: Application, tangents: list[Any]) -> Any:
            return fn(
                *tangents, node.outputs if several else node.outputs[0], *node.inputs, **node.op.options
            )

        _enter(kernel, Rule(push=push))
        return fn

    return register


def restated(kernel: Any) -> Callable[[F], F]:
    """Decorates `fn(*inputs, **options)`, which gives the kernel's results by ops that have rules."""

    def register(fn: F) -> F:
        _enter(kernel, Rule(restate=fn))
        return fn

    return register
