"""The one way in which ops run: capture the inputs, pick the backend, wrap the results, record."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import dtypes, origins, ownership, tier
from tf2jax_ctrl._core.context import context, graph_being_recorded, invalid_argument, runtime
from tf2jax_ctrl._core.op import IDENTITY, Application, Flat, KernelOp, Op, Taped, kernel_op
from tf2jax_ctrl._core.tensor import Tensor, resolve
from tf2jax_ctrl._core.xp import Kernel

# Integer and bool arrays up to this size stay on the host, so that arithmetic on shapes is never traced.
SMALL = 256
_TINY = tier.TINY


def apply(kernel: Kernel, /, *inputs: Tensor, **options: Any) -> Tensor:
    """Runs a kernel that has one result."""
    return call(kernel_op(kernel, **options), inputs)[0]


def apply_many(kernel: Kernel, /, *inputs: Tensor, **options: Any) -> list[Tensor]:
    """Runs a kernel that returns a tuple or list."""
    return call(kernel_op(kernel, **options), inputs)


def call(op: Op, inputs: Sequence[Tensor], run: Callable[[Flat], Flat] | None = None) -> list[Tensor]:
    """Runs `op`, or `run` as a quicker way to the same results, and records `op`."""
    frame, recorders = context.trace, context.recorders
    if frame is None:
        if type(op) is KernelOp and (outputs := _at_once(op, inputs)):
            if recorders or context.keep_origins:
                record(Application(op, [*inputs], outputs))
            return outputs
    elif frame is context.graph:
        return graph_being_recorded().apply(op, inputs)
    if frame is None and _config.on_jax() and runtime().is_narrowed():
        return runtime().wide(call)(op, inputs, run)  # type: ignore[no-any-return]
    inputs = [t if t._frame is frame else resolve(t) for t in inputs]
    values = [t._value for t in inputs]
    pullback, wrt, on_host = None, (), False
    if isinstance(op, KernelOp):
        results, on_host = _run_kernel(op, values, inputs)
    elif run is None and (wrt := _taped(recorders, inputs)):
        results, pullback = op.linearize(values, wrt)
    else:
        results = (run or op.run)(values)
    if not op.closed:  # it may be the user's own JAX code
        for value in (*values, *results):
            ownership.lend(value)
    outputs = list(map(Tensor, results))
    if recorders or context.keep_origins or not on_host or frame is not None:
        node = Application(op, inputs, outputs)
        node.pullback, node.wrt = pullback, wrt
        record(node)
    return outputs


def _at_once(op: KernelOp, inputs: Sequence[Tensor]) -> list[Tensor] | None:
    """The short way, for a few elements that are on the host. Whatever goes wrong is left to the long one."""
    if not ((tier.takes_tiny or not _config.on_jax()) and dtypes.X64) or op.result_size:
        return None
    arrays = []
    for tensor in inputs:
        if tensor._frame is not None or type(array := tensor._value) is not np.ndarray or array.size > _TINY:
            return None
        arrays.append(array)
    try:
        results = op.on_numpy(arrays)
    except Exception:
        return None
    # Under the user's own `jax.jit` the results become constants, which must not be large.
    if results and results[0].size > _TINY and not tier.is_open():
        return None
    return list(map(Tensor, results))


def alias(tensor: Tensor) -> Tensor:
    """Another tensor for the same array, whose gradient goes to `tensor`."""
    tensor = resolve(tensor)
    twin = Tensor(tensor._value)
    record(Application(IDENTITY, [tensor], [twin]))
    return twin


def on_numpy(op: KernelOp, arrays: Flat) -> Flat:
    """A kernel's results on the host, whatever is being traced."""
    try:
        return _narrow(op.on_numpy(arrays))
    except (TypeError, ValueError, IndexError) as error:
        raise refusal(op, _described(arrays), error) from error


def record(node: Application) -> None:
    """Notes a call that has run on its traced outputs, and shows it to the tapes."""
    for output in node.outputs:
        if output._traced:
            output._node = node
            output._known = node.op.closed and all(t._known for t in node.inputs)
        elif context.keep_origins and output.dtype._differentiable:
            output._node = node
    show(node)


def show(node: Taped) -> None:
    """Shows a call to the tapes. A forward accumulator runs ops in turn, which the tapes must see later."""
    recorders = context.recorders
    if len(recorders) > 1:
        recorders = tuple(sorted(recorders, key=lambda recorder: recorder._runs_ops))
    for recorder in recorders:
        recorder._record(node)


def _taped(recorders: Sequence[Any], inputs: Sequence[Tensor]) -> Any:
    tapes = [recorder for recorder in recorders if not recorder._runs_ops]
    return tapes and tuple(i for i, t in enumerate(inputs) if any(tape._tracks(t) for tape in tapes))


def _foldable(op: KernelOp, values: Flat) -> bool:
    if type(op.result_size) is not int or op.result_size > SMALL or not op.facts.foldable:
        return False
    return all(type(v) is np.ndarray and v.dtype.kind in "biu" and v.size <= SMALL for v in values)


def _run_on_strings(op: KernelOp, inputs: Sequence[Tensor]) -> Flat:
    """JAX has no strings, so NumPy runs the kernel, also under a trace."""
    if not all(t._known for t in inputs):
        raise _errors.DynamicShapeError(f"{op.name} takes strings, and so runs on the host")
    return _narrow(op.on_numpy([origins.evaluate(t) for t in inputs]))


def _run_kernel(op: KernelOp, values: Flat, inputs: Sequence[Tensor]) -> tuple[Flat, bool]:
    """The results, and whether NumPy gave them."""
    try:
        if not _config.on_jax():
            return _narrow(op.evaluate(values)), True
        if (arrays := tier.host_arrays(op, values)) is not None:
            return _narrow(op.on_numpy(arrays)), True
        if _foldable(op, values):
            results = op.on_numpy(values)
            if all(result.size <= SMALL for result in results):
                return _narrow(results), True
        if any(t.dtype is dtypes.string for t in inputs):
            return _run_on_strings(op, inputs), True
        try:
            return op.run(values), False
        except ValueError as error:
            return runtime().on_one_mesh(op.run, values, error), False
    except (TypeError, ValueError, IndexError) as error:
        raise refusal(op, _described(values), error) from error
    except MemoryError as error:
        message = f"{op.name} of {_described(values)} needs more memory than there is: {error}"
        raise _errors.ResourceExhaustedError(None, None, message) from error


def refusal(op: Op, arguments: str, error: Exception) -> Exception:
    """The error for a kernel's own. Users' tests look for TensorFlow's words for a failed broadcast."""
    lead = "Incompatible shapes: " if "broadcast" in str(error) else ""
    return invalid_argument(f"{lead}{op.name} cannot take {arguments}: {error}")


def _described(values: Flat) -> str:
    return ", ".join(f"{value.dtype}{list(value.shape)}" for value in values) or "these arguments"


def _narrow(results: Flat) -> Flat:
    if dtypes.X64:
        return results
    return [result.astype(dtypes.narrowed(dtypes.BY_NUMPY[result.dtype])._numpy) for result in results]
