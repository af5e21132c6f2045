"""Control flow and gradients. A list or tuple of one result is unpacked, unless an argument says not to."""

from typing import Any

from tf2jax_ctrl._compat.v1.respelling import Function, respelled
from tf2jax_ctrl._core.tensor import TensorLike
from tf2jax_ctrl._program.autodiff import symbolic
from tf2jax_ctrl._program.control import conditionals
from tf2jax_ctrl._program.control.while_loop import while_loop as _while_loop

gradients = respelled(
    symbolic.gradients,
    "ys xs grad_ys name colocate_gradients_with_ops> gate_gradients aggregation_method stop_gradients "
    "unconnected_gradients",
)
hessians = respelled(
    symbolic.hessians, "ys xs name colocate_gradients_with_ops> gate_gradients aggregation_method"
)
_cond = respelled(conditionals.cond, "pred true_fn false_fn fn1>true_fn fn2>false_fn")


def _unpacked(result: Any, keep: bool) -> Any:
    return result[0] if not keep and isinstance(result, list | tuple) and len(result) == 1 else result


def cond(
    pred: TensorLike,
    true_fn: Function | None = None,
    false_fn: Function | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Function | None = None,
    fn2: Function | None = None,
) -> Any:
    return _unpacked(_cond(pred, true_fn, false_fn, fn1, fn2), strict)


def while_loop(
    cond: Function,
    body: Function,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    options = shape_invariants, parallel_iterations, back_prop, swap_memory, maximum_iterations
    return _unpacked(_while_loop(cond, body, loop_vars, *options), return_same_structure)
