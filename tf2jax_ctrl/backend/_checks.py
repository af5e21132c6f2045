"""Checks of a loop's arguments, with TensorFlow's exception classes."""

import sys
from typing import Any


def require_callable(op: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(
                f"{op}: {name} must be callable, but is {type(function).__name__}. Pass the function "
                "itself, or a lambda, and not its result."
            )


def require_parallel_iterations(op: str, value: Any) -> None:
    try:
        is_positive = value is None or bool(value >= 1)
    except TypeError:
        is_positive = False
    if not is_positive:
        raise TypeError(f"{op}: parallel_iterations must be a positive integer, not {value!r}.")


def require_parallel_lanes(op: str, value: Any) -> None:
    if value is not None and value < 2:
        raise ValueError(f"{op}: parallel_iterations must be None, or 2 or more, not {value}.")


def require_mesh(mesh: Any) -> None:
    sharding = sys.modules.get("jax.sharding")
    if mesh is not None and not (sharding and isinstance(mesh, sharding.Mesh) and not mesh.empty):
        raise TypeError(
            f"mesh must be a jax.sharding.Mesh with devices, as from jax.make_mesh, not {mesh!r}."
        )
