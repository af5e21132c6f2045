"""What tapes and forward accumulators share: they see each op that runs while they are entered."""

import warnings
from typing import Any, Self

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core.context import context, runtime
from tf2jax_ctrl._core.op import Indices, Taped
from tf2jax_ctrl._core.operand import unwrapped
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.builder import GraphBuilder
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.tensors import GraphTensor


class Recorder:
    _runs_ops = False  # `_record` runs ops of its own
    _is_open = False  # its block is running, if perhaps around the function or body that is being traced

    def __init__(self) -> None:
        self._tracked: dict[int, Any] = {}  # tensors and cells, by id
        self._frame = context.trace
        self._trace_state: Any = None
        self._lost_at: _errors.Site | None = None

    def __enter__(self) -> Self:
        if self in context.recorders:
            raise ValueError(f"This {type(self).__name__} is already recording. Leave its block first.")
        self._frame, self._trace_state = context.trace, runtime().trace_state() if _config.on_jax() else None
        context.recorders, self._is_open = (*context.recorders, self), True
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False
        context.recorders = tuple(recorder for recorder in context.recorders if recorder is not self)

    def _tracks(self, tensor: Any) -> bool:
        return id(tensor) in self._tracked

    def _record(self, node: Taped) -> None:
        """Follows one op."""
        if type(node) is Node:
            for value in node.differentiable_inputs():
                self._follow_capture(value)
        wrt = tuple([i for i, t in enumerate(node.inputs) if id(t) in self._tracked])
        if not wrt or not (affected := node.affected(wrt)):
            return
        output = node.outputs[affected[0]]
        if (
            output._traced
            and type(output) is not GraphTensor
            and runtime().trace_state() != self._trace_state
        ):
            self._lose(node.inputs[wrt[0]])
            return
        self._tracked.update({id(node.outputs[j]): node.outputs[j] for j in affected})
        self._follow(node, wrt, affected)

    def _follow_capture(self, value: Any) -> None:
        """A graph's placeholder for what comes from outside it is that value's identity."""
        if type(value) is GraphTensor and value._link is not None and id(value) not in self._tracked:
            self._follow_capture(value._link.inputs[0])
            self._record(value._link)

    def _follow(self, node: Taped, wrt: Indices, affected: Indices) -> None:
        raise NotImplementedError

    def _lose(self, tensor: Any) -> None:
        """Notes that a tensor went into plain JAX code."""
        if self._lost_at is None and self._tracks(tensor):
            self._lost_at = _errors.user_site()

    def _warn_if_lost(self) -> None:
        if self._lost_at is not None:
            warnings.warn(
                f"At {self._lost_at} a watched tensor went into plain JAX code, which "
                f"{type(self).__name__} cannot see, so the derivative leaves that path out. Wrap the JAX "
                "function in tf2jax_ctrl.from_jax, or pass it tf.stop_gradient(x) if that is what you mean.",
                stacklevel=3,
            )

    def _key(self, value: Any) -> Any:
        """What is tracked for a tensor or Variable."""
        value = unwrapped(value)
        if isinstance(value, Variable):
            return value._cell
        if not isinstance(value, Tensor):
            raise _NotATensorError(
                f"{type(self).__name__} takes tensors and Variables, not a {type(value).__name__}. "
                "Convert it with tf.convert_to_tensor before using it."
            )
        if context.graph is not None:
            return context.graph.original(value)
        frame = self._frame
        return (
            value
            if frame is None or value._frame is frame or isinstance(frame, GraphBuilder)
            else frame.capture(value)
        )


@_errors.shown_as_base
class _NotATensorError(ValueError, TypeError, AttributeError):
    """TensorFlow raises each of these, depending on the method."""
