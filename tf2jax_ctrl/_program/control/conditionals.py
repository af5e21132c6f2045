"""`tf.cond`, `tf.case` and `tf.switch_case`."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply, apply_many
from tf2jax_ctrl._core.kernel import kernel
from tf2jax_ctrl._core.registry import ELEMENTWISE
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._core.xp import Array, Namespace
from tf2jax_ctrl._program.control.branching import choose
from tf2jax_ctrl._program.control.running import distinct, graph_semantics, predicate, user_function


def _run(op: str, index: Tensor, fns: Sequence[Callable[[], Any]], name: str | None) -> Any:
    (result,) = choose(op, index, [lambda fn=fn: [fn()] for fn in fns], ["the result"], name)  # type: ignore[misc]
    if not graph_semantics():
        return result
    return packing.to_tensors(result if context.trace else distinct(result))


@filtered
def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. Only the chosen one has any effect."""
    fns = [user_function("cond", "false_fn", false_fn), user_function("cond", "true_fn", true_fn)]
    return _run("cond", predicate("cond", pred), fns, name)


def _first_true(xp: Namespace, *flags: Array) -> tuple[Array, Array]:
    index = xp.argmax(xp.stack([*flags, xp.asarray(True)]))
    return index.astype(np.int32), xp.sum(xp.stack(flags), dtype=np.int32)


def _pairs(op: str, pairs: Any) -> list[Any]:
    pairs = list(pairs.items()) if isinstance(pairs, dict) else pairs
    if not isinstance(pairs, list | tuple):
        raise TypeError(
            f"{op}: the branches must be a list, a tuple or a dict, not a {type(pairs).__name__}."
        )
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"{op}: each branch must be a pair of a condition or index and a function.")
    return list(pairs)


@filtered
def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """The function of the first pair whose predicate holds, or else `default`, called.

    With `exclusive`, it is an error if more than one holds. Without `default`, it is one if none does.
    """
    if type(pred_fn_pairs) in (dict, collections.defaultdict) and not exclusive:
        raise ValueError("case: a dict has no order to try its branches in. Pass a list, or exclusive=True.")
    pairs = _pairs("case", pred_fn_pairs)
    flags = [convert_to_tensor(pred) for pred, _ in pairs]
    if not all(flag.dtype.is_bool for flag in flags):
        raise TypeError(f"case: the predicates must be bool, not {[flag.dtype.name for flag in flags]}.")
    fns = [user_function("case", "each branch", fn) for _, fn in pairs]
    fns.append(user_function("case", "default", fns[-1] if default is None and fns else default))
    if not flags:
        return fns[0]()
    index, count = apply_many(_first_true, *(predicate("case", flag) for flag in flags))
    if exclusive:
        check(count <= 1, "case: with exclusive=True at most one condition may hold, but {detail} do.", count)
    if default is None:
        check(count > 0, "case: none of the conditions holds. Pass a default.")
        index, fns = apply(_or_last, index, last=len(pairs) - 1), fns[:-1]
    result = _run("case", index, fns, name)
    unpacks = not (strict or graph_semantics()) and type(result) in (list, tuple) and len(result) == 1
    return result[0] if unpacks else result


@kernel(shape=ELEMENTWISE)
def _or_last(xp: Namespace, index: Array, *, last: int) -> Array:
    return xp.where((index < 0) | (index > last), last, index).astype(np.int32)


@filtered
def switch_case(
    branch_index: TensorLike,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str | None = "switch_case",
) -> Any:
    """`branch_fns[branch_index]()`. An index out of range calls `default`, or else the last branch."""
    index = convert_to_tensor(branch_index)
    if not index.dtype.is_integer or index.ndim:
        raise TypeError(
            f"switch_case: branch_index must be an integer scalar, not {index.dtype.name}{index.shape}."
        )
    if isinstance(branch_fns, list | tuple) and all(map(callable, branch_fns)):
        branch_fns = list(enumerate(branch_fns))
    pairs = sorted(_pairs("switch_case", branch_fns), key=lambda pair: pair[0])
    keys = [key for key, _ in pairs]
    if not keys or keys != list(range(len(keys))):
        raise ValueError(
            f"switch_case: the branches must be numbered from 0 with no gap or repeat, not {keys}."
        )
    fns = [fn for _, fn in pairs] + ([] if default is None else [default])
    fns = [user_function("switch_case", "each branch", fn) for fn in fns]
    return _run("switch_case", apply(_or_last, index, last=len(fns) - 1), fns, name)
