"""The public functions. Each loads the table of ops when it is called, which importing `tf` must not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._core.operand import OPERATORS
from tf2jax_ctrl._library.io import filesystem, paths
from tf2jax_ctrl._library.saved_model.options import LoadOptions, SaveOptions


def load(export_dir: Any, tags: Any = None, options: LoadOptions | None = None) -> Any:
    """The object that was saved in a folder, with its Variables, tables, functions and `signatures`.

    A function that needs a missing op raises when it is called. If no function can run, this does.
    """
    from tf2jax_ctrl._library.saved_model import loading

    return loading.load(export_dir, tags)


def save(obj: Any, export_dir: Any, signatures: Any = None, options: SaveOptions | None = None) -> None:
    """Writes an object, with its Variables, tables, assets and traced functions, as plain TensorFlow ops.

    `signatures` is a function, or a dict of them, for a server to call. Whatever cannot be written raises
    before the folder is touched, and a save that is cut short leaves an earlier model there whole.
    """
    from tf2jax_ctrl._library.saved_model import saving

    saving.save_objects(obj, export_dir, signatures, options)


def contains_saved_model(export_dir: Any) -> bool:
    return any(filesystem.exists(paths.join(export_dir, f"saved_model.{end}")) for end in ("pb", "pbtxt"))


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Computes `return_elements` from the tensors in `input_map`. An operation among them gives None.

    Under `wrap_function`, a graph that is given no inputs is kept for `prune`.
    `op_dict` and `producer_op_list` are hints.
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
