"""The entry points that importing `tf` needs. They load the rest of the package when they are called."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._core.operand import OPERATORS


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Computes `return_elements` from the tensors in `input_map`. An operation among them gives None.

    Under `wrap_function`, a graph that is given no inputs is kept for `prune`. `producer_op_list` is a hint.
    """
    from tf2jax_ctrl._library.saved_model import graph_defs

    return graph_defs.imported(graph_def, input_map or {}, return_elements, name)


def wrap_function(fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None) -> Any:
    """`fn`, traced once for `signature`. If it imports a GraphDef, the result has `prune`."""
    from tf2jax_ctrl._library.saved_model import graph_defs

    return graph_defs.wrapped(fn, signature)


def _as_graph_def(graph: Any, add_shapes: bool) -> Any:
    from tf2jax_ctrl._library.saved_model.writing.graph_def import graph_def_of

    return graph_def_of(graph, add_shapes)


OPERATORS["as_graph_def"] = _as_graph_def
