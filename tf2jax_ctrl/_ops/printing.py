"""`tf.print`: once each time its line runs, in order, also in compiled code."""

import builtins
import functools
import logging
import pprint
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.checks import FAILURE
from tf2jax_ctrl._core.context import context, runtime, setting, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.op import calculus
from tf2jax_ctrl._core.operand import AnyTensor
from tf2jax_ctrl._core.registry import Effects, OpDef, register
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._graph.builder import recording
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor
from tf2jax_ctrl._ops.strings import joining, ragged_forms  # noqa: F401 (formats ragged tensors)
from tf2jax_ctrl._ops.strings.display import summarized

_HOLE = "\0\1"  # where a tensor goes in the text
_LOG_LEVELS = {
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}


def _shown(x: np.ndarray, edge: int, is_bare: bool) -> str:
    return x.item().decode(errors="replace") if is_bare and not x.ndim else summarized(x, edge)


class _Hole:
    def __init__(self, text: str = _HOLE) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


class _Line(NamedTuple):
    """All of a call but its tensors' values."""

    template: str
    edge: int
    target: str | int  # "stdout", "stderr", a file's URL or a level of logging
    bare: tuple[int, ...] = ()  # the values that, if each is one string, are written without quotes

    def write(self, values: Sequence[Any]) -> None:
        texts = [*(_shown(np.asarray(x), self.edge, i in self.bare) for i, x in enumerate(values)), ""]
        text = "".join(piece + filling for piece, filling in zip(self.template.split(_HOLE), texts))
        if isinstance(self.target, int):
            logging.getLogger("tensorflow").log(self.target, "%s", text.removesuffix("\n"))
        elif self.target.startswith("file://"):
            with open(self.target.removeprefix("file://"), "a", encoding="utf-8") as file:
                file.write(text)
        else:
            builtins.print(text, end="", file=getattr(sys, self.target), flush=True)


def _target(stream: Any) -> str | int:
    for name in ("stderr", "stdout"):
        if stream is getattr(sys, name) or stream is getattr(sys, f"__{name}__"):
            return name
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if getattr(stream, "__name__", None) in _LOG_LEVELS:
        return _LOG_LEVELS[stream.__name__]
    raise ValueError(
        f"print: output_stream cannot be {stream!r}. Pass sys.stderr, sys.stdout, a logging function such as "
        'absl.logging.info, or "file://" and a path.'
    )


@functools.lru_cache(maxsize=1024)
def _compiled(line: _Line, ordered: bool) -> Callable[..., None]:
    """Kept, so that tracing the same line again gives the same jaxpr."""
    jax = runtime().jax

    def on_host(live: Any, *values: Any) -> None:
        arrays = [np.asarray(value) for value in values]
        for lane in np.argwhere(np.asarray(live)):
            line.write([array[tuple(lane)] for array in arrays])

    @jax.custom_batching.custom_vmap
    def send(*args: Any) -> tuple[()]:
        runtime().callbacks.debug(on_host, *args, ordered=ordered)
        return ()

    @send.def_vmap
    def send_lanes(size: int, batched: list[bool], *args: Any) -> tuple[Any, Any]:
        # One callback for all lanes. JAX's own rule would compile one for each.
        return send(
            *(x if has_lanes else jax.lax.broadcast(x, (size,)) for x, has_lanes in zip(args, batched))
        ), ()

    def print_if(gate: Any, failure: Any, *values: Any) -> None:
        send(gate & (failure[0] <= 0), *jax.lax.stop_gradient(values))

    return jax.jit(print_if, inline=True)


def print(*inputs: Any, **kwargs: Any) -> None:
    """Writes tensors, nests and Python values. Nothing is written after a check has failed.

    The keywords are `output_stream` (sys.stderr), `summarize` (3 entries at each end of a dimension, or -1
    for all), `sep`, `end` and `name`.
    """
    options: Any = {"output_stream": sys.stderr, "summarize": 3, "sep": " ", "end": "\n", "name": None}
    if unknown := kwargs.keys() - options.keys():
        raise ValueError(f"print takes the keywords {', '.join(options)}, not {', '.join(sorted(unknown))}.")
    options |= kwargs
    values: list[Tensor] = []
    edge = 3 if options["summarize"] is None else int(options["summarize"])

    bare: list[int] = []

    def hole(tensor: Tensor, is_bare: bool) -> _Hole:
        if tensor.dtype is dtypes.string and (known := static_value(tensor)) is not None:
            return _Hole(_shown(known, edge, is_bare))
        bare.extend([len(values)] * is_bare)
        values.append(tensor)
        return _Hole()

    def set_aside(leaf: Any) -> Any:
        if isinstance(leaf, RaggedTensor):
            return hole(joining.format("{}", [leaf], summarize=edge), True)
        if isinstance(leaf, SparseTensor):
            holes = (hole(part, False) for part in (leaf.indices, leaf.values, leaf.dense_shape))
            return _Hole("'SparseTensor(indices={}, values={}, shape={})'".format(*holes))
        is_tensor = isinstance(leaf, AnyTensor) or hasattr(leaf, "aval")
        return hole(convert_to_tensor(leaf), is_bare) if is_tensor else leaf

    is_bare = len(inputs) == 1 and getattr(inputs[0], "dtype", None) is dtypes.string
    with setting(recorders=()):
        texts = [x if isinstance(x, str) else pprint.pformat(_nest.map_leaves(set_aside, x)) for x in inputs]
    template = f"{str(options['sep']).join(texts)}{options['end']}"
    _write(_Line(template, edge, _target(options["output_stream"]), tuple(bare)), values)


def _write(line: _Line, tensors: Sequence[Tensor]) -> list[Tensor]:
    if (graph := recording()) is not None:
        graph.add(_PRINT, {"line": line, "tensors": list(tensors)}, sources=())
    elif tracing():
        # JAX cannot order effects over several devices.
        values = [resolve(t)._array() for t in (FAILURE.read(), *tensors)]
        _compiled(line, ordered=not context.on_mesh)(calculus().gate.current(), *values)
    else:
        line.write([resolve(t)._value for t in tensors])
    return []


_PRINT = register(OpDef("print", _write, effects=Effects.EXTERNAL, tf="PrintV2"))
