"""What `Tensor.graph` and `tf.compat.v1.get_default_graph()` give: a token for the code being traced."""

import contextlib
from typing import Any, NoReturn

from tf2jax_ctrl._core.context import context


class DefaultGraph:
    """There is one for each trace of a function, loop body or branch, and one for eager code.

    Libraries key their caches of tensors by it. It has no ops to list or to add to.
    """

    seed = None

    def __init__(self, building_function: bool) -> None:
        self.building_function = building_function

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the present name scope. No name is ever taken, so none gets a number."""
        return f"{context.name_scope}{name}"

    def as_default(self) -> contextlib.AbstractContextManager[Any]:
        if self is not get_default_graph():
            raise NotImplementedError("A graph cannot be entered again. Put the code in the tf.function.")
        return contextlib.nullcontext(self)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"A graph has no attribute {name!r} in tf2jax_ctrl, where the v1 graph API is out of scope. Put "
            "the code in a tf.function."
        )


_EAGER, _UNTRACED = DefaultGraph(False), DefaultGraph(True)


def get_default_graph() -> DefaultGraph:
    """A token that is the same object throughout one trace, and another in each other trace."""
    trace = context.recording or context.frame
    if trace is None:
        return _UNTRACED if context.graph else _EAGER
    return vars(trace).setdefault("default_graph", DefaultGraph(True))
