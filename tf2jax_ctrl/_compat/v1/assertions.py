"""Assertions, which take `data` where those of TensorFlow 2 take the message."""

import functools
import inspect
from typing import Any

from tf2jax_ctrl._compat import numerics
from tf2jax_ctrl._compat.v1.respelling import Function, respelled
from tf2jax_ctrl._ops.debugging import shapes, values
from tf2jax_ctrl._ops.debugging.messages import with_data


def _taking_data(assertion: Function, operands: str) -> Function:
    own = inspect.signature(assertion).parameters

    @functools.wraps(assertion)
    def check(data: Any = None, summarize: int | None = None, message: Any = None, **rest: Any) -> None:
        if "summarize" in own:
            rest["summarize"] = summarize
        assertion(message=with_data(message, data, summarize), **rest)

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in ("data", "summarize")
    ]
    vars(check)["__signature__"] = inspect.Signature(
        [*own.values(), *(p for p in added if p.name not in own)]
    )
    return respelled(check, f"{operands} data summarize message name")


assert_all_finite = respelled(numerics.assert_all_finite, "t>x msg>message name x message")
assert_equal = _taking_data(values.assert_equal, "x y")
assert_greater = _taking_data(values.assert_greater, "x y")
assert_greater_equal = _taking_data(values.assert_greater_equal, "x y")
assert_less = _taking_data(values.assert_less, "x y")
assert_less_equal = _taking_data(values.assert_less_equal, "x y")
assert_near = _taking_data(values.assert_near, "x y rtol atol")
assert_negative = _taking_data(values.assert_negative, "x")
assert_non_negative = _taking_data(values.assert_non_negative, "x")
assert_non_positive = _taking_data(values.assert_non_positive, "x")
assert_none_equal = _taking_data(values.assert_none_equal, "x y")
assert_positive = _taking_data(values.assert_positive, "x")
assert_rank = _taking_data(shapes.assert_rank, "x rank")
assert_rank_at_least = _taking_data(shapes.assert_rank_at_least, "x rank")
assert_rank_in = _taking_data(shapes.assert_rank_in, "x ranks")
assert_scalar = respelled(shapes.assert_scalar, "tensor name message")
