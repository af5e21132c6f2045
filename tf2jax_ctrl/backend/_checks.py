"""Checks of a loop's arguments, with TensorFlow's exception classes."""

import numbers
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
    if value is not None and (not isinstance(value, numbers.Integral) or int(value) < 1):
        raise TypeError(f"{op}: parallel_iterations must be a positive integer, not {value!r}.")


def require_mesh(mesh: Any) -> None:
    sharding = sys.modules.get("jax.sharding")
    if mesh is not None and not (sharding and isinstance(mesh, sharding.Mesh) and not mesh.empty):
        raise TypeError(
            f"mesh must be a jax.sharding.Mesh with devices, as from jax.make_mesh, not {mesh!r}."
        )
