"""What user code can say to AutoGraph. Importing this does not load it."""

import enum
import functools
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._core.context import context, setting


class Feature(enum.Enum):
    """TensorFlow's optional conversions. `ASSERT_STATEMENTS`, or `ALL`, makes `assert` work on a tensor.

    `BUILTIN_FUNCTIONS`, or `ALL`, makes `print` show values each time the function runs. The others are
    hints.
    """

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that AutoGraph must leave as it is, with all that it calls."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        with setting(convert=None):
            return func(*args, **kwargs)

    return unconverted


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """As the first statement of a loop on tensors, gives it these arguments of `tf.while_loop`.

    `shape_invariants` is a list of `(tensor, shape)`, or of nests of those. A Python loop ignores them all.
    """
    if context.convert and (maximum_iterations is not None or shape_invariants is not None):
        raise ValueError(
            "set_loop_options must be the first statement of a loop, and be called by that name."
        )


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """A hint with no effect: conversion writes no log."""
