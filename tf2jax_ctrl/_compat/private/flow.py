"""Private forms of control flow and of gradients."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.debugging.values import assert_equal, assert_greater_equal, assert_less_equal
from tf2jax_ctrl._program.autodiff.custom import custom_gradient
from tf2jax_ctrl._program.control.functional import map_fn
from tf2jax_ctrl._program.function.vectorized import vectorized_map

ENABLE_CONTROL_FLOW_V2 = True


def GraphOrParentsInXlaContext(graph: Any) -> bool:
    """Whether the running code is under `jit_compile=True`, where libraries keep to fixed shapes."""
    return context.in_function and context.jit_compile


def case_helper(
    cond_fn: Callable[..., Any],
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None,
    exclusive: bool,
    name: str | None,
    allow_python_preds: bool = False,
    **cond_kwargs: Any,
) -> Any:
    """`tf.case` as a chain of calls of `cond_fn`."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not all(isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1]) for pair in pairs):
        raise TypeError(f"case: each entry must be a tuple of a predicate and a function, not {pairs}.")
    if pairs and (exclusive or default is None):
        holding = math.add_n([math.cast(pred, dtypes.int32) for pred, _ in pairs])
        if exclusive:
            assert_less_equal(holding, 1, message="case: with exclusive=True, at most one may hold.")
        if default is None:
            assert_greater_equal(holding, 1, message="case: with no default, a predicate must hold.")
    chain = pairs.pop()[1] if default is None else default
    for pred, fn in reversed(pairs):
        chain = functools.partial(cond_fn, pred, true_fn=fn, false_fn=chain, **cond_kwargs)
    return chain()


def prevent_gradient(input: TensorLike, message: str = "", name: str | None = None) -> Tensor:
    """`input`. To differentiate it is a LookupError."""

    def refuse(upstream: Any) -> Any:
        raise LookupError(f"Gradient explicitly disabled. Reason: {message}")

    return custom_gradient(lambda x: (array.identity(x), refuse))(convert_to_tensor(input))


def variadic_reduce(
    inputs: Sequence[Tensor], init_values: Any, dimensions_to_reduce: Sequence[int], reducer: Any
) -> list[Tensor]:
    """Reduces tensors of one static shape together, pairwise. `reducer` combines two sets of scalars."""
    inits, structure = _nest.flatten(init_values)
    axes, shape = [int(axis) for axis in dimensions_to_reduce], inputs[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    result_shape = array.gather(array.shape(inputs[0]), convert_to_tensor(kept, dtypes.int32))
    count = functools.reduce(lambda n, axis: n * shape[axis], axes, 1)
    # Padded with the initial value to a power of two, so that each step halves the rows.
    rows = 1 << max(count - 1, 0).bit_length()
    width = math.reduce_prod(result_shape)
    parts = [
        array.pad(
            array.reshape(array.transpose(x, axes + kept), [count, width]),
            [[0, rows - count], [0, 0]],
            constant_values=init,
        )
        for x, init in zip(inputs, inits)
    ]

    def combine(pairs: list[Tensor]) -> list[Tensor]:
        return _nest.leaves(reducer(*(structure.unflatten([pair[i] for pair in pairs]) for i in (0, 1))))

    for _ in range(rows.bit_length() - 1):
        parts = vectorized_map(combine, [array.transpose(array.reshape(part, [2, -1])) for part in parts])
    return [array.reshape(part, result_shape) for part in parts]


def ragged_map_fn(fn: Callable[..., Any], elems: Any, dtype: Any = None, **hints: Any) -> Any:
    return map_fn(fn, elems, fn_output_signature=dtype)


def assert_splits_match(nested_splits_lists: Sequence[Sequence[Tensor]]) -> list[Any]:
    """Checks that ragged tensors, given as their nested row splits, have the same rows."""
    message, (first, *others) = "Inputs must have identical ragged splits", nested_splits_lists
    if any(len(splits) != len(first) for splits in others):
        raise ValueError(message)
    return [assert_equal(x, y, message=message) for splits in others for x, y in zip(first, splits)]
